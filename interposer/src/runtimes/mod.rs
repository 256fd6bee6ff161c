//! The runtimes that we watch, one table each. None knows of another.

mod hip;
mod hsa;
#[cfg(test)]
mod tests;

use crate::intercept::Table;

pub static TABLES: &[&Table] = &[&hip::TABLE, &hip::rtc::TABLE, &hsa::TABLE];
