//! A live view of what each site holds.

mod board;
mod plain;
mod screen;
mod site;
mod watched;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::board::{Board, Target};
use self::site::Order;
use crate::input::SymbolArgs;

/// Shows what each site holds while the program runs, like top
///
/// Without a terminal, it prints plain lines until the processes have ended.
#[derive(clap::Args)]
pub struct Args {
    /// A process, which includes its descendants, or a folder of recordings
    #[arg(value_name = "PID|DIR")]
    target: PathBuf,
    /// The time between updates
    #[arg(long, short, value_name = "SECONDS", default_value = "1", value_parser = interval)]
    interval: Duration,
    /// Print plain lines, and stop after N updates
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// What comes first
    #[arg(long, short, ignore_case = true, default_value = "bytes")]
    sort: Order,
    /// How many sites each plain update lists
    #[arg(long, value_name = "N", default_value = "10")]
    top: usize,
    #[command(flatten)]
    symbols: SymbolArgs,
}

fn interval(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("give a number from 0.01 to 86400")
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.symbols.or_own_code(&crate::gate::configured_own_code()?);
    let target = match args.target.to_str().and_then(|text| text.parse().ok()) {
        Some(pid) => Target::Tree(pid),
        None => {
            ensure!(args.target.exists(), "{} is neither a process id nor a folder", args.target.display());
            Target::Folder(args.target.clone())
        }
    };
    let board = Board::new(target, args.symbols.options())?;
    let can_draw = io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    if can_draw && args.count.is_none() {
        screen::show(board, &args)?;
    } else {
        plain::print(board, &args)?;
    }
    Ok(ExitCode::SUCCESS)
}
