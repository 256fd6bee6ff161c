//! The table of handles, and the one ownership mechanism: a child holds its parent, and a parent
//! that is released while held stays in the table until its last holder goes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleRecord, Place, TraceRecord};

use crate::counters::Counters;
use crate::failures::Failures;
use crate::index::{Entry, Index, Live};
use crate::misuses::Misuses;
use crate::pools::Pools;
use crate::trace::Trace;
use crate::vram::Vram;
use crate::{Creation, Device, Handle, Source, Tie};

/// At least this many of the latest releases are remembered, and at most twice as many.
pub const REMEMBERED_RELEASES: usize = 32 << 10;

/// A parent's slot, and how its child is tied to it.
type Parent = (u32, Tie);

pub struct Books {
    journal: &'static Journal,
    index: &'static Index,
    pub handles: Table<HandleRecord>,
    pub counters: Counters,
    pub pools: Pools,
    pub misuses: Misuses,
    pub failures: Failures,
    pub vram: Vram,
    pub trace: Option<Box<Trace>>,
    /// Each live block's slot by its address. Built when an interior pointer first needs it.
    ranges: Option<BTreeMap<u64, u32>>,
    /// Parent and child, for [`Tie::EndsWithParent`].
    dependents: BTreeSet<(u32, u32)>,
    releases_since_sweep: usize,
}

/// Whether the runtime hands out one value many times, and counts its releases.
pub fn is_counted(kind: Kind) -> bool {
    matches!(kind, Kind::Ipc | Kind::Context | Kind::UserObject | Kind::VmmHandle)
}

fn is_block(kind: Kind) -> bool {
    matches!(kind, Kind::Device | Kind::Pinned | Kind::Managed | Kind::Registered | Kind::Ipc)
}

fn has_ended(record: &HandleRecord) -> bool {
    record.has(HandleRecord::RELEASED | HandleRecord::RESET)
}

impl Books {
    pub fn new(journal: &'static Journal, index: &'static Index) -> Books {
        Books {
            journal,
            index,
            handles: Table::new(journal),
            counters: Counters::new(journal),
            pools: Pools::new(journal),
            misuses: Misuses::new(journal),
            failures: Failures::new(journal),
            vram: Vram::new(journal),
            trace: None,
            ranges: None,
            dependents: BTreeSet::new(),
            releases_since_sweep: 0,
        }
    }

    #[inline]
    pub fn add(&mut self, creation: &Creation) -> Tracked<u64> {
        let Creation { handle, bytes, mut device, .. } = *creation;
        if is_counted(handle.kind)
            && let Some(live) = self.index.live(handle).filter(|live| live.kind == handle.kind)
        {
            let record = &mut self.handles[live.slot];
            record.references = record.references.saturating_add(creation.references);
            return Ok(record.id);
        }
        let (parent, pool) = match creation.source {
            Source::Alone if handle.kind == Kind::Pool => {
                (None, Some(self.pools.add(creation.place, device)?))
            }
            Source::Alone => (None, None),
            Source::Parent(parent, tie) => {
                let parent = self.find(parent).map(|(_, live)| live);
                device.ordinal =
                    parent.map_or(device.ordinal, |parent| self.counters.sites[parent.site].device);
                (parent.map(|parent| (parent.slot, tie)), None)
            }
            Source::Pool(pool) => self.find_pool(Some(pool), &mut device)?,
            Source::CurrentPool => self.find_pool(self.pools.selected(device), &mut device)?,
        };
        let site = self.counters.site(creation, device)?;
        let id = self.journal.last_id().load(Ordering::Relaxed) + 1;
        self.journal.last_id().store(id, Ordering::Relaxed);
        let pins = parent.is_some_and(|(_, tie)| tie != Tie::Refers);
        let slot = self.handles.insert(HandleRecord {
            id,
            handle: handle.value,
            bytes,
            created_ns: creation.now_ns,
            site,
            parent: parent.map(|(slot, _)| slot).into(),
            flags: if pins { HandleRecord::PINS_PARENT } else { 0 },
            references: creation.references,
            pool: pool.into(),
            ..HandleRecord::default()
        })?;
        if let Some((parent, tie)) = parent {
            self.handles[parent].holders += 1;
            self.handles[parent].pins += u32::from(pins);
            if tie == Tie::EndsWithParent {
                self.dependents.insert((parent, slot));
            }
        }
        self.enter(handle, Live { slot, site, kind: handle.kind }, creation.place, device.runtime);
        self.log(slot, TraceRecord::CREATED);
        self.vram.tie(slot, &self.handles[slot], &self.counters.sites[site], handle.kind)?;
        self.counters.rise(site, bytes);
        if let Some(pool) = pool {
            self.pools.rise(pool, bytes);
        }
        Ok(id)
    }

    /// Makes the handle's value lead to its new record.
    #[inline]
    fn enter(&mut self, handle: Handle, live: Live, place: Place, runtime: u8) {
        // What an unloaded runtime made was never given back.
        let is_this_runtimes = |earlier: Live| self.counters.sites[earlier.site].runtime == runtime;
        // The program chooses the address that it registers. A runtime that accepts one twice keeps
        // both registrations, and no release can reach the second.
        if handle.kind == Kind::Registered && self.index.live(handle).is_some_and(is_this_runtimes) {
            return;
        }
        if let Some(Entry::Live(earlier)) = self.index.set(handle, Entry::Live(live))
            && is_this_runtimes(earlier)
        {
            // The runtime has reused the value, so the earlier handle is gone.
            self.give_back(earlier.slot, place);
        }
        if let Some(ranges) = self.ranges.as_mut().filter(|_| is_block(handle.kind)) {
            ranges.insert(handle.value, live.slot);
        }
    }

    /// The pool's handle, if the program made it, and its figures. A block is on its pool's device.
    fn find_pool(
        &mut self,
        pool: Option<u64>,
        device: &mut Device,
    ) -> Tracked<(Option<Parent>, Option<u32>)> {
        if let Some(made) = pool.and_then(|value| self.index.live(Handle { kind: Kind::Pool, value })) {
            device.ordinal = self.counters.sites[made.site].device;
            return Ok((Some((made.slot, Tie::Refers)), self.handles[made.slot].pool.slot()));
        }
        *device = pool.and_then(|pool| self.pools.device_of_default(pool)).unwrap_or(*device);
        Ok((None, Some(self.pools.default_of(*device)?)))
    }

    /// The live handle with this value, or the block that it points into, with that block's value.
    pub fn find(&mut self, handle: Handle) -> Option<(u64, Live)> {
        match self.index.live(handle) {
            Some(live) => Some((handle.value, live)),
            None if is_block(handle.kind) => self.find_around(handle),
            None => None,
        }
    }

    #[cold]
    fn find_around(&mut self, pointer: Handle) -> Option<(u64, Live)> {
        let ranges = self.ranges.get_or_insert_with(|| {
            let is_live_block = |&(slot, record): &(u32, &HandleRecord)| {
                let handle = Handle { kind: self.counters.kind(record.site), value: record.handle };
                let is_hidden = self.index.live(handle).is_some_and(|live| live.slot != slot);
                is_block(handle.kind) && !has_ended(record) && !is_hidden
            };
            self.handles.slots().filter(is_live_block).map(|(slot, record)| (record.handle, slot)).collect()
        });
        let (&start, &slot) = ranges.range(..=pointer.value).next_back()?;
        let live = self.index.live(Handle { value: start, ..pointer }).filter(|live| live.slot == slot)?;
        (pointer.value - start < self.handles[slot].bytes).then_some((start, live))
    }

    /// Ends a record whose entry the caller has taken.
    #[inline]
    pub fn give_back(&mut self, slot: u32, place: Place) {
        if !self.dependents.is_empty() {
            self.end_dependents(slot, place);
        }
        let record = &mut self.handles[slot];
        let was_reset = record.has(HandleRecord::RESET);
        record.released = place;
        record.flags |= HandleRecord::RELEASED;
        if !was_reset {
            self.withdraw(slot, place);
            if self.handles[slot].pins == 0 {
                self.free_memory(slot);
            }
        }
        self.remove_if_unheld(slot);
        self.remember_release();
    }

    fn end_dependents(&mut self, parent: u32, place: Place) {
        let children: Vec<_> = self.dependents.range((parent, 0)..=(parent, u32::MAX)).copied().collect();
        for (_, child) in children {
            if self.index.take(self.handle(child), child, |live| Entry::Released { site: live.site, place }) {
                self.give_back(child, place);
            }
        }
    }

    /// Takes a handle that has ended out of what leads to it.
    #[inline]
    fn withdraw(&mut self, slot: u32, place: Place) {
        self.log(slot, TraceRecord::ENDED);
        let record = &self.handles[slot];
        if let Some(ranges) = self.ranges.as_mut().filter(|ranges| ranges.get(&record.handle) == Some(&slot))
        {
            ranges.remove(&record.handle);
        }
        if let Some(parent) = record.parent.slot() {
            self.dependents.remove(&(parent, slot));
        }
        if let Some(pool) = record.pool.slot().filter(|_| self.counters.kind(record.site) == Kind::Pool) {
            self.pools.destroy(pool, record.handle, place);
        }
    }

    /// Nothing keeps the record's memory any longer, so it no longer keeps its parent's.
    #[inline]
    fn free_memory(&mut self, mut slot: u32) {
        loop {
            self.log(slot, TraceRecord::FREED);
            let record = &self.handles[slot];
            self.vram.untie(slot, record, &self.counters.sites[record.site], self.counters.kind(record.site));
            self.counters.fall(record.site, record.bytes);
            if let Some(pool) = record.pool.slot() {
                self.pools.fall(pool, record.bytes);
            }
            let Some(parent) = record.parent.slot().filter(|_| record.has(HandleRecord::PINS_PARENT)) else {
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
    fn remove_if_unheld(&mut self, mut slot: u32) {
        while self.handles[slot].has(HandleRecord::RELEASED) && self.handles[slot].holders == 0 {
            let HandleRecord { parent, pool, site, .. } = self.handles[slot];
            self.handles.remove(slot);
            if let Some(pool) = pool.slot().filter(|_| self.counters.kind(site) == Kind::Pool) {
                self.pools.retire(pool);
            }
            let Some(parent) = parent.slot() else { return };
            self.handles[parent].holders -= 1;
            slot = parent;
        }
    }

    /// A sweep visits every live entry too, so a large table waits longer for one.
    #[inline]
    pub fn remember_release(&mut self) {
        self.releases_since_sweep += 1;
        if self.releases_since_sweep >= REMEMBERED_RELEASES.max(self.handles.len() / 8) {
            self.releases_since_sweep = 0;
            self.index.sweep();
        }
    }

    pub fn reset(&mut self, device: Device, place: Place, ends: impl Fn(Kind) -> bool) {
        let is_ended = |record: &HandleRecord| {
            let site = &self.counters.sites[record.site];
            (site.runtime, site.device) == (device.runtime, device.ordinal)
                && ends(self.counters.kind(record.site))
        };
        let slots: Vec<u32> =
            self.handles.slots().filter(|(_, record)| is_ended(record)).map(|(slot, _)| slot).collect();
        for slot in slots {
            if self.index.take(self.handle(slot), slot, Entry::Reset) {
                self.handles[slot].released = place;
                self.handles[slot].flags |= HandleRecord::RESET;
                self.withdraw(slot, place);
                self.free_memory(slot);
            }
        }
    }

    fn handle(&self, slot: u32) -> Handle {
        let record = &self.handles[slot];
        Handle { kind: self.counters.kind(record.site), value: record.handle }
    }
}
