//! Gives each handle an id. With one shard they count in order of creation. Several shards take
//! them in batches, and keep that order only across marks.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_recording::HandleId;

const BATCH: u64 = 1024;

pub struct Ids {
    /// In the recording's header.
    last: &'static AtomicU64,
    /// What is left of a batch at or below this is void.
    last_marked: AtomicU64,
}

#[derive(Default)]
pub struct Batch(Range<u64>);

impl Ids {
    pub fn new(last: &'static AtomicU64) -> Ids {
        Ids { last, last_marked: 0.into() }
    }

    /// For a caller that holds the only shard.
    #[inline]
    pub fn next(&self) -> HandleId {
        let id = self.last.load(Relaxed) + 1;
        self.last.store(id, Relaxed);
        HandleId(id)
    }

    #[inline]
    pub fn next_of(&self, Batch(batch): &mut Batch) -> HandleId {
        if batch.is_empty() || batch.start <= self.last_marked.load(Relaxed) {
            let first = self.last.fetch_add(BATCH, Relaxed) + 1;
            *batch = first..first + BATCH;
        }
        batch.start += 1;
        HandleId(batch.start - 1)
    }

    /// For a caller that holds any shard.
    pub fn next_of_any(&self) -> HandleId {
        HandleId(self.last.fetch_add(1, Relaxed) + 1)
    }

    #[inline]
    pub fn last_marked(&self) -> HandleId {
        HandleId(self.last_marked.load(Relaxed))
    }

    pub fn mark(&self) -> HandleId {
        let last = self.last.load(Relaxed);
        self.last_marked.fetch_max(last, Relaxed);
        HandleId(last)
    }
}
