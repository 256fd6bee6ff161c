//! The runtimes that we watch, one table each.

pub mod hip;
