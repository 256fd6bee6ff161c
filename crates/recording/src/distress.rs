//! How a process that cannot write its recording tells `hipleak run`.
//!
//! It sends one JSON datagram to the abstract Unix socket that the option `run` names. That takes
//! no disk and no inherited descriptor.

use serde::{Deserialize, Serialize};

/// No datagram is longer.
pub const MAX_BYTES: usize = 16 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct Distress {
    pub pid: u32,
    pub program: String,
    pub reason: String,
}
