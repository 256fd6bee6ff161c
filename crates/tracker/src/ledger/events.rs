//! What the hooks below the runtime tell the ledger.

use std::sync::Arc;

use hipleak_recording::{Place, ScratchOperation};

/// Who wanted some VRAM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requester {
    /// The runtime. With a place, what piles up there is judged.
    Runtime { place: Option<Place>, in_call: bool },
    /// The runtime, for code. That is loaded at the first use of each part of the program, so it
    /// only seems to pile up.
    Code { place: Option<Place>, in_call: bool },
    /// The runtime, for memory without an address: a pool's, unless the call returns a handle to it.
    Physical { place: Option<Place>, in_call: bool },
    /// With the launch that needed it.
    Scratch { place: Option<Place> },
    /// Whoever called HSA, which the runtime did not.
    Library { path: Arc<str>, place: Option<Place> },
    /// Somebody who went to the driver without HSA.
    Unknown,
}

impl Requester {
    pub fn place(&self) -> Place {
        match self {
            Requester::Runtime { place, .. }
            | Requester::Code { place, .. }
            | Requester::Physical { place, .. }
            | Requester::Scratch { place }
            | Requester::Library { place, .. } => place.unwrap_or_default(),
            Requester::Unknown => Place::default(),
        }
    }

    pub fn is_in_call(&self) -> bool {
        use Requester::{Code, Physical, Runtime};
        matches!(
            self,
            Runtime { in_call: true, .. } | Code { in_call: true, .. } | Physical { in_call: true, .. }
        )
    }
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

/// A `gpu` and a `queue` are the driver's own names. No two live blocks have one number.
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
    BlockRefused {
        gpu: u32,
        bytes: u64,
        requester: Requester,
    },
    /// The runtime has freed it, and a descriptor of the program's keeps it.
    BlockKeptOpen {
        block: u64,
    },
    /// Some memory lives on where we cannot follow it.
    LostSight,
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
