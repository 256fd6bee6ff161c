//! The one path from recordings to a verdict.

#![forbid(unsafe_code)]

mod builder;
pub mod classify;
pub mod diff;
pub mod gate;

pub use builder::Builder;
