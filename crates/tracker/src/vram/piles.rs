//! Counts the pieces for which the program owns no handle, by the place that took them. Whether a
//! pile is a finding is for `classify` to say.

use std::hash::BuildHasher;

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{Link, PileRecord, Place};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The place, the site of the handles if there were any, and the GPU's slot.
type Key = (Place, Link, u32);

/// A piece that came back from a pile.
pub struct Return {
    pub pile: u32,
    pub was_rise: bool,
}

pub struct Piles {
    pub records: Table<PileRecord>,
    slots: FxHashMap<Key, u32>,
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
    pub fn find(&self, place: Place, site: Option<u32>, gpu: u32) -> Option<u32> {
        self.slots.get(&(place, site.into(), gpu)).copied()
    }

    pub fn slot(&mut self, place: Place, site: Option<u32>, gpu: u32) -> Tracked<u32> {
        if let Some(slot) = self.find(place, site, gpu) {
            return Ok(slot);
        }
        let (number, site) = (self.heights.len() as u64 + 1, site.into());
        let slot = self.records.insert(PileRecord { number, place, site, gpu, ..PileRecord::default() })?;
        self.heights.push(0);
        self.slots.insert((place, site, gpu), slot);
        Ok(slot)
    }

    /// The call takes more VRAM. That is a rise if what it left earlier has grown: a cache would
    /// have served it, and a late free would have caught up. Returns whether it is one.
    pub fn repeat(&mut self, slot: u32, created: u64) -> bool {
        let (pile, height) = (&mut self.records[slot], &mut self.heights[slot as usize]);
        pile.threads |= 1 << (FxBuildHasher.hash_one(hipleak_sys::thread_key()) % 64);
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
        let mut rises = FxHashMap::<u32, u64>::default();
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
    pub fn shift(&mut self, slot: u32, count: u64, bytes: u64) {
        let pile = &mut self.records[slot];
        pile.live.count = pile.live.count.wrapping_add(count);
        pile.live.bytes = pile.live.bytes.wrapping_add(bytes);
        if pile.live.count >= pile.most.count {
            pile.most = pile.live;
        }
    }
}
