//! The hook engine.

pub mod routing;
