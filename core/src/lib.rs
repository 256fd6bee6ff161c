//! What the preloaded library and the analyzer share: the vocabulary, the recording's format, and
//! the one path from a recording to a verdict.

#![forbid(unsafe_code)]

pub mod at_exit;
pub mod classify;
pub mod diff;
pub mod distress;
pub mod gate;
pub mod kind;
pub mod on_request;
pub mod options;
pub mod ranks;
pub mod recording;
pub mod report;
pub mod symbolize;
pub mod text;
