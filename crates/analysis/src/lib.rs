//! The one path from recordings to a verdict.

#![forbid(unsafe_code)]

pub mod breakdown;
mod builder;
pub mod classify;
pub mod diff;
pub mod gate;
pub mod in_process;
mod libraries;
mod library_entry;
pub mod lifetimes;
mod objects;
mod pattern;
mod replacements;
mod sharing;
mod totals;
pub mod watch;

pub use builder::{Analysis, Builder, keep_processes};
pub use totals::{Sum, Totals};
