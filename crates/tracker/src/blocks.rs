//! What allocators carve from handles. Once it has its device, a block is a handle like any other.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Layer, Misuse, Place, ScopeId, Tracked};

use crate::index::{Entry, Live};
use crate::shards::AllShards;
use crate::{Caller, Creation, Device, Handle, Hold, Provenance, Release, Tracker};

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub allocator: Layer,
    pub address: u64,
    pub bytes: u64,
    pub place: Place,
    pub scope: ScopeId,
    pub now_ns: u64,
}

impl Block {
    #[inline]
    pub fn creation(&self, device: Device) -> Creation {
        let Block { allocator, address, bytes, place, scope, now_ns } = *self;
        let handle = Handle::block(allocator, address);
        Creation { handle, bytes, references: 1, place, device, scope, now_ns, ..Creation::default() }
    }
}

impl Tracker {
    /// Returns the device that it counts towards. It has none in the host's memory, or where
    /// `is_in_block_of` says that the allocator which owns the segment has counted these bytes.
    ///
    /// If it `is_owed`, it is a leak should its segment go first.
    #[inline]
    pub fn acquire_block(
        &self,
        caller: &Caller,
        block: &Block,
        is_owed: bool,
        is_in_block_of: impl FnOnce(Layer) -> bool,
    ) -> Tracked<Device> {
        let segment = self.segment_under(caller, block.allocator, block.address, block.bytes)?;
        let counted =
            segment.filter(|segment| segment.carver == block.allocator || !is_in_block_of(segment.carver));
        let mut creation = block.creation(counted.map_or(Device::NONE, |segment| segment.device));
        if let Some(segment) = segment.filter(|_| is_owed) {
            creation.provenance = Provenance::Parent(segment.handle, Hold::LiesIn);
        }
        self.acquire(caller, &creation)?;
        Ok(creation.device)
    }

    /// Where the last block with this address was freed, if that is still known.
    pub fn released_at(&self, block: Handle) -> Option<Place> {
        if let Entry::Released { place, .. } = self.common.index.get(block)? { Some(place) } else { None }
    }

    pub fn add_second_release(&self, block: Handle, place: Place) -> Tracked {
        let all = self.shards.change_all();
        let Some(Entry::Released { site, .. }) = self.common.index.get(block) else { return Ok(()) };
        let offence = Release { handle: block, place, ..Release::default() };
        self.add_misuse(&all, Misuse::SecondRelease, &offence, Some(site), Place::default()).map(drop)
    }
}

impl AllShards<'_> {
    /// It looks at every handle, since an index by address would slow every block down.
    pub fn find_block_around(&self, address: u64) -> Option<(Handle, Live)> {
        self.0.iter().find_map(|shard| {
            let around = shard
                .handles
                .slots()
                .filter(|(_, record)| address.wrapping_sub(record.handle) < record.bytes);
            let mut blocks =
                around.map(|(slot, _)| shard.handle(slot)).filter(|handle| handle.kind == Kind::Block);
            blocks.find_map(|block| Some((block, shard.common.index.live(block)?)))
        })
    }
}
