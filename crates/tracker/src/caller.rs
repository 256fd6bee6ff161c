//! The little that the tracker remembers of a thread. The thread keeps it, and passes it in.

use std::cell::Cell;

use crate::ledger::Refusal;
use crate::shards::ShardId;
use crate::work::WorkLane;

/// It has no destructor, and must not move while in use: its address names the thread.
#[derive(Default)]
pub struct Caller {
    /// Where its new handles go.
    pub(crate) shard: Cell<ShardId>,
    /// Rises when it waits for that shard, and falls when it does not.
    pub(crate) crowding: Cell<u8>,
    pub(crate) has_open_call: Cell<bool>,
    pub(crate) refusal: Cell<Option<Refusal>>,
    pub(crate) worker: WorkLane,
    pub(crate) cue: Cell<Option<crate::SearchCue>>,
}

/// A number that no other running thread has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ThreadKey(usize);

impl Caller {
    pub const fn new() -> Caller {
        Caller {
            shard: Cell::new(ShardId::FIRST),
            crowding: Cell::new(0),
            has_open_call: Cell::new(false),
            refusal: Cell::new(None),
            worker: WorkLane::new(),
            cue: Cell::new(None),
        }
    }

    /// Whether its hooked call has taken or returned VRAM, and the ledger waits to hear how it ends.
    #[inline]
    pub fn has_open_call(&self) -> bool {
        self.has_open_call.get()
    }

    #[inline]
    pub(crate) fn key(&self) -> ThreadKey {
        ThreadKey(std::ptr::from_ref(self).addr())
    }
}
