//! Writes a finished report. It judges nothing.

#![forbid(unsafe_code)]

pub mod at_exit;
pub mod diff;
pub mod on_request;
pub mod text;
