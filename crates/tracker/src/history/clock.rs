//! Closes the history's buckets as time passes, with the shards' shares of each subject added up.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_recording::journal::Journal;
use hipleak_recording::{Amount, DeviceKey, SiteSlot, Subject, Tracked};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::History;
use crate::Tracker;
use crate::ledger::Ledger;
use crate::shards::{AllShards, ShardId};
use crate::window::Window;

pub struct BucketClock {
    /// When the open bucket ends, or 0 before the first handle.
    next_close_ns: AtomicU64,
    pub history: Mutex<History>,
}

impl BucketClock {
    pub fn new(journal: &'static Journal) -> BucketClock {
        BucketClock { next_close_ns: 0.into(), history: Mutex::new(History::new(journal)) }
    }
}

impl Tracker {
    /// Moves the clock on. The caller holds no lock.
    #[inline]
    pub(crate) fn advance(&self, now_ns: u64) -> Tracked {
        self.common.journal.still_running_at(now_ns);
        let next_close_ns = self.clock.next_close_ns.load(Relaxed);
        // One thread closes the bucket, and the others go on until it has their shards.
        if now_ns >= next_close_ns
            && self.clock.next_close_ns.compare_exchange(next_close_ns, u64::MAX, Relaxed, Relaxed).is_ok()
        {
            return self.close_buckets(now_ns);
        }
        Ok(())
    }

    #[cold]
    fn close_buckets(&self, now_ns: u64) -> Tracked {
        let mut all = self.shards.change_all();
        let (mut ledger, mut history) = (self.common.ledger.state.lock(), self.clock.history.lock());
        // The history starts with the first handle, after whatever start-up the runtime needed.
        if all.0.iter().all(|shard| shard.counters.sites.is_empty()) {
            history.start_ns = history.start_ns.max(now_ns);
            self.clock.next_close_ns.store(0, Relaxed);
            return Ok(());
        }
        while now_ns >= history.bucket_end_ns() {
            history.close_devices(&mut all, &mut ledger)?;
            history.close_sites(&mut all)?;
            history.next_bucket();
        }
        self.clock.next_close_ns.store(history.bucket_end_ns(), Relaxed);
        Ok(())
    }
}

impl History {
    fn close_devices(&mut self, all: &mut AllShards, ledger: &mut Ledger) -> Tracked {
        let mut totals = FxHashMap::<DeviceKey, (Amount, u64)>::default();
        for (device, share) in all.0.iter_mut().flat_map(|shard| shard.counters.gauges.windows()) {
            let live = Amount { count: 0, bytes: device.live_bytes };
            self.devices.entry(device.key()).or_default().absorb(share, live);
            let (total, peak_bytes) = totals.entry(device.key()).or_default();
            (*total, *peak_bytes) = (total.plus(live), device.peak_bytes.max(*peak_bytes));
        }
        for (device, (live, peak_bytes)) in totals {
            let mut window = self.devices.remove(&device).unwrap_or_default();
            // The shards need not have had their most at the same time.
            window.most_bytes = window.most_bytes.min(peak_bytes);
            self.close(Subject::Device(device), &mut window, live, true)?;
            window.restart(Amount::default());
            self.devices.insert(device, window);
        }
        for (&ordinal, (total, window)) in &mut ledger.totals {
            self.close(Subject::Driver(ordinal), window, *total, true)?;
            window.restart(*total);
        }
        Ok(())
    }

    /// A site's first record stands for all of them.
    fn close_sites(&mut self, all: &mut AllShards) -> Tracked {
        let mut totals = BTreeMap::<SiteSlot, (Amount, Window)>::new();
        for counters in all.0.iter_mut().map(|shard| &mut shard.counters) {
            for slot in counters.charted_sites() {
                let (first, share) = (counters.sites[slot].first_slot(), counters.sites[slot].live);
                let (live, total) = totals.entry(first).or_default();
                *live = live.plus(share);
                counters.change_window(slot, |window| total.absorb(window, share));
            }
        }
        let threshold = self.large_bytes(totals.values().map(|(_, total)| total.most_bytes).collect());
        for (slot, (live, total)) in totals {
            let home = all[ShardId::FIRST].common.sites.shard_of(slot);
            let counters = &mut all[home].counters;
            let mut window = Window { most_bytes: total.most_bytes, ..counters.state(slot).window };
            let is_wanted = window.has_held && live.bytes > 0 || window.most_bytes >= threshold;
            let is_wanted = is_wanted && !counters.sites[slot].is_ignored();
            let record = self.close(Subject::Site(slot), &mut window, live, is_wanted)?;
            counters.sites[slot].history = record.into();
            counters
                .change_window(slot, |window| (window.record, window.has_held) = (record, live.bytes > 0));
        }
        Ok(())
    }
}
