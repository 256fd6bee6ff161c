//! What the runtime did with scratch memory: the VRAM behind kernels' private arrays.

use strum::{Display, FromRepr};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::Recording;
use crate::layout::{Record, Tag};

/// A recording keeps this many of the latest events, and all of them with `trace=1`.
pub const KEPT_SCRATCH_EVENTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromRepr)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum ScratchOperation {
    /// It replaces what the queue had in the same area.
    Allocate = 1,
    Free = 2,
    /// The runtime took an idle queue's scratch back.
    Reclaim = 3,
}

/// One operation, from its start to its end.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ScratchRecord {
    /// Counts from 1, in the order in which operations ended.
    pub number: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// What was allocated, or what the queue had when it was freed or reclaimed.
    pub bytes: u64,
    /// The id of the HSA queue.
    pub queue: u64,
    /// The scratch of all the device's queues after this operation.
    pub device_bytes: u64,
    /// The thread that did it, which is usually one of the runtime's.
    pub thread: u32,
    /// The device's ordinal, or -1.
    pub device: i16,
    /// A [`ScratchOperation`].
    pub operation: u8,
    pub flags: u8,
}

impl ScratchRecord {
    /// It is for one launch only, and is freed after it.
    pub const USE_ONCE: u8 = 1;
    /// It is the queue's second area.
    pub const ALTERNATE: u8 = 1 << 1;

    /// None for an operation of a later release.
    pub fn operation(&self) -> Option<ScratchOperation> {
        ScratchOperation::from_repr(self.operation)
    }

    pub fn device(&self) -> Option<u32> {
        u32::try_from(self.device).ok()
    }

    pub fn is_use_once(&self) -> bool {
        self.flags & Self::USE_ONCE != 0
    }
}

impl Record for ScratchRecord {
    const TAG: Tag = Tag::Scratch;
}

impl Recording {
    /// Oldest first. A first `number` above 1 means that earlier events were dropped.
    pub fn scratch_events(&self) -> Vec<&ScratchRecord> {
        let mut events: Vec<_> = self.scratch.records().collect();
        events.sort_unstable_by_key(|event| event.number);
        events
    }
}
