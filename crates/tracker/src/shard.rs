//! One shard's handles, and the one ownership mechanism: a child holds its parent, and a parent
//! that is released while held stays in the table until its last holder goes.

use std::collections::BTreeSet;

use hipleak_recording::journal::Table;
use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, HandleRecord, Place, PoolRecord, SiteRecord, Slot, TraceRecord, Tracked};

use crate::caller::ThreadKey;
use crate::counters::Counters;
use crate::ids::Batch;
use crate::index::{Entry, Live};
use crate::interior::Ranges;
use crate::shards::ShardId;
use crate::trace::Trace;
use crate::{Caller, Common, Creation, Device, Handle, Hold, InPool, Repeat};

/// The index hears of releases in batches, since its count is shared.
pub const RELEASE_BATCH: usize = 256;

pub type HandleSlot = Slot<HandleRecord>;

pub struct Shard {
    pub id: ShardId,
    pub common: &'static Common,
    pub last_creator: ThreadKey,
    pub ids: Batch,
    pub handles: Table<HandleRecord>,
    pub counters: Counters,
    pub trace: Option<Box<Trace>>,
    /// Built when an interior pointer first needs it.
    pub ranges: Option<Ranges>,
    /// Parent and child, for [`Hold::EndsWithParent`] and [`Hold::LiesIn`].
    dependents: BTreeSet<(HandleSlot, HandleSlot)>,
    releases: usize,
}

/// Where a new handle stands in its shard.
#[derive(Clone, Copy)]
pub struct Placement {
    pub site: Slot<SiteRecord>,
    pub parent: Option<(HandleSlot, Hold)>,
    pub pool: Option<Slot<PoolRecord>>,
}

impl Shard {
    pub fn new(id: ShardId, common: &'static Common) -> Shard {
        Shard {
            id,
            common,
            last_creator: ThreadKey::default(),
            ids: Batch::default(),
            handles: Table::new(common.journal),
            counters: Counters::new(id, common),
            trace: None,
            ranges: None,
            dependents: BTreeSet::new(),
            releases: 0,
        }
    }

    /// Returns the handle that it replaces, if that is for another shard to give back.
    #[inline]
    pub fn add(
        &mut self,
        caller: &Caller,
        creation: &Creation,
        id: HandleId,
        Placement { site, parent, pool }: Placement,
    ) -> Tracked<Option<Live>> {
        let Creation { handle, bytes, .. } = *creation;
        let pins = parent.is_some_and(|(_, hold)| matches!(hold, Hold::Pins | Hold::EndsWithParent));
        let in_ledger = self.common.ledger.cares_for(caller, creation)?;
        let slot = self.handles.insert(HandleRecord {
            id,
            handle: handle.value,
            bytes,
            created_ns: creation.now_ns,
            site,
            parent: parent.map(|(slot, _)| slot).into(),
            flags: if pins { HandleRecord::PINS_PARENT } else { 0 }
                | if in_ledger { HandleRecord::IN_LEDGER } else { 0 },
            references: creation.references,
            pool: pool.into(),
            ..HandleRecord::default()
        })?;
        self.counters.sites[site].created += 1;
        if let Some((parent, hold)) = parent {
            self.handles[parent].holders += 1;
            self.handles[parent].pins += u32::from(pins);
            if matches!(hold, Hold::EndsWithParent | Hold::LiesIn) {
                self.dependents.insert((parent, slot));
            }
        }
        let is_counted = creation.rules.repeat == Repeat::Counts;
        let replaced = self.enter(caller, creation, Live { slot, site, kind: handle.kind, is_counted });
        self.log(slot, TraceRecord::CREATED);
        if in_ledger {
            let (record, site) = (&self.handles[slot], &self.counters.sites[site]);
            self.common.ledger.change(caller, |ledger| ledger.attach(slot, record, site, creation))?;
        }
        self.counters.rise(caller, site, bytes, creation.now_ns)?;
        if let Some(pool) = pool {
            self.common.pools.lock().rise(pool, bytes);
        }
        Ok(replaced)
    }

    /// Makes the handle's value lead to its new record.
    #[inline]
    fn enter(&mut self, caller: &Caller, creation: &Creation, live: Live) -> Option<Live> {
        let (handle, common) = (creation.handle, self.common);
        if let Some(ranges) = &mut self.ranges {
            ranges.insert(handle, live.slot);
        }
        let Some(Entry::Live(earlier)) = common.index.set(handle, Entry::Live(live)) else { return None };
        if common.shard_of(earlier) != self.id {
            return Some(earlier);
        }
        self.give_back(caller, earlier.slot, creation.place);
        None
    }

    /// Ends a record whose entry in the index the caller has taken.
    #[inline]
    pub fn give_back(&mut self, caller: &Caller, slot: HandleSlot, place: Place) {
        let record = &mut self.handles[slot];
        let has_ties = record.flags != 0
            || record.holders > 0
            || record.parent.get().is_some()
            || record.pool.get().is_some();
        if has_ties || self.trace.is_some() {
            self.give_back_with_ties(caller, slot, place);
        } else {
            (record.released, record.flags) = (place, HandleRecord::RELEASED);
            if let Some(ranges) = &mut self.ranges {
                ranges.remove(self.counters.handle(record), slot);
            }
            let (site, bytes) = (record.site, record.bytes);
            self.note_freeing(slot);
            self.counters.fall(caller, site, bytes);
            self.handles.remove(slot);
        }
        self.releases += 1;
        if self.releases.is_multiple_of(RELEASE_BATCH) {
            self.common.index.count_releases(RELEASE_BATCH);
        }
    }

    #[inline(never)]
    fn give_back_with_ties(&mut self, caller: &Caller, slot: HandleSlot, place: Place) {
        if !self.dependents.is_empty() {
            self.end_dependents(caller, slot, place);
        }
        let record = &mut self.handles[slot];
        let (was_reset, is_pinned) = (record.has(HandleRecord::RESET), record.pins > 0);
        record.released = place;
        record.flags |= HandleRecord::RELEASED;
        if !was_reset {
            self.withdraw(slot, place);
            if !is_pinned {
                self.free_memory(caller, slot);
            }
        }
        self.remove_if_unheld(slot);
    }

    #[cold]
    fn end_dependents(&mut self, caller: &Caller, parent: HandleSlot, place: Place) {
        let of_parent = (parent, Slot::new(0))..=(parent, Slot::new(u32::MAX));
        for (_, child) in Vec::from_iter(self.dependents.range(of_parent).copied()) {
            if !self.handles[child].has(HandleRecord::PINS_PARENT) {
                self.end_unreleased(caller, child, place);
            } else if self.common.index.take(self.handle(child), child, |live| live.released_at(place)) {
                self.give_back(caller, child, place);
            }
        }
    }

    /// Takes a handle that has ended out of what leads to it.
    #[inline]
    fn withdraw(&mut self, slot: HandleSlot, place: Place) {
        self.log(slot, TraceRecord::ENDED);
        let record = &self.handles[slot];
        if let Some(parent) = record.parent.get() {
            self.dependents.remove(&(parent, slot));
        }
        if record.has(HandleRecord::CARVED) {
            self.common.segments.remove(self.handle(slot), record.id);
        }
        if let Some(pool) = self.pool_that_is(record) {
            self.common.pools.lock().destroy(pool, self.handle(slot), place);
        }
        if let Some(ranges) = &mut self.ranges {
            ranges.remove(self.counters.handle(record), slot);
        }
    }

    #[inline]
    fn pool_that_is(&self, record: &HandleRecord) -> Option<Slot<PoolRecord>> {
        record.pool.get().filter(|_| self.counters.handle(record).kind == Kind::Pool)
    }

    #[inline]
    fn note_freeing(&mut self, slot: HandleSlot) {
        self.note_if_collected(slot);
        self.note_if_outlived_mark(slot);
    }

    /// Nothing keeps the record's memory any longer, so it no longer keeps its parent's.
    #[inline]
    fn free_memory(&mut self, caller: &Caller, mut slot: HandleSlot) {
        loop {
            self.log(slot, TraceRecord::FREED);
            self.note_freeing(slot);
            let record = &self.handles[slot];
            let site = record.site;
            if record.has(HandleRecord::IN_LEDGER) {
                let site = &self.counters.sites[site];
                if let Err(trouble) =
                    self.common.ledger.change(caller, |ledger| ledger.detach(slot, record, site))
                {
                    self.common.journal.flag(trouble);
                }
            }
            if record.has(HandleRecord::SHARED) {
                self.common.shares.lock().end(record);
            }
            self.counters.fall(caller, site, record.bytes);
            if let Some(pool) = record.pool.get() {
                self.common.pools.lock().fall(pool, record.bytes);
            }
            let Some(parent) = record.parent.get().filter(|_| record.has(HandleRecord::PINS_PARENT)) else {
                return;
            };
            let record = &mut self.handles[parent];
            record.pins -= 1;
            if record.pins > 0 || !record.has(HandleRecord::RELEASED) || record.has(HandleRecord::RESET) {
                return;
            }
            slot = parent;
        }
    }

    #[inline]
    fn remove_if_unheld(&mut self, mut slot: HandleSlot) {
        loop {
            let record = &self.handles[slot];
            if !record.has(HandleRecord::RELEASED) || record.holders > 0 {
                return;
            }
            let (parent, pool) = (record.parent.get(), self.pool_that_is(record));
            self.handles.remove(slot);
            if let Some(pool) = pool {
                self.common.pools.lock().retire(pool);
            }
            let Some(parent) = parent else { return };
            self.handles[parent].holders -= 1;
            slot = parent;
        }
    }

    pub fn reset(
        &mut self,
        caller: &Caller,
        device: Device,
        place: Place,
        ends: impl Fn(Handle, InPool) -> bool,
    ) {
        let is_ended = |record: &HandleRecord| {
            self.counters.key(record.site).device == device
                && ends(self.counters.handle(record), InPool(record.pool.get().is_some()))
        };
        let ended = self.handles.slots().filter(|(_, record)| is_ended(record)).map(|(slot, _)| slot);
        for slot in Vec::from_iter(ended) {
            self.end_unreleased(caller, slot, place);
        }
    }

    /// Its memory is gone, and its record stays as a leak.
    fn end_unreleased(&mut self, caller: &Caller, slot: HandleSlot, place: Place) {
        if self.common.index.take(self.handle(slot), slot, Entry::Reset) {
            self.handles[slot].released = place;
            self.handles[slot].flags |= HandleRecord::RESET;
            self.withdraw(slot, place);
            self.free_memory(caller, slot);
        }
    }

    pub fn handle(&self, slot: HandleSlot) -> Handle {
        self.counters.handle(&self.handles[slot])
    }
}
