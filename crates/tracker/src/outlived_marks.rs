//! The blocks that were freed after a mark which they had lived through. A check sets them against
//! the blocks that took their places.

use std::collections::VecDeque;

use hipleak_recording::{FreedBlock, HandleRecord};

use crate::Tracker;
use crate::shard::{HandleSlot, Shard};

/// So many of the first are kept, for a mark that is checked from at the end, and as many of the latest.
const KEPT: usize = 1 << 15;

#[derive(Default)]
pub struct FreedBlocks {
    first: Vec<FreedBlock>,
    latest: VecDeque<FreedBlock>,
}

impl Shard {
    /// The handle's memory is about to go.
    #[inline]
    pub(crate) fn note_if_outlived_mark(&mut self, slot: HandleSlot) {
        if self.handles[slot].id <= self.common.ids.last_marked() {
            self.note_freed(self.handles[slot]);
        }
    }

    #[cold]
    fn note_freed(&mut self, record: HandleRecord) {
        let site = &self.counters.sites[record.site];
        if !site.is_block() || record.has(HandleRecord::IGNORED) {
            return;
        }
        let freed = FreedBlock {
            id: record.id,
            // An id of its own tells on which side of each mark it went.
            freed: self.common.ids.next_of_any(),
            site: site.first_slot(),
            bytes: record.bytes,
            was_garbage: self.common.collector_run.get().is_some_and(|run| run().is_some()),
        };
        let FreedBlocks { first, latest } = &mut *self.common.freed_blocks.lock();
        if first.len() < KEPT {
            return first.push(freed);
        }
        if latest.len() == KEPT {
            latest.pop_front();
        }
        latest.push_back(freed);
    }
}

impl Tracker {
    pub fn blocks_that_outlived_marks(&self) -> Vec<FreedBlock> {
        let blocks = self.common.freed_blocks.lock();
        blocks.first.iter().chain(&blocks.latest).copied().collect()
    }
}
