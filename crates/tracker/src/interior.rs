//! Finds the block that a pointer points into.

use std::collections::BTreeMap;

use hipleak_recording::HandleRecord;
use hipleak_recording::kind::Kind;

use crate::index::Live;
use crate::shard::{HandleSlot, Shard};
use crate::shards::{AllShards, ShardId};
use crate::{Handle, Issuer};

/// A shard's live blocks, by their addresses.
#[derive(Default)]
pub struct Ranges(BTreeMap<(Issuer, u64), HandleSlot>);

fn is_pointer(kind: Kind) -> bool {
    matches!(kind, Kind::Device | Kind::Pinned | Kind::Managed | Kind::Registered | Kind::Ipc)
}

fn has_addresses(kind: Kind) -> bool {
    is_pointer(kind) || kind == Kind::VmmMapping
}

impl Ranges {
    #[inline]
    pub fn insert(&mut self, handle: Handle, slot: HandleSlot) {
        if has_addresses(handle.kind) {
            self.0.insert((handle.issuer, handle.value), slot);
        }
    }

    #[inline]
    pub fn remove(&mut self, handle: Handle, slot: HandleSlot) {
        if has_addresses(handle.kind) && self.0.get(&(handle.issuer, handle.value)) == Some(&slot) {
            self.0.remove(&(handle.issuer, handle.value));
        }
    }
}

impl AllShards<'_> {
    /// The live handle with this value, or the block that it points into.
    pub fn find(&mut self, handle: Handle) -> Option<(Handle, Live)> {
        match self[ShardId::FIRST].common.index.live(handle) {
            Some(live) => Some((handle, live)),
            None if is_pointer(handle.kind) => self.find_around(handle),
            None => None,
        }
    }

    /// The live block or mapping that has this address.
    pub fn find_around(&mut self, pointer: Handle) -> Option<(Handle, Live)> {
        self.0.iter_mut().filter_map(|shard| shard.find_around(pointer)).max_by_key(|(block, _)| block.value)
    }
}

impl Shard {
    #[cold]
    fn find_around(&mut self, pointer: Handle) -> Option<(Handle, Live)> {
        let index = &self.common.index;
        let ranges = self.ranges.get_or_insert_with(|| {
            let mut ranges = Ranges::default();
            for (slot, record) in self.handles.slots() {
                let handle = self.counters.handle(record);
                let is_hidden = index.live(handle).is_some_and(|live| live.slot != slot);
                if !record.has(HandleRecord::RELEASED | HandleRecord::RESET) && !is_hidden {
                    ranges.insert(handle, slot);
                }
            }
            ranges
        });
        let (&(_, start), &slot) =
            ranges.0.range((pointer.issuer, 0)..=(pointer.issuer, pointer.value)).next_back()?;
        let block = Handle { value: start, ..pointer };
        let live = index.live(block).filter(|live| live.slot == slot)?;
        (pointer.value - start < self.handles[slot].bytes).then_some((block, live))
    }
}
