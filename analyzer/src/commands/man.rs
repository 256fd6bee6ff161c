use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

/// Writes the man pages into a folder, for packagers
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    clap_mangen::generate_to(crate::Cli::command(), &args.folder)
        .with_context(|| format!("cannot write into {}", args.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
