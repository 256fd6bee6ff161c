//! Streams, executable graphs and modules, for which the runtime keeps memory of its own.
//!
//! That memory may come back after the owner's release has returned, and on another thread. So a
//! piece is tied to an owner by when it was taken, and not by who frees it.

use std::collections::VecDeque;

use hipleak_recording::Place;
use rustc_hash::FxHashMap;

use super::piles::PileSlot;
use crate::shard::HandleSlot;

const MAX_ENDED: usize = 256;

/// Counts the ledger's pieces and owners, in the order in which they came.
pub type Serial = u64;

struct Ended {
    life: std::ops::Range<Serial>,
    released: Place,
    rises_returned: FxHashMap<PileSlot, u64>,
}

#[derive(Default)]
pub struct Owners {
    now: Serial,
    born: FxHashMap<HandleSlot, Serial>,
    /// The latest, oldest first.
    ended: VecDeque<Ended>,
}

impl Owners {
    pub fn tick(&mut self) -> Serial {
        self.now += 1;
        self.now
    }

    pub fn count(&self) -> u64 {
        self.born.len() as u64
    }

    pub fn add(&mut self, slot: HandleSlot) {
        let now = self.tick();
        self.born.insert(slot, now);
    }

    /// Returns whether it was one.
    pub fn remove(&mut self, slot: HandleSlot) -> bool {
        !self.born.is_empty() && self.born.remove(&slot).is_some()
    }

    pub fn begin_release(&mut self, slot: HandleSlot, released: Place) {
        let Some(&born) = self.born.get(&slot) else { return };
        if self.ended.len() == MAX_ENDED {
            self.ended.pop_front();
        }
        let life = born..self.tick();
        self.ended.push_back(Ended { life, released, rises_returned: FxHashMap::default() });
    }

    /// A piece has come back. If an owner that it was taken for may have ended since, returns that
    /// release, and how many of the pile's rises have come back with it.
    pub fn claim(&mut self, pile: PileSlot, taken: Serial, was_rise: bool) -> Option<(Place, u64)> {
        let owner = self.ended.iter_mut().find(|owner| owner.life.contains(&taken))?;
        let rises = owner.rises_returned.entry(pile).or_default();
        *rises += u64::from(was_rise);
        Some((owner.released, *rises))
    }
}
