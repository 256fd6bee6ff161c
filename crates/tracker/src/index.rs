//! The concurrent map from a handle to its record, or to what is remembered of its release.
//!
//! Whoever turns an entry from live to released owns the end of its record.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use dashmap::DashMap;
use hipleak_recording::Place;
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::MAX_SITES;
use rustc_hash::FxBuildHasher;

use crate::Handle;

const SHARDS: usize = 64;
const BUSY_STREAMS: usize = 256;

/// Kinds that one call can release share their keys.
pub fn space(kind: Kind) -> Kind {
    match kind {
        Kind::Pinned | Kind::Managed | Kind::Registered | Kind::Ipc | Kind::External => Kind::Device,
        Kind::View => Kind::Array,
        other => other,
    }
}

fn key(handle: Handle) -> u64 {
    handle.value ^ (space(handle.kind) as u64) << 56
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    pub slot: u32,
    pub site: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Live(Live),
    /// A device reset ended it. Its record stays, as a leak.
    Reset(Live),
    Released {
        site: u32,
        place: Place,
    },
    /// The runtime owns it.
    Borrowed,
}

/// An [`Entry`] in one word, which keeps ten million handles small.
#[derive(Clone, Copy)]
struct Packed {
    slot_or_place: u32,
    /// Eight bits of kind or epoch, two of state, and the site.
    rest: u32,
}

impl Packed {
    #[inline]
    fn new(entry: Entry, epoch: u8) -> Packed {
        let (slot_or_place, state, site, byte) = match entry {
            Entry::Live(live) => (live.slot, 0, live.site, live.kind as u8),
            Entry::Reset(live) => (live.slot, 1, live.site, live.kind as u8),
            Entry::Released { site, place } => (place.0, 2, site, epoch),
            Entry::Borrowed => (0, 3, 0, epoch),
        };
        Packed { slot_or_place, rest: u32::from(byte) << 24 | state << 22 | site }
    }

    #[inline]
    fn byte(self) -> u8 {
        (self.rest >> 24) as u8
    }

    #[inline]
    fn entry(self) -> Entry {
        let site = self.rest & MAX_SITES;
        let live = || Live {
            slot: self.slot_or_place,
            site,
            kind: Kind::from_repr(self.byte()).unwrap_or_default(),
        };
        match self.rest >> 22 & 3 {
            0 => Entry::Live(live()),
            1 => Entry::Reset(live()),
            2 => Entry::Released { site, place: Place(self.slot_or_place) },
            _ => Entry::Borrowed,
        }
    }
}

pub struct Index {
    entries: DashMap<u64, Packed, FxBuildHasher>,
    epoch: AtomicU8,
    /// Live streams that were used lately, so that a launch takes no lock. One is put here under its
    /// shard's lock, and taken out after its entry has changed.
    busy_streams: [AtomicU64; BUSY_STREAMS],
}

impl Index {
    pub fn new() -> Index {
        Index {
            entries: DashMap::with_hasher_and_shard_amount(FxBuildHasher, SHARDS),
            epoch: AtomicU8::new(0),
            busy_streams: [const { AtomicU64::new(0) }; BUSY_STREAMS],
        }
    }

    #[inline]
    fn pack(&self, entry: Entry) -> Packed {
        Packed::new(entry, self.epoch.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Option<Entry> {
        self.entries.get(&key(handle)).map(|packed| packed.entry())
    }

    #[inline]
    pub fn live(&self, handle: Handle) -> Option<Live> {
        match self.get(handle)? {
            Entry::Live(live) => Some(live),
            _ => None,
        }
    }

    /// Like `get`, for a handle that is passed to a call.
    #[inline]
    pub fn get_for_use(&self, handle: Handle) -> Option<Entry> {
        let locked = self.entries.get(&key(handle))?;
        if let (Entry::Live(_), Some(slot)) = (locked.entry(), self.busy_slot(handle)) {
            slot.store(handle.value, Ordering::Relaxed);
        }
        Some(locked.entry())
    }

    /// True only for a live stream, though not for each.
    #[inline]
    pub fn is_busy_stream(&self, handle: Handle) -> bool {
        self.busy_slot(handle).is_some_and(|slot| slot.load(Ordering::Relaxed) == handle.value)
    }

    #[inline]
    fn busy_slot(&self, handle: Handle) -> Option<&AtomicU64> {
        let spread = handle.value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        (handle.kind == Kind::Stream).then(|| &self.busy_streams[spread as usize % BUSY_STREAMS])
    }

    #[inline]
    fn changed(&self, handle: Handle) {
        if let Some(slot) = self.busy_slot(handle) {
            slot.store(0, Ordering::Relaxed);
        }
    }

    /// Returns the entry that it replaces.
    #[inline]
    pub fn set(&self, handle: Handle, entry: Entry) -> Option<Entry> {
        let replaced = self.entries.insert(key(handle), self.pack(entry));
        self.changed(handle);
        replaced.map(Packed::entry)
    }

    /// Replaces an entry where `replacement` gives one, in one step. Returns the entry that it had.
    #[inline]
    pub fn update(&self, handle: Handle, replacement: impl FnOnce(Entry) -> Option<Entry>) -> Option<Entry> {
        let mut packed = self.entries.get_mut(&key(handle))?;
        let entry = packed.entry();
        if let Some(replacement) = replacement(entry) {
            *packed = self.pack(replacement);
            self.changed(handle);
        }
        Some(entry)
    }

    /// Ends the entry, if it is still that of the record in `slot`.
    pub fn take(&self, handle: Handle, slot: u32, ended: impl FnOnce(Live) -> Entry) -> bool {
        let found = self.update(handle, |entry| match entry {
            Entry::Live(live) if live.slot == slot => Some(ended(live)),
            _ => None,
        });
        matches!(found, Some(Entry::Live(live)) if live.slot == slot)
    }

    /// Forgets what was released before the previous sweep.
    pub fn sweep(&self) {
        let recent = self.epoch.fetch_add(1, Ordering::Relaxed);
        self.entries.retain(|_, packed| match packed.entry() {
            Entry::Live(_) | Entry::Reset(_) => true,
            Entry::Released { .. } | Entry::Borrowed => packed.byte().wrapping_sub(recent) <= 1,
        });
        if self.entries.capacity() > 8 * self.entries.len().max(SHARDS) {
            self.entries.shrink_to_fit();
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
