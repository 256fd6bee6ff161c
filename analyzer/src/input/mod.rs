//! Turns the PATHs of a command line into one report.

pub mod command_record;
mod search;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hipleak_analysis::{Analysis, Builder};
use hipleak_recording::Location;
use hipleak_render::exports::folded::Weight;
use hipleak_report::wording::{command_line, path_word};
use hipleak_report::{ProcessSummary, Report};
use hipleak_symbols::SymbolOptions;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::search::Found;
pub use self::search::is_recording;

/// The file that `run` leaves in a folder without handles, so that it is not lost among others.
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
        let word = |path: &PathBuf| path_word(path);
        let mut words = vec!["hipleak".to_owned(), "report".to_owned()];
        words.extend(paths.iter().map(word));
        words.extend(self.debug_dirs.iter().flat_map(|dir| ["--debug-dir".to_owned(), word(dir)]));
        words.extend(self.sysroot.iter().flat_map(|dir| ["--sysroot".to_owned(), word(dir)]));
        words.extend(self.own_code.iter().map(|text| format!("--own-code={text}")));
        words.extend(self.no_source.then(|| "--no-source".to_owned()));
        command_line(&words)
    }
}

/// An analysis, and how the command line wants it written.
pub struct Input {
    pub analysis: Analysis,
    pub symbols: SymbolArgs,
    /// See [`hipleak_render::text::TextOptions`].
    pub report_command: Option<String>,
    pub all: bool,
    pub weight: Weight,
}

/// Reads every PATH, but not the `outputs` of last time. The report is still to be judged by the gate.
pub fn load(paths: &[PathBuf], symbols: &SymbolArgs, outputs: &[&Path]) -> Result<Input> {
    let (mut loader, found) = (Loader::new(symbols), Found::in_paths(paths, outputs)?);
    loader.add_files(&found.files, |_, error| Err(error))?;
    loader.add_reports_found(&found.reports)?;
    let builder = &mut loader.builder;
    found.gaps.into_iter().for_each(|gap| builder.add_gap(gap));
    found.command_records.iter().for_each(|path| builder.add_failed_command(command_record::read(path)));
    for folder in found.folders_without_hip {
        builder.add_run_without_hip(folder.display().to_string());
    }
    Ok(loader.finish(Some(symbols.report_command(paths))))
}

/// The files that PATHs name, each once. Of a folder's files, only recordings count.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(Found::in_paths(paths, &[])?.files)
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
        if let Some(gap) = search::gap_marked_by(path) {
            self.builder.add_gap(gap);
        } else if is_recording(path).with_context(|| format!("cannot read {}", path.display()))? {
            Location::all_in(path)?.into_iter().try_for_each(|location| self.builder.add_stored(location))?;
        } else {
            self.add_report(path, read_report(path)?);
        }
        Ok(())
    }

    fn add_report(&mut self, path: &Path, report: Report) {
        if report.failed_for_no_hip() {
            self.builder.add_run_without_hip(path.display().to_string());
        }
        self.builder.add_report(report);
    }

    /// A folder may hold a report beside its recordings, or beside the reports that it was merged from.
    fn add_reports_found(&mut self, paths: &[PathBuf]) -> Result<()> {
        let identity = |process: &ProcessSummary| (process.host.clone(), process.pid, process.duration_ns);
        let mut known: HashSet<_> = self.builder.processes().iter().map(identity).collect();
        for path in paths {
            let mut report = read_report(path)?;
            let is_new: Vec<_> =
                report.processes.iter().map(|process| !known.contains(&identity(process))).collect();
            known.extend(report.processes.iter().map(identity));
            if report.failed_for_no_hip() || !is_new.contains(&false) {
                self.add_report(path, report);
            } else {
                hipleak_analysis::keep_processes(&mut report, &is_new);
                self.builder.add_report(report);
            }
        }
        Ok(())
    }

    pub fn finish(self, report_command: Option<String>) -> Input {
        Input {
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

fn read_report(path: &Path) -> Result<Report> {
    let read = || Report::from_json(&fs::read(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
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
