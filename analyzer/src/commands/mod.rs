//! One file for each subcommand, with its `Args` and its `run`.

pub mod check;
pub mod completions;
pub mod lib;
pub mod man;
pub mod report;
pub mod run;
