//! How a process that cannot write its recording tells `hipleak run`.
//!
//! It sends one JSON datagram to the abstract Unix socket that the option `run` names. That takes
//! no disk and no inherited descriptor.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// No datagram is longer.
pub const MAX_BYTES: usize = 16 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct Distress {
    pub pid: u32,
    pub program: String,
    pub reason: String,
    /// Set where nothing is lost yet: the run's folder had gone, and the process has made it anew
    /// for the recording of this name.
    #[serde(default)]
    pub recording_in_new_folder: Option<PathBuf>,
}

impl Distress {
    pub fn new(pid: u32, program: String, reason: impl Into<String>) -> Distress {
        Distress { pid, program, reason: reason.into(), recording_in_new_folder: None }
    }
}
