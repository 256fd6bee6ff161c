//! The runtimes that we watch, one table each. None knows of another.

mod cuda;
#[cfg(test)]
mod headers;
mod hip;
mod hsa;
mod layouts;
#[cfg(test)]
mod tests;

use crate::intercept::Table;

pub static TABLES: &[&Table] =
    &[&hip::TABLE, &hip::rtc::TABLE, &hsa::TABLE, &cuda::TABLE, &cuda::late::TABLE];
