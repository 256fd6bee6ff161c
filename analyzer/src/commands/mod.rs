//! One file for each subcommand, with its `Args` and its `run`.

pub mod check;
pub mod completions;
pub mod diff;
pub mod lib;
pub mod man;
pub mod report;
pub mod run;
pub mod snapshot;
pub mod watch;
