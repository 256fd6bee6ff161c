//! The handles that allocators carve blocks from, by their addresses.

use std::collections::BTreeMap;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, HandleId, HandleRecord, Layer, TraceRecord, Tracked};
use parking_lot::RwLock;

use crate::index::{Entry, Live};
use crate::shard::HandleSlot;
use crate::shards::{AllShards, ShardId};
use crate::sites::SiteKey;
use crate::{Caller, Device, Handle, Tracker};

#[derive(Clone, Copy)]
pub struct Segment {
    pub handle: Handle,
    id: HandleId,
    end: u64,
    /// Without an ordinal for the host's memory.
    pub device: Device,
    /// The first allocator that had a block in it.
    pub carver: Layer,
}

/// Even a reader writes to its lock, so threads in different shards read different copies.
#[derive(Default)]
pub struct Segments(Box<[Replica; 16]>);

#[derive(Default)]
#[repr(align(128))]
struct Replica(RwLock<BTreeMap<u64, Segment>>);

impl Segments {
    #[inline]
    fn at(&self, address: u64, reader: ShardId) -> Option<Segment> {
        let segments = self.0[usize::from(reader.0) % self.0.len()].0.read();
        segments
            .range(..=address)
            .next_back()
            .map(|(_, &segment)| segment)
            .filter(|found| address < found.end)
    }

    pub fn has(&self, address: u64) -> bool {
        self.at(address, ShardId::FIRST).is_some()
    }

    /// A newer segment may have its address by now.
    #[cold]
    pub fn remove(&self, handle: Handle, id: HandleId) {
        for mut segments in self.0.iter().map(|replica| replica.0.write()) {
            if segments.get(&handle.value).is_some_and(|segment| segment.id == id) {
                segments.remove(&handle.value);
            }
        }
    }

    fn insert(&self, segment: Segment) {
        for Replica(segments) in &*self.0 {
            segments.write().insert(segment.handle.value, segment);
        }
    }
}

impl Tracker {
    /// Makes a segment of each handle under the block, of which there are several where memory is
    /// mapped piece by piece. Returns the first.
    #[inline]
    pub(crate) fn segment_under(
        &self,
        caller: &Caller,
        carver: Layer,
        address: u64,
        bytes: u64,
    ) -> Tracked<Option<Segment>> {
        let find = |address| match self.common.segments.at(address, caller.shard.get()) {
            Some(segment) => Ok(Some(segment)),
            None => self.carve(carver, address),
        };
        let first = find(address)?;
        let mut last = first;
        while let Some(piece) = last.filter(|piece| piece.end < address.saturating_add(bytes)) {
            last = find(piece.end)?;
        }
        Ok(first)
    }

    /// The start and the size of the runtime's handle that has this address.
    pub fn memory_around(&self, address: u64) -> Option<(u64, u64)> {
        let mut all = self.shards.change_all();
        let (handle, live) = self.handle_around(&mut all, address)?;
        Some((handle.value, all[self.common.shard_of(live)].handles[live.slot].bytes))
    }

    fn handle_around(&self, all: &mut AllShards, address: u64) -> Option<(Handle, Live)> {
        let runtimes =
            self.common.sites.issuers().into_iter().filter(|issuer| issuer.layer == Layer::RUNTIME);
        let mut pointers = runtimes
            .flat_map(|issuer| [Kind::Device, Kind::VmmMapping].map(|kind| issuer.handle(kind, address)));
        pointers.find_map(|pointer| all.find_around(pointer))
    }

    #[cold]
    fn carve(&self, carver: Layer, address: u64) -> Tracked<Option<Segment>> {
        let mut all = self.shards.change_all();
        let Some((handle, live)) = self.handle_around(&mut all, address) else { return Ok(None) };
        let home = self.common.shard_of(live);
        let record = all[home].handles[live.slot];
        let mapped = record.parent.get().filter(|_| live.kind == Kind::VmmMapping);
        for slot in mapped.into_iter().chain([live.slot]) {
            self.move_to_segments(&mut all, home, slot, carver)?;
        }
        let memory = all[home].handles[mapped.unwrap_or(live.slot)];
        let SiteKey { kind, device, .. } = all[home].counters.key(memory.site);
        let segment = Segment {
            handle: Handle { kind: live.kind, ..handle },
            id: record.id,
            end: handle.value.saturating_add(record.bytes),
            device: if kind.occupies_device() { device } else { Device { ordinal: -1, ..device } },
            carver: all[home].counters.key(all[home].handles[live.slot].site).carver.unwrap_or(carver),
        };
        if all[home].handles[live.slot].has(HandleRecord::CARVED) {
            self.common.segments.insert(segment);
        }
        Ok(Some(segment))
    }

    /// From what is in use on its device to what the allocator has reserved there, its past included.
    fn move_to_segments(
        &self,
        all: &mut AllShards,
        home: ShardId,
        slot: HandleSlot,
        carver: Layer,
    ) -> Tracked {
        let record = all[home].handles[slot];
        if record.has(HandleRecord::CARVED) || !record.is_counted() {
            return Ok(());
        }
        let from = record.site;
        let key = SiteKey { carver: Some(carver), ..all[home].counters.key(from) };
        let to = all[home].counters.site(key)?;
        let is_moved = record.has(HandleRecord::RELEASED)
            || self
                .common
                .index
                .take(all[home].handle(slot), slot, |live| Entry::Live(Live { site: to, ..live }));
        // Or another thread is releasing it.
        if !is_moved {
            return Ok(());
        }
        let site = all[home].counters.sites[from];
        let first = site.first.get().unwrap_or(from);
        let past = all[self.common.sites.shard_of(first)].counters.sites[first].history.get();
        let in_use = all[home]
            .counters
            .state(from)
            .gauge
            .map(|gauge| (gauge, *all[home].counters.gauges.parts(gauge).1));
        let mut history = self.clock.history.lock();
        all.rising(home, to, record.bytes, |shard| {
            shard.handles[slot].flags |= HandleRecord::CARVED;
            shard.handles[slot].site = to;
            shard.log(slot, TraceRecord::CARVED);
            history.forget(&mut shard.counters.state_mut(from).window, past, &record);
            if let Some((gauge, device)) = in_use {
                history.forget_on_device(
                    device.key(),
                    &mut shard.counters.gauges.parts(gauge).0.window,
                    &record,
                );
            }
            shard.counters.hand_over(from, to, &record);
        });
        if let Some((gauge, device)) = in_use
            && let Amount { count: count @ 1.., bytes } = site.at_peak(&device)
            && bytes >= record.bytes
            && record.created_ns <= device.peak_ns
        {
            let is_restored = all.take_out_of_peak(home, gauge, &record);
            let others = Amount { count: count - 1, bytes: bytes - record.bytes };
            all[home].counters.sites[from].saved = if is_restored { Amount::default() } else { others };
        }
        Ok(())
    }
}
