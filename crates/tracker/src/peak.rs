//! Each device's live bytes and exact peak, with no counter that all threads write.
//!
//! What lies between the two is *headroom*, and each shard owns a part: what was freed in it. A
//! creation that fits its shard's part makes no peak. Otherwise it takes from other shards', and
//! only if all of it is too little, with every shard locked, does the peak rise.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{Amount, DeviceKey, DeviceRecord, HandleId, HandleRecord, SiteSlot, Slot, Tracked};

use crate::Device;
use crate::shard::Shard;
use crate::shards::{AllShards, ShardId, Shards};
use crate::window::Window;

#[derive(Clone, Copy)]
pub struct GaugeId(u32);

/// A shard's share of one device, in one layer.
pub struct Gauge {
    slot: Slot<DeviceRecord>,
    headroom: u64,
    pub window: Window,
    /// The last peak that stood above what was live, and the newest handle when it was passed.
    passed: (DeviceRecord, HandleId),
}

pub struct Gauges {
    /// A shard that has had headroom knows the latest peak.
    records: Table<DeviceRecord>,
    gauges: Vec<Gauge>,
    last_id: &'static AtomicU64,
}

/// A gauge and its record, looked up once for a change.
pub struct OpenGauge<'a> {
    gauge: &'a mut Gauge,
    pub record: &'a mut DeviceRecord,
    last_id: &'static AtomicU64,
}

impl OpenGauge<'_> {
    #[inline(always)]
    pub fn rise(self, bytes: u64, now_ns: u64) {
        let OpenGauge { gauge, record, last_id } = self;
        record.live_bytes = record.live_bytes.wrapping_add(bytes);
        gauge.window.see(Amount { count: 0, bytes: record.live_bytes });
        if bytes > gauge.headroom {
            if gauge.headroom > 0 {
                gauge.passed = (*record, HandleId(last_id.load(Relaxed)));
            }
            record.peak_bytes = record.peak_bytes.saturating_add(bytes - gauge.headroom);
            record.peak_ns = record.peak_ns.max(now_ns);
            record.peak_number += 1;
        }
        gauge.headroom = gauge.headroom.saturating_sub(bytes);
    }

    #[inline(always)]
    pub fn fall(self, bytes: u64) {
        let OpenGauge { gauge, record, .. } = self;
        record.live_bytes = record.live_bytes.wrapping_sub(bytes);
        gauge.window.see(Amount { count: 0, bytes: record.live_bytes });
        gauge.headroom = gauge.headroom.saturating_add(bytes);
    }
}

impl Gauges {
    pub fn new(journal: &'static Journal) -> Gauges {
        Gauges { records: Table::new(journal), gauges: Vec::new(), last_id: journal.last_id() }
    }

    fn find(&self, device: DeviceKey) -> Option<GaugeId> {
        let position = self.gauges.iter().position(|gauge| self.records[gauge.slot].key() == device);
        position.map(|position| GaugeId(position as u32))
    }

    pub fn of(&mut self, device: DeviceKey, total_bytes: impl FnOnce() -> u64) -> Tracked<GaugeId> {
        if let Some(gauge) = self.find(device) {
            return Ok(gauge);
        }
        let slot =
            self.records.insert(DeviceRecord { total_bytes: total_bytes(), ..DeviceRecord::of(device) })?;
        self.gauges.push(Gauge { slot, headroom: 0, window: Window::default(), passed: Default::default() });
        Ok(GaugeId(self.gauges.len() as u32 - 1))
    }

    #[inline]
    pub fn parts(&mut self, id: GaugeId) -> (&mut Gauge, &mut DeviceRecord) {
        let gauge = &mut self.gauges[id.0 as usize];
        let record = &mut self.records[gauge.slot];
        (gauge, record)
    }

    pub fn windows(&mut self) -> impl Iterator<Item = (&DeviceRecord, &mut Window)> {
        self.gauges.iter_mut().map(|gauge| (&self.records[gauge.slot], &mut gauge.window))
    }

    pub fn set_size(&mut self, device: Device, bytes: u64) {
        for (_, record) in self.records.slots_mut() {
            if (record.vendor, record.ordinal()) == (device.vendor as u8, device.ordinal as u32) {
                record.total_bytes = bytes;
            }
        }
    }

    /// Its number and time.
    pub fn peak(&mut self, id: GaugeId) -> (u64, u64) {
        let record = self.parts(id).1;
        (record.peak_number, record.peak_ns)
    }

    #[inline(always)]
    pub fn open(&mut self, id: GaugeId) -> OpenGauge<'_> {
        let last_id = self.last_id;
        let (gauge, record) = self.parts(id);
        OpenGauge { gauge, record, last_id }
    }

    /// Even a creation of no bytes wants some headroom, to be sure that it knows the latest peak.
    #[inline]
    fn has_room(&self, id: GaugeId, bytes: u64) -> bool {
        self.gauges[id.0 as usize].headroom >= bytes.max(1)
    }

    /// Takes what it lacks, or half of the other's headroom if that is more.
    fn take_headroom(&mut self, id: GaugeId, bytes: u64, other: &mut Gauges) {
        let (gauge, record) = self.parts(id);
        let Some((giver, given)) = other.find(record.key()).map(|id| other.parts(id)) else { return };
        let taken = bytes.max(1).saturating_sub(gauge.headroom).max(giver.headroom / 2).min(giver.headroom);
        giver.headroom -= taken;
        gauge.headroom = gauge.headroom.saturating_add(taken);
        record.learn_peak(given);
    }
}

impl Shards {
    /// Whether the shard can take the bytes without a peak, if need be with the help of others that
    /// are free just now.
    #[inline]
    pub fn find_headroom(&self, shard: &mut Shard, site: SiteSlot, bytes: u64) -> bool {
        let Some(gauge) = shard.counters.state(site).gauge else { return true };
        shard.counters.gauges.has_room(gauge, bytes) || self.ask_for_headroom(shard, gauge, bytes)
    }

    #[cold]
    fn ask_for_headroom(&self, shard: &mut Shard, gauge: GaugeId, bytes: u64) -> bool {
        self.others(shard.id).filter_map(|other| other.try_lock()).any(|mut other| {
            shard.counters.gauges.take_headroom(gauge, bytes, &mut other.counters.gauges);
            shard.counters.gauges.has_room(gauge, bytes)
        })
    }
}

impl AllShards<'_> {
    /// A handle that was part of the peak has left the gauge, and should never have counted. The
    /// peak is then lower by its bytes, or is again the one that it passed: then it returns true.
    pub fn take_out_of_peak(&mut self, home: ShardId, gauge: GaugeId, handle: &HandleRecord) -> bool {
        let (&mut Gauge { passed: (passed, passed_by), .. }, &mut now) =
            self[home].counters.gauges.parts(gauge);
        let lower = DeviceRecord { peak_bytes: now.peak_bytes.saturating_sub(handle.bytes), ..now };
        let is_restored = passed_by <= handle.id && passed.peak_bytes > lower.peak_bytes;
        let DeviceRecord { peak_bytes, peak_ns, peak_number, .. } = if is_restored { passed } else { lower };
        let mut live_bytes = 0u64;
        for counters in self.0.iter_mut().map(|shard| &mut shard.counters) {
            let Some(gauge) = counters.gauges.find(now.key()) else { continue };
            let (share, record) = counters.gauges.parts(gauge);
            *record = DeviceRecord { peak_bytes, peak_ns, peak_number, ..*record };
            (share.headroom, live_bytes) = (0, live_bytes.wrapping_add(record.live_bytes));
            if is_restored {
                for (_, site) in counters.sites.slots_mut() {
                    if site.saved_peak > peak_number && site.occupied_device() == Some(now.key()) {
                        site.saved_peak = peak_number;
                    }
                }
            }
        }
        self[home].counters.gauges.parts(gauge).0.headroom = peak_bytes.saturating_sub(live_bytes);
        is_restored
    }

    /// Runs `rise`, which adds `bytes` to a site of the shard `home`, and may make a new peak.
    pub fn rising<T>(
        &mut self,
        home: ShardId,
        site: SiteSlot,
        bytes: u64,
        rise: impl FnOnce(&mut Shard) -> T,
    ) -> T {
        let (before, rest) = self.0.split_at_mut(home.0.into());
        let (shard, after) = rest.split_first_mut().expect("the shard is open");
        let Some(gauge) = shard.counters.state(site).gauge else { return rise(shard) };
        for other in after.iter_mut().chain(before.iter_mut()) {
            if !shard.counters.gauges.has_room(gauge, bytes) {
                shard.counters.gauges.take_headroom(gauge, bytes, &mut other.counters.gauges);
            }
        }
        let result = rise(shard);
        let latest = *shard.counters.gauges.parts(gauge).1;
        for other in after.iter_mut().chain(before).map(|other| &mut other.counters.gauges) {
            if let Some(gauge) = other.find(latest.key()) {
                other.parts(gauge).1.learn_peak(&latest);
            }
        }
        result
    }
}
