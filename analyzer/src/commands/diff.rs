use std::collections::HashSet;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hipleak_analysis::diff::{self, Diff, Identity, SameRun};
use hipleak_recording::{Location, read_header};
use hipleak_render::text::wants_color;

use crate::input::{self, SymbolArgs};

/// Shows what was made between two states of a run and is still live, or compares two runs
///
/// Each of OLD and NEW is a snapshot, a recording, a folder of recordings or a JSON report. Where
/// they are not recordings of the same process, their findings are compared by id.
#[derive(clap::Args)]
pub struct Args {
    old: PathBuf,
    new: PathBuf,
    #[arg(long, short, ignore_case = true, default_value = "text")]
    format: Format,
    /// Show every site and every frame
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.symbols.or_own_code(&crate::gate::configured_own_code()?);
    let diff = compare(&args)?;
    let mut out = BufWriter::new(io::stdout());
    let written = match args.format {
        Format::Text => {
            hipleak_render::diff::render(&diff, args.all, wants_color(io::stdout().is_terminal()), &mut out)
        }
        Format::Json => {
            serde_json::to_writer_pretty(&mut out, &diff).map_err(Into::into).and_then(|()| writeln!(out))
        }
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the diff"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn compare(args: &Args) -> Result<Diff> {
    let (old, new) = (Side::of(&args.old)?, Side::of(&args.new)?);
    if old.processes.is_disjoint(&new.processes) {
        let report = |path| {
            input::load(std::slice::from_ref(path), &args.symbols, &[]).map(|loaded| loaded.analysis.report)
        };
        return Ok(diff::by_id(report(&args.old)?, report(&args.new)?));
    }
    let mut run = SameRun::new(args.symbols.options());
    for location in &old.recordings {
        run.add_old(location.open()?);
    }
    for location in &new.recordings {
        run.add_new(location.open()?)?;
    }
    Ok(run.finish())
}

/// The recordings that a PATH names. A JSON report has none.
#[derive(Default)]
struct Side {
    recordings: Vec<Location>,
    processes: HashSet<Identity>,
}

impl Side {
    fn of(path: &Path) -> Result<Side> {
        let mut side = Side::default();
        for file in input::files(&[path.to_owned()])? {
            let cannot_read = || format!("cannot read {}", file.display());
            if !input::is_recording(&file).with_context(cannot_read)? {
                continue;
            }
            for location in Location::all_in(&file)? {
                let header = read_header(&location.source()?).with_context(cannot_read)?;
                ensure!(
                    side.processes.insert(Identity::of(&header)),
                    "{} holds more than one state of a process, such as {}; name just one",
                    path.display(),
                    file.display()
                );
                side.recordings.push(location);
            }
        }
        Ok(side)
    }
}
