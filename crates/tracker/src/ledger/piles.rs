//! Counts the VRAM for which the program owns no handle, by the place that took it. Whether a pile
//! is a finding is for `classify` to say.

use std::hash::BuildHasher;

use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{Cause, Part, PileRecord, Place, SiteRecord, SiteSlot, Slot, Tracked};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Ledger;
use super::gpus::GpuSlot;
use super::owners::Serial;

pub type PileSlot = Slot<PileRecord>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PileKey {
    pub place: Place,
    /// That of the handles, if there were any.
    pub site: Option<SiteSlot>,
    pub gpu: GpuSlot,
    pub part: Part,
    pub of_failed_calls: bool,
}

impl PileKey {
    pub fn of_call(place: Place, gpu: GpuSlot, part: Part) -> PileKey {
        PileKey { place, site: None, gpu, part, of_failed_calls: false }
    }

    pub fn of_site(site: &SiteRecord, gpu: GpuSlot, part: Part) -> PileKey {
        PileKey { site: Some(site.first_slot()), ..PileKey::of_call(site.place, gpu, part) }
    }
}

pub struct Piles {
    pub records: Table<PileRecord>,
    slots: FxHashMap<PileKey, PileSlot>,
    /// How many pieces each had at its last rise.
    heights: Vec<u64>,
}

impl Piles {
    pub fn new(journal: &'static Journal) -> Piles {
        Piles { records: Table::new(journal), slots: FxHashMap::default(), heights: Vec::new() }
    }

    #[inline]
    pub fn find(&self, key: PileKey) -> Option<PileSlot> {
        self.slots.get(&key).copied()
    }

    pub fn slot(&mut self, key: PileKey) -> Tracked<PileSlot> {
        if let Some(slot) = self.find(key) {
            return Ok(slot);
        }
        let slot = self.records.insert(PileRecord {
            number: self.heights.len() as u64 + 1,
            place: key.place,
            site: key.site.into(),
            gpu: key.gpu,
            part: key.part as u8,
            of_failed_calls: key.of_failed_calls.into(),
            ..PileRecord::default()
        })?;
        self.heights.push(0);
        self.slots.insert(key, slot);
        Ok(slot)
    }

    /// The program has released a handle, and the runtime has kept its memory.
    pub fn note_release(&mut self, slot: PileSlot, released: Place, cause: Option<(Cause, Place)>) {
        let pile = &mut self.records[slot];
        pile.released = released;
        if let Some((cause, place)) = cause {
            (pile.caused, pile.cause) = (place, cause as u8);
        }
    }

    /// The changes wrap, so that they can be negative.
    pub fn shift(&mut self, slot: PileSlot, count: u64, bytes: u64) {
        let pile = &mut self.records[slot];
        pile.live.count = pile.live.count.wrapping_add(count);
        pile.live.bytes = pile.live.bytes.wrapping_add(bytes);
        if pile.live.count >= pile.most.count {
            pile.most = pile.live;
        }
    }
}

impl Ledger {
    /// The call takes more VRAM. That is a rise if what it left earlier has grown: a cache would
    /// have served it, and a late free would have caught up. Returns whether it is one.
    pub(super) fn repeat(&mut self, slot: PileSlot, created: u64) -> bool {
        let (pile, height) = (&mut self.piles.records[slot], &mut self.piles.heights[slot.index()]);
        pile.threads |= 1 << (FxBuildHasher.hash_one(self.thread) % 64);
        let is_rise = pile.live.count > *height;
        if is_rise {
            *height = pile.live.count;
            self.rise(slot, created);
        }
        is_rise
    }

    pub(super) fn rise(&mut self, slot: PileSlot, created: u64) {
        let pile = &mut self.piles.records[slot];
        pile.rises += 1;
        (pile.created_at_last_rise, pile.owners) = (created, self.owners.count());
    }

    /// Returns false where it is the runtime's exit handlers that free it. The program's destructors
    /// may still wait for its work, whose memory is then only late.
    pub(super) fn comes_back(&mut self, slot: PileSlot, bytes: u64, in_call: bool) -> bool {
        let pile = &mut self.piles.records[slot];
        let is_late = in_call || self.exiting_thread != Some(self.thread);
        if is_late {
            pile.returned_late += 1;
        } else {
            pile.returned_at_exit += 1;
            pile.bytes_returned_at_exit += bytes;
        }
        is_late
    }

    /// What comes back from a call without a handle was not merely late if it waited for its owner.
    pub(super) fn look_for_owner(&mut self, slot: PileSlot, taken: Serial, was_rise: bool, in_call: bool) {
        let pile = &mut self.piles.records[slot];
        if pile.site.get().is_some() {
            return;
        }
        if let Some((released, rises)) = self.owners.claim(slot, taken, was_rise) {
            pile.returned_late -= 1;
            if rises > pile.rises_of_one_owner {
                (pile.rises_of_one_owner, pile.released) = (rises, released);
            }
        } else if in_call {
            self.open_call().returned.push(slot);
        }
    }
}
