//! Counts the pieces for which the program owns no handle, by the place that took them. Whether a
//! pile is a finding is for `classify` to say.

use std::hash::BuildHasher;

use hipleak_recording::{PileRecord, Place};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::gpus::GpuSlot;
use crate::caller::ThreadKey;
use crate::sites::SiteSlot;
use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Slot, Table};

/// The place, the site of the handles if there were any, and the GPU.
type Key = (Place, Option<SiteSlot>, GpuSlot);

pub type PileSlot = Slot<PileRecord>;

/// A piece that came back from a pile.
pub struct Return {
    pub pile: PileSlot,
    pub was_rise: bool,
}

pub struct Piles {
    pub records: Table<PileRecord>,
    slots: FxHashMap<Key, PileSlot>,
    /// How many pieces each had at its last rise.
    heights: Vec<u64>,
    /// How many handles are live that the runtime keeps memory of its own for.
    pub owners: u64,
}

impl Piles {
    pub fn new(journal: &'static Journal) -> Piles {
        Piles { records: Table::new(journal), slots: FxHashMap::default(), heights: Vec::new(), owners: 0 }
    }

    #[inline]
    pub fn find(&self, place: Place, site: Option<SiteSlot>, gpu: GpuSlot) -> Option<PileSlot> {
        self.slots.get(&(place, site, gpu)).copied()
    }

    pub fn slot(&mut self, place: Place, site: Option<SiteSlot>, gpu: GpuSlot) -> Tracked<PileSlot> {
        if let Some(slot) = self.find(place, site, gpu) {
            return Ok(slot);
        }
        let number = self.heights.len() as u64 + 1;
        let record =
            PileRecord { number, place, site: site.into(), gpu: gpu.number(), ..PileRecord::default() };
        let slot = self.records.insert(record)?;
        self.heights.push(0);
        self.slots.insert((place, site, gpu), slot);
        Ok(slot)
    }

    /// The call takes more VRAM. That is a rise if what it left earlier has grown: a cache would
    /// have served it, and a late free would have caught up. Returns whether it is one.
    pub fn repeat(&mut self, slot: PileSlot, created: u64, thread: ThreadKey) -> bool {
        let (pile, height) = (&mut self.records[slot], &mut self.heights[slot.index()]);
        pile.threads |= 1 << (FxBuildHasher.hash_one(thread) % 64);
        let is_rise = pile.live.count > *height;
        if is_rise {
            *height = pile.live.count;
            pile.rises += 1;
            pile.created_at_last_rise = created;
            pile.owners = self.owners;
        }
        is_rise
    }

    /// These came back with their owner, so they were not merely late, and show what was its share.
    pub fn return_with_owner(&mut self, returns: &[Return], released: Place) {
        let mut rises = FxHashMap::<PileSlot, u64>::default();
        for &Return { pile: slot, was_rise } in returns {
            let pile = &mut self.records[slot];
            if pile.site.slot().is_some() {
                continue;
            }
            pile.returned_late -= 1;
            let rises = rises.entry(slot).or_default();
            *rises += u64::from(was_rise);
            if *rises > pile.rises_of_one_owner {
                (pile.rises_of_one_owner, pile.released) = (*rises, released);
            }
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
