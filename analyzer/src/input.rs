//! Turns the PATHs of a command line into one report.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hipleak_analysis::Analysis;
use hipleak_analysis::Builder;
use hipleak_recording::Location;
use hipleak_recording::layout::MAGIC;
use hipleak_report::Report;
use hipleak_report::wording::command_line;
use hipleak_symbols::SymbolOptions;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use walkdir::WalkDir;

use hipleak_render::exports::folded::Weight;

/// The file that `run` leaves in a folder without recordings, so that it is not lost among others.
pub const NO_HIP_FILE: &str = "no-hip-call-was-seen";

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// Also look here for debug files and unstripped programs
    #[arg(long = "debug-dir", value_name = "DIR", value_parser = folder)]
    debug_dirs: Vec<PathBuf>,
    /// A copy of the files of the machine that made the recordings
    #[arg(long, value_name = "DIR", value_parser = folder)]
    sysroot: Option<PathBuf>,
    /// Count installed files whose path has TEXT as your own code, and not as a library's
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    own_code: Vec<String>,
    /// Put no lines of source code into an HTML report
    #[arg(long)]
    no_source: bool,
}

fn folder(path: &str) -> Result<PathBuf> {
    ensure!(Path::new(path).is_dir(), "there is no such folder");
    Ok(path.into())
}

impl SymbolArgs {
    /// The flag replaces the key of `hipleak.toml`.
    pub fn or_own_code(&mut self, configured: &[String]) {
        if self.own_code.is_empty() {
            self.own_code = configured.to_vec();
        }
    }

    pub fn options(&self) -> SymbolOptions {
        let SymbolArgs { debug_dirs, sysroot, own_code, .. } = self.clone();
        SymbolOptions { debug_dirs, sysroot, own_code }
    }

    /// Where to find source code for the page, unless it is to have none.
    pub fn source(&self) -> Option<SymbolOptions> {
        (!self.no_source).then(|| self.options())
    }

    /// The command that reports on `paths` with these flags.
    pub fn report_command(&self, paths: &[PathBuf]) -> String {
        let word = |path: &PathBuf| path.to_string_lossy().into_owned();
        let mut words = vec!["hipleak".to_owned(), "report".to_owned()];
        words.extend(paths.iter().map(word));
        words.extend(self.debug_dirs.iter().flat_map(|dir| ["--debug-dir".to_owned(), word(dir)]));
        words.extend(self.sysroot.iter().flat_map(|dir| ["--sysroot".to_owned(), word(dir)]));
        words.extend(self.own_code.iter().flat_map(|text| ["--own-code".to_owned(), text.clone()]));
        words.extend(self.no_source.then(|| "--no-source".to_owned()));
        command_line(&words)
    }
}

/// An analysis, and how the command line wants it written.
pub struct Loaded {
    pub analysis: Analysis,
    pub symbols: SymbolArgs,
    /// See [`hipleak_render::text::TextOptions`].
    pub report_command: Option<String>,
    pub all: bool,
    pub weight: Weight,
}

/// Reads every PATH. The report is still to be judged by the gate.
pub fn load(paths: &[PathBuf], symbols: &SymbolArgs) -> Result<Loaded> {
    let mut loader = Loader::new(symbols);
    let files = search(paths, |folder| loader.builder.add_run_without_hip(folder.display().to_string()))?;
    loader.add_files(&files, |_, error| Err(error))?;
    Ok(loader.finish(Some(symbols.report_command(paths))))
}

/// The files that PATHs name, each once. Of a folder's files, only recordings count.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    search(paths, |_| {})
}

/// The same, and tells of each folder that has a [`NO_HIP_FILE`].
fn search(paths: &[PathBuf], mut saw_no_hip: impl FnMut(&Path)) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let cannot_read = || format!("cannot read {}", path.display());
        if !fs::metadata(path).with_context(cannot_read)?.is_dir() {
            files.push(path.clone());
            continue;
        }
        for entry in WalkDir::new(path).sort_by_file_name() {
            let file = entry.with_context(cannot_read)?.into_path();
            if is_named_as_recording(&file) && file.is_file() {
                files.push(file);
            } else if let Some(folder) = file.parent().filter(|_| file.ends_with(NO_HIP_FILE)) {
                saw_no_hip(folder);
            }
        }
    }
    files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// The steps of [`load`], for a command that has gaps or endings of its own to add.
pub struct Loader {
    pub builder: Builder,
    symbols: SymbolArgs,
}

impl Loader {
    pub fn new(symbols: &SymbolArgs) -> Loader {
        Loader { builder: Builder::new(symbols.options()), symbols: symbols.clone() }
    }

    /// `unreadable` decides whether a bad file ends the work or is, say, a gap.
    pub fn add_files(
        &mut self,
        files: &[PathBuf],
        mut unreadable: impl FnMut(&mut Builder, anyhow::Error) -> Result<()>,
    ) -> Result<()> {
        let progress = progress_bar(files.len());
        for file in files {
            if let Err(error) = self.add_file(file) {
                unreadable(&mut self.builder, error)?;
            }
            progress.inc(1);
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let cannot_read = || format!("cannot read {}", path.display());
        if path.to_string_lossy().ends_with(".could-not-record.rec") {
            let cause = "a process or a run could not record here, as on a full disk";
            self.builder.add_gap(format!("{}: {cause}", path.display()));
        } else if is_recording(path).with_context(cannot_read)? {
            Location::all_in(path)?.into_iter().try_for_each(|location| self.builder.add_stored(location))?;
        } else {
            let read = || Report::from_json(&fs::read(path)?);
            let report = read().with_context(cannot_read)?;
            if report.failed_for_no_hip() {
                self.builder.add_run_without_hip(path.display().to_string());
            }
            self.builder.add_report(report);
        }
        Ok(())
    }

    pub fn finish(self, report_command: Option<String>) -> Loaded {
        Loaded {
            analysis: self.builder.into_analysis(),
            symbols: self.symbols,
            report_command,
            all: false,
            weight: Weight::default(),
        }
    }
}

pub fn is_named_as_recording(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rec")
}

/// Goes by content, since the option `output` can give a recording any name. Whatever does not
/// start as JSON is left to the recording's reader, which refuses it without reading it all.
pub fn is_recording(path: &Path) -> Result<bool> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    let mut start = Vec::new();
    fs::File::open(path)?.take(4096).read_to_end(&mut start)?;
    let text = String::from_utf8_lossy(&start);
    Ok(start.starts_with(&MAGIC) || !text.trim_start_matches('\u{feff}').trim_start().starts_with('{'))
}

/// Drawn only on a terminal, and gone when the work is done.
fn progress_bar(files: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} Reading recordings and symbols {bar:30} {pos}/{len}");
    let bar = ProgressBar::new(files as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        // One large program's debug data can take longer than a thousand recordings.
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    bar
}
