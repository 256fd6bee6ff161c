//! The concurrent map from a handle to its record, or to what is remembered of its release.
//!
//! Whoever turns an entry from live to released owns the end of its record.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicIsize, AtomicU8, AtomicU64, Ordering::Relaxed};

use dashmap::DashMap;
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::MAX_SITES;
use hipleak_recording::{Place, SiteSlot, Slot};
use strum::IntoEnumIterator;

use crate::Handle;
use crate::shard::HandleSlot;

/// At least this many of the latest releases are remembered, and about twice as many at most.
pub const REMEMBERED_RELEASES: usize = 32 << 10;
/// So many that busy threads seldom meet in one.
const MAP_SHARDS: usize = 512;
const BUSY_STREAMS: usize = 256;

/// Kinds whose values can be mistaken for each other share their keys.
fn namespace(kind: Kind) -> Kind {
    match kind {
        Kind::Pinned | Kind::Managed | Kind::Registered | Kind::Ipc | Kind::External => Kind::Device,
        Kind::View => Kind::Array,
        other => other,
    }
}

/// One kind of each.
pub fn namespaces() -> impl Iterator<Item = Kind> {
    Kind::iter().filter(|&kind| namespace(kind) == kind)
}

/// The multiplier gives each issuer and namespace a mask that differs in the bits above an address.
#[inline]
fn key(Handle { issuer, kind, value }: Handle) -> u64 {
    let scope = u64::from(issuer.layer.0) << 16 | u64::from(issuer.runtime.0) << 8 | namespace(kind) as u64;
    value ^ scope.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Sends neighbouring addresses to one shard of the map. A thread's blocks lie together, so it keeps
/// to a few shards, and their locks stay in its own cache.
#[derive(Default)]
struct ByNeighbourhood(u64);

impl Hasher for ByNeighbourhood {
    #[inline]
    fn write_u64(&mut self, key: u64) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        const NEIGHBOURHOOD_BITS: u32 = 16;
        // dashmap takes the shard from the bits below the top seven.
        const SHARD_BITS: u64 = !(u64::MAX >> MAP_SHARDS.ilog2()) >> 7;
        let product = u128::from(key) * u128::from(ODD);
        let shard = (key >> NEIGHBOURHOOD_BITS).wrapping_mul(ODD) >> 7;
        self.0 = shard & SHARD_BITS | (product as u64 ^ (product >> 64) as u64) & !SHARD_BITS;
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("every key is a word")
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    pub slot: HandleSlot,
    pub site: SiteSlot,
    pub kind: Kind,
    pub is_counted: bool,
}

impl Live {
    #[inline]
    pub fn released_at(self, place: Place) -> Entry {
        Entry::Released { site: self.site, place }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Live(Live),
    /// A device reset ended it. Its record stays, as a leak.
    Reset(Live),
    Released {
        site: SiteSlot,
        place: Place,
    },
    /// The runtime owns it.
    Borrowed,
}

/// An [`Entry`] in one word, which keeps ten million handles small.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Packed {
    /// A slot leaves the top bit to say whether the handle is counted.
    slot_or_place: u32,
    /// Eight bits of kind or epoch, two of state, and the site.
    rest: u32,
}

impl Packed {
    const COUNTED: u32 = 1 << 31;

    #[inline(always)]
    fn new(entry: Entry, epoch: u8) -> Packed {
        let slot = |live: Live| live.slot.number() | if live.is_counted { Packed::COUNTED } else { 0 };
        let (slot_or_place, state, site, byte) = match entry {
            Entry::Live(live) => (slot(live), 0, live.site.number(), live.kind as u8),
            Entry::Reset(live) => (slot(live), 1, live.site.number(), live.kind as u8),
            Entry::Released { site, place } => (place.0, 2, site.number(), epoch),
            Entry::Borrowed => (0, 3, 0, epoch),
        };
        Packed { slot_or_place, rest: u32::from(byte) << 24 | state << 22 | site }
    }

    #[inline]
    fn byte(self) -> u8 {
        (self.rest >> 24) as u8
    }

    #[inline]
    fn site(self) -> SiteSlot {
        Slot::new(self.rest & MAX_SITES)
    }

    #[inline(always)]
    fn entry(self) -> Entry {
        let site = self.site();
        let live = || Live {
            slot: Slot::new(self.slot_or_place & !Packed::COUNTED),
            site,
            kind: Kind::from_repr(self.byte()).unwrap_or_default(),
            is_counted: self.slot_or_place & Packed::COUNTED != 0,
        };
        match self.rest >> 22 & 3 {
            0 => Entry::Live(live()),
            1 => Entry::Reset(live()),
            2 => Entry::Released { site, place: Place(self.slot_or_place) },
            _ => Entry::Borrowed,
        }
    }
}

/// Written by all threads, and so kept apart from what they read.
#[repr(align(128))]
struct Countdown(AtomicIsize);

pub struct Index {
    entries: DashMap<u64, Packed, BuildHasherDefault<ByNeighbourhood>>,
    epoch: AtomicU8,
    releases_until_sweep: Countdown,
    /// The keys of live streams that were used lately, so that a launch takes no lock. One is put
    /// here under its entry's lock, and taken out after its entry has changed.
    busy_streams: [AtomicU64; BUSY_STREAMS],
}

impl Index {
    pub fn new() -> Index {
        Index {
            entries: DashMap::with_hasher_and_shard_amount(Default::default(), MAP_SHARDS),
            epoch: AtomicU8::new(0),
            releases_until_sweep: Countdown(AtomicIsize::new(REMEMBERED_RELEASES as isize)),
            busy_streams: [const { AtomicU64::new(0) }; BUSY_STREAMS],
        }
    }

    #[inline]
    fn pack(&self, entry: Entry) -> Packed {
        Packed::new(entry, self.epoch.load(Relaxed))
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

    /// What is live with the handle's value, in another namespace.
    pub fn live_as_another_kind(&self, handle: Handle) -> Option<Live> {
        let mut others = namespaces().filter(|&kind| kind != namespace(handle.kind));
        others.find_map(|kind| self.live(Handle { kind, ..handle }))
    }

    /// Like `get`, for a handle that is passed to a call.
    #[inline]
    pub fn get_for_use(&self, handle: Handle) -> Option<Entry> {
        let locked = self.entries.get(&key(handle))?;
        if let (Entry::Live(_), Some(slot)) = (locked.entry(), self.busy_slot(handle)) {
            slot.store(key(handle), Relaxed);
        }
        Some(locked.entry())
    }

    /// True only for a live stream, though not for each.
    #[inline]
    pub fn is_busy_stream(&self, handle: Handle) -> bool {
        self.busy_slot(handle).is_some_and(|slot| slot.load(Relaxed) == key(handle))
    }

    #[inline]
    fn busy_slot(&self, handle: Handle) -> Option<&AtomicU64> {
        let spread = handle.value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        (handle.kind == Kind::Stream).then(|| &self.busy_streams[spread as usize % BUSY_STREAMS])
    }

    #[inline]
    fn changed(&self, handle: Handle) {
        if let Some(slot) = self.busy_slot(handle) {
            slot.store(0, Relaxed);
        }
    }

    /// Returns the entry that it replaces.
    #[inline(always)]
    pub fn set(&self, handle: Handle, entry: Entry) -> Option<Entry> {
        let replaced = self.entries.insert(key(handle), self.pack(entry));
        self.changed(handle);
        replaced.map(Packed::entry)
    }

    /// Sets the entry, unless `stays` holds for the present one. Returns whether it did.
    pub fn set_unless(&self, handle: Handle, entry: Entry, stays: impl Fn(Entry) -> bool) -> bool {
        let packed = self.pack(entry);
        match self.entries.entry(key(handle)) {
            dashmap::Entry::Occupied(present) if stays(present.get().entry()) => return false,
            place => drop(place.insert(packed)),
        }
        true
    }

    pub fn lend(&self, handle: Handle) {
        if self.set_unless(handle, Entry::Borrowed, |present| matches!(present, Entry::Live(_))) {
            self.count_releases(1);
        }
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

    /// Marks it as released, if it is live, of the very kind, and not counted. Returns its record and site.
    #[inline(always)]
    pub fn claim(&self, handle: Handle, place: Place) -> Option<(HandleSlot, SiteSlot)> {
        let mut packed = self.entries.get_mut(&key(handle))?;
        let (slot, site) = (Slot::new(packed.slot_or_place & !Packed::COUNTED), packed.site());
        if *packed != Packed::new(Entry::Live(Live { slot, site, kind: handle.kind, is_counted: false }), 0) {
            return None;
        }
        *packed = self.pack(Entry::Released { site, place });
        self.changed(handle);
        Some((slot, site))
    }

    /// Ends the entry, if it is still that of the record in `slot`.
    pub fn take(&self, handle: Handle, slot: HandleSlot, ended: impl FnOnce(Live) -> Entry) -> bool {
        let found = self.update(handle, |entry| match entry {
            Entry::Live(live) if live.slot == slot => Some(ended(live)),
            _ => None,
        });
        matches!(found, Some(Entry::Live(live)) if live.slot == slot)
    }

    /// Now and then it forgets what was released before the previous time.
    #[cold]
    pub fn count_releases(&self, count: usize) {
        let Countdown(countdown) = &self.releases_until_sweep;
        if !(1..=count as isize).contains(&countdown.fetch_sub(count as isize, Relaxed)) {
            return;
        }
        let (recent, mut kept) = (self.epoch.fetch_add(1, Relaxed), 0);
        self.entries.retain(|_, packed| {
            let stays = match packed.entry() {
                Entry::Live(_) | Entry::Reset(_) => true,
                Entry::Released { .. } | Entry::Borrowed => packed.byte().wrapping_sub(recent) <= 1,
            };
            kept += usize::from(stays);
            stays
        });
        if self.entries.capacity() > 8 * kept.max(MAP_SHARDS) {
            self.entries.shrink_to_fit();
        }
        // A sweep visits every live entry too, so a large table waits longer for one.
        countdown.store(REMEMBERED_RELEASES.max(kept / 8) as isize, Relaxed);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
