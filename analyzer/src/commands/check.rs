use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::gate::{GateArgs, ReportArgs};
use crate::input::{self, SymbolArgs};

/// Judges recordings, and gives the verdict as its exit status
///
/// The status is 0 if all is clean, 23 for findings, and 24 if hipleak did not see everything.
#[derive(clap::Args)]
pub struct Args {
    /// A recording, a folder of them at any depth, or a JSON report
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let judge = args.gate.resolve()?;
    args.symbols.or_own_code(&judge.own_code);
    let outputs: Vec<_> = args.reports.files.iter().map(|(_, path)| path.as_path()).collect();
    let mut loaded = input::load(&args.paths, &args.symbols, &outputs)?;
    let verdict = judge.conclude(&mut loaded, &args.reports, std::io::stdout())?;
    Ok(verdict.exit_status().into())
}
