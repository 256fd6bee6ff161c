//! The fields of a report about frameworks' pools and the program's arenas. As in `model.rs`, never
//! rename one.

use serde::{Deserialize, Serialize};

/// One allocator's memory on one device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AllocatorSummary {
    pub name: String,
    /// As in `CuPy's memory pool`.
    pub title: String,
    /// None for the host's memory, and for an arena inside another's block.
    pub device: Option<u32>,
    /// These three are as of the end of the recording.
    pub blocks: u64,
    pub in_use_bytes: u64,
    pub reserved_bytes: u64,
    /// Its share of the device's peak.
    pub peak_in_use_bytes: Option<u64>,
    pub peak_reserved_bytes: Option<u64>,
}

/// When an allocation failed: of the allocator that refused it, or else of all on the device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolUse {
    pub in_use_bytes: u64,
    pub reserved_bytes: u64,
    /// The allocator had enough bytes free, and no piece of them could serve.
    pub fragmented: bool,
    /// All that, and what to do about it.
    pub summary: String,
}

/// An allocator's part of a [`crate::Balance`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolShare {
    pub allocator: String,
    pub title: String,
    pub in_use_bytes: u64,
    pub cached_bytes: u64,
}
