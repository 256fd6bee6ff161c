//! Closes the history's buckets as time passes, with the shards' shares of each subject added up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_recording::journal::Journal;
use hipleak_recording::{Amount, DeviceKey, Subject, Tracked};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::History;
use crate::Tracker;
use crate::ledger::Ledger;
use crate::shards::AllShards;
use crate::sites::SiteSlot;
use crate::window::Window;

pub struct Clock {
    /// When the open bucket ends, or 0 before the first handle.
    next_close_ns: AtomicU64,
    pub history: Mutex<History>,
}

impl Clock {
    pub fn new(journal: &'static Journal) -> Clock {
        Clock { next_close_ns: 0.into(), history: Mutex::new(History::new(journal)) }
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
        let mut others = FxHashMap::<SiteSlot, (Amount, Window)>::default();
        let mut sizes = Vec::new();
        for (_, site, state) in all.0.iter_mut().flat_map(|shard| shard.counters.sites_mut()) {
            match site.first.get() {
                Some(first) => {
                    let (live, window) = others.entry(first).or_default();
                    window.absorb(&mut state.window, site.live);
                    *live = live.plus(site.live);
                }
                None => sizes.push(state.window.most_bytes),
            }
        }
        let threshold = self.large_bytes(sizes);
        let sites = all.0.iter_mut().flat_map(|shard| shard.counters.sites_mut());
        for (slot, site, state) in sites.filter(|(_, site, _)| site.first.slot().is_none()) {
            let (window, mut live) = (&mut state.window, site.live);
            if let Some((more, rest)) = others.get_mut(&slot) {
                window.absorb(rest, *more);
                live = live.plus(*more);
            }
            let is_wanted = window.has_held && live.bytes > 0 || window.most_bytes >= threshold;
            let subject = Subject::Site(slot.number());
            site.history = self.close(subject, window, live, is_wanted && !site.is_ignored())?.into();
            window.restart(site.live);
            window.has_held = live.bytes > 0;
        }
        Ok(())
    }
}
