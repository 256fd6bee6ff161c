//! Allocations that failed for lack of memory. Retries at one place share a record.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hipleak_recording::kind::Kind;
use hipleak_recording::{
    Amount, DriverMoment, FailureRecord, HandleRecord, Holder, Layer, Place, PoolState, SiteRecord, SiteSlot,
    Slot,
};
use rustc_hash::FxHashMap;

use crate::Creation;
use crate::caller::ThreadKey;
use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

/// Beyond it, a new place takes the record of the one that failed longest ago.
const MAX_PLACES: usize = 256;

pub struct Failures {
    records: Table<FailureRecord>,
    slots: FxHashMap<(Place, i16), Slot<FailureRecord>>,
    pub seen: u64,
    /// For each thread, the record that its latest refusal changed, as it was.
    earlier: FxHashMap<ThreadKey, ((Place, i16), Option<FailureRecord>)>,
}

impl Failures {
    pub fn new(journal: &'static Journal) -> Failures {
        Failures {
            records: Table::new(journal),
            slots: FxHashMap::default(),
            seen: 0,
            earlier: FxHashMap::default(),
        }
    }

    /// Before a failure that may be taken back.
    pub fn remember(&mut self, thread: ThreadKey, request: &Creation) {
        let key = (request.place, request.device.ordinal);
        self.earlier.insert(thread, (key, self.slots.get(&key).map(|&slot| self.records[slot])));
    }

    pub fn take_back(&mut self, thread: ThreadKey) {
        let Some((key, earlier)) = self.earlier.remove(&thread) else { return };
        let Some(&slot) = self.slots.get(&key) else { return };
        // Other threads may have failed there since.
        match (self.records[slot].count - 1, earlier) {
            (0, _) => {
                self.slots.remove(&key);
                self.records.remove(slot);
            }
            (count, Some(earlier)) if earlier.count == count => self.records[slot] = earlier,
            (count, _) => self.records[slot].count = count,
        }
    }

    pub fn add<'a>(
        &mut self,
        request: &Creation,
        call: u64,
        driver: DriverMoment,
        sites: impl Iterator<Item = &'a SiteRecord>,
    ) -> Tracked {
        let (place, device, kind) = (request.place, request.device.ordinal, request.handle.kind);
        let is_host = |kind| matches!(kind, Kind::Pinned | Kind::Registered);
        let is_for_host = is_host(kind) || kind == Kind::Block && device < 0;
        let is_on_device =
            |site: &SiteRecord| (site.vendor, site.device) == (request.device.vendor as u8, device);
        let competes = |site: &SiteRecord| match site.kind().unwrap_or_default() {
            _ if site.is_segment() => false,
            Kind::Block if is_for_host => site.device().is_none(),
            held if is_for_host => is_host(held),
            held => held.occupies_device() && is_on_device(site),
        };
        let mut held = FxHashMap::<SiteSlot, Amount>::default();
        let allocator = request.handle.issuer.layer;
        let mut pool = PoolState { allocator, ..PoolState::default() };
        for site in sites.filter(|site| site.live.bytes > 0) {
            let is_of_pool = allocator == Layer::RUNTIME || site.layer == allocator;
            if competes(site) {
                let total = held.entry(site.first_slot()).or_default();
                *total = total.plus(site.live);
                pool.in_use_bytes += if is_of_pool && site.is_block() { site.live.bytes } else { 0 };
            } else if is_of_pool
                && site.is_segment()
                && competes(&SiteRecord { layer: Layer::RUNTIME, ..*site })
            {
                pool.reserved_bytes += site.live.bytes;
            }
        }
        let mut largest: BinaryHeap<_> =
            held.iter().map(|(&slot, live)| (live.bytes, Reverse(slot))).collect();
        self.seen += 1;
        let mut record = FailureRecord {
            number: self.seen,
            count: 1,
            place,
            device,
            kind: kind as u8,
            vendor: request.device.vendor as u8,
            requested_bytes: request.bytes,
            live_bytes: largest.iter().fold(0, |sum, (bytes, _)| bytes.saturating_add(sum)),
            first_ns: request.now_ns,
            last_ns: request.now_ns,
            first_call: call,
            last_call: call,
            pool,
            driver,
            ..FailureRecord::default()
        };
        for (holder, (_, Reverse(slot))) in
            record.holders.iter_mut().zip(std::iter::from_fn(|| largest.pop()))
        {
            *holder = Holder { site: Some(slot).into(), collected_kib: 0, live: held[&slot] };
        }
        match self.slots.get(&(place, device)) {
            Some(&slot) => {
                let earlier = &mut self.records[slot];
                *earlier = FailureRecord {
                    count: earlier.count + 1,
                    first_ns: earlier.first_ns,
                    first_call: earlier.first_call,
                    ..record
                };
            }
            None => {
                self.make_room();
                self.slots.insert((place, device), self.records.insert(record)?);
            }
        }
        Ok(())
    }

    /// A garbage collector has freed the site's handle.
    pub fn collected(&mut self, site: SiteSlot, handle: &HandleRecord) {
        let kib = u32::try_from(handle.bytes.div_ceil(1024)).unwrap_or(u32::MAX);
        let failures = self.records.slots_mut().filter(|(_, failure)| handle.created_ns <= failure.last_ns);
        for holder in failures.filter_map(|(_, failure)| {
            failure.holders.iter_mut().find(|holder| holder.site.get() == Some(site))
        }) {
            holder.collected_kib = holder.collected_kib.saturating_add(kib);
        }
    }

    fn make_room(&mut self) {
        if self.slots.len() == MAX_PLACES
            && let Some((&key, &slot)) =
                self.slots.iter().min_by_key(|&(_, &slot)| self.records[slot].last_ns)
        {
            self.slots.remove(&key);
            self.records.remove(slot);
        }
    }
}
