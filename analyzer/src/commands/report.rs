use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::formats::{self, Format};
use crate::gate::GateArgs;
use crate::input::{self, SymbolArgs};
use hipleak_render::exports::folded::Weight;

/// Shows the findings of recordings, or writes them in another format
#[derive(clap::Args)]
pub struct Args {
    /// A recording, a folder of them at any depth, or a JSON report
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The default is the one of the output's extension, or text
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file, not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show every finding and every frame
    #[arg(long)]
    all: bool,
    /// What the folded format counts [default: leaked]
    #[arg(long, ignore_case = true)]
    weight: Option<Weight>,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let format = match (args.format, &args.output) {
        (Some(format), _) => format,
        (None, Some(path)) => Format::of(path)?,
        (None, None) => Format::Text,
    };
    ensure!(args.weight.is_none() || format == Format::Folded, "--weight is only for --format folded");
    let judge = args.gate.resolve()?;
    args.symbols.or_own_code(&judge.own_code);
    let mut loaded = input::load(&args.paths, &args.symbols, args.output.as_deref().as_slice())?;
    judge.judge(&mut loaded);
    loaded.all = args.all;
    loaded.weight = args.weight.unwrap_or_default();
    match &args.output {
        Some(path) => formats::write_file(format, &mut loaded, path)?,
        None => formats::print(format, &mut loaded, std::io::stdout())?,
    }
    judge.write_baseline(&loaded.analysis.report)?;
    Ok(ExitCode::SUCCESS)
}
