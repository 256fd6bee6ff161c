//! The `hipleak` command.

mod commands;
mod formats;
mod gate;
mod input;
mod library;
mod processes;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use hipleak_report::wording::escape;

/// Bad usage or unreadable input. clap uses the same status.
const ERROR_STATUS: u8 = 2;

/// Finds leaked GPU memory and handles in any HIP program, with no rebuild.
#[derive(Parser)]
#[command(name = "hipleak", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(commands::run::Args),
    Check(commands::check::Args),
    Report(commands::report::Args),
    Snapshot(commands::snapshot::Args),
    Diff(commands::diff::Args),
    Watch(commands::watch::Args),
    Lib(commands::lib::Args),
    Completions(commands::completions::Args),
    Man(commands::man::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(args) => commands::run::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::Report(args) => commands::report::run(args),
        Command::Snapshot(args) => commands::snapshot::run(args),
        Command::Diff(args) => commands::diff::run(args),
        Command::Watch(args) => commands::watch::run(args),
        Command::Lib(args) => commands::lib::run(args),
        Command::Completions(args) => commands::completions::run(args),
        Command::Man(args) => commands::man::run(args),
    };
    result.unwrap_or_else(|error| {
        use io::Write;
        // A message may have several lines, and there is nowhere left to report a closed stderr.
        let lines: Vec<_> = format!("{error:#}").lines().map(|line| escape(line).into_owned()).collect();
        let _ = writeln!(io::stderr(), "hipleak: {}", lines.join("\n"));
        ExitCode::from(ERROR_STATUS)
    })
}
