//! What the hooks below the runtime tell the ledger.

use std::sync::Arc;

use hipleak_recording::{Place, ScratchOperation};

/// Who wanted some VRAM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requester {
    /// The runtime. With a place, what piles up there is judged.
    Runtime {
        place: Option<Place>,
        in_call: bool,
    },
    /// The runtime, for memory without an address: a pool's, unless the call returns a handle to it.
    Physical {
        in_call: bool,
    },
    Scratch,
    /// Whoever called HSA, which the runtime did not.
    Library {
        path: Arc<str>,
        place: Option<Place>,
    },
    /// Somebody who went to the driver without HSA.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchEvent {
    pub operation: ScratchOperation,
    /// The address of the queue's ring, by which the driver knows it too.
    pub ring: u64,
    pub queue: u64,
    pub flags: u8,
    /// Of an allocation.
    pub bytes: u64,
    pub duration_ns: u64,
    pub thread: u32,
}

/// A `gpu`, a `block` and a `queue` are the driver's own names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DriverEvent {
    /// The ordinal is a guess, until a handle shows it.
    GpuOpened {
        gpu: u32,
        ordinal: Option<u32>,
    },
    ScratchPlaced {
        gpu: u32,
        address: u64,
    },
    /// Without a requester, HSA is about to cut a piece from it.
    BlockAllocated {
        gpu: u32,
        block: u64,
        address: u64,
        bytes: u64,
        requester: Option<Requester>,
    },
    BlockFreed {
        block: u64,
        in_call: bool,
    },
    /// It may be in host memory, and so in no block.
    PieceAllocated {
        address: u64,
        bytes: u64,
        requester: Requester,
    },
    PieceFreed {
        address: u64,
        in_call: bool,
    },
    QueueCreated {
        gpu: u32,
        queue: u32,
        ring: u64,
    },
    QueueDestroyed {
        queue: u32,
    },
    ScratchWatched,
    Scratch(ScratchEvent),
    /// The hooked call that this thread was in has returned.
    CallEnded,
    ExitBegan,
}
