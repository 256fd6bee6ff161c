//! Writes a finished report, one file a format. It judges nothing.
//!
//! The preloaded library writes only text, and leaves out the feature `exports` and its dependencies.

#![forbid(unsafe_code)]

pub mod at_exit;
pub mod diff;
#[cfg(feature = "exports")]
pub mod exports;
pub mod on_request;
pub mod text;
