//! Which format goes to which file or stream. Each is a variant, an extension and an arm here.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use hipleak_analysis::lifetimes;
use hipleak_recording::privacy;
use hipleak_render::exports::{folded, html, junit, perfetto, rocpd, sarif, suppressions};
use hipleak_render::text::{self, TextOptions};

use crate::input::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
    Junit,
    Sarif,
    Perfetto,
    Rocpd,
    Folded,
    Suppressions,
}

impl Format {
    fn extension(self) -> &'static str {
        match self {
            Format::Text => "txt",
            Format::Json => "json",
            Format::Html => "html",
            Format::Junit => "xml",
            Format::Sarif => "sarif",
            Format::Perfetto => "pftrace",
            Format::Rocpd => "db",
            Format::Folded => "folded",
            Format::Suppressions => "supp",
        }
    }

    fn is_timeline(self) -> bool {
        matches!(self, Format::Perfetto | Format::Rocpd)
    }

    /// The format that a file's extension asks for.
    pub fn of(path: &Path) -> Result<Format> {
        let formats = || Format::value_variants().iter().copied();
        let extension = path.extension().unwrap_or_default();
        formats().find(|format| extension.eq_ignore_ascii_case(format.extension())).with_context(|| {
            let known: Vec<_> = formats().map(|format| format!(".{}", format.extension())).collect();
            format!(
                "cannot tell a format from the name {}; end it in one of {}",
                path.display(),
                known.join(" ")
            )
        })
    }
}

fn render(format: Format, loaded: &mut Input, color: bool, out: impl Write) -> Result<()> {
    let (out, analysis) = (&mut BufWriter::new(out), &mut loaded.analysis);
    match format {
        Format::Text => {
            let options =
                TextOptions { all: loaded.all, color, report_command: loaded.report_command.clone() };
            out.write_all(text::to_string(&analysis.report, &options).as_bytes())?;
        }
        Format::Json => analysis.report.write_json(out)?,
        Format::Html => html::write(&analysis.report, loaded.all, loaded.symbols.source().as_ref(), out)?,
        Format::Junit => junit::write(&analysis.report, out)?,
        Format::Sarif => sarif::write(&analysis.report, out)?,
        Format::Perfetto => perfetto::write(analysis, out)?,
        Format::Rocpd => rocpd::write(analysis, out)?,
        Format::Folded => folded::write(&analysis.report, loaded.weight, loaded.all, out)?,
        Format::Suppressions => suppressions::write(&analysis.report, out)?,
    }
    out.flush()?;
    if let Some(caveat) = format.is_timeline().then(|| lifetimes::caveat(analysis)).flatten() {
        // The output says so too, so a closed stderr loses nothing.
        let _ = writeln!(io::stderr(), "hipleak: {caveat}");
    }
    Ok(())
}

/// Writes to standard output or error. A reader that has gone, as `head` does, is no error, so
/// the exit status still gives the verdict.
pub fn print(format: Format, loaded: &mut Input, stream: impl Write + IsTerminal) -> Result<()> {
    ensure!(
        !(format.is_timeline() && stream.is_terminal()),
        "this format is binary, so give it a file with --output"
    );
    let color = text::wants_color(stream.is_terminal());
    let is_closed_pipe = |error: &anyhow::Error| {
        let causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        causes.into_iter().any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
    };
    match render(format, loaded, color, stream) {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        result => result.context("cannot write the report"),
    }
}

pub fn write_file(format: Format, loaded: &mut Input, path: &Path) -> Result<()> {
    write_whole(path, |file| render(format, loaded, false, file))
}

/// Writes a file whole or not at all: after an error, what was at `path` is still there.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let attempt = || {
        // A link such as /dev/stdout, a device or a FIFO is to be written through, not replaced.
        if fs::symlink_metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            let mut draft = tempfile::tempfile()?;
            write(&mut draft)?;
            draft.rewind()?;
            io::copy(&mut draft, &mut File::create(path)?)?;
            return Ok(());
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        privacy::create_folder(folder)?;
        let mut draft = tempfile::Builder::new()
            .prefix(".hipleak")
            .permissions(privacy::file_mode(folder))
            .tempfile_in(folder)?;
        if let Ok(earlier) = fs::metadata(path) {
            // A file system without modes has none to keep.
            let _ = draft.as_file().set_permissions(earlier.permissions());
        }
        write(draft.as_file_mut())?;
        draft.persist(path).map_err(|failure| failure.error)?;
        anyhow::Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
