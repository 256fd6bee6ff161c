//! Keeps the live table: what the program owns, what holds what, and what it misused.
//!
//! The index answers lookups from any thread. The tables are in shards, and the usual creation or
//! release locks one of them and writes nothing that other threads use. Locks are taken in this
//! order, and never around a runtime's call: shards, the ledger, then any one of the rest.

#![forbid(unsafe_code)]

mod acquire;
mod blocks;
mod caller;
mod causes;
mod counters;
mod events;
mod failures;
mod history;
mod ids;
mod index;
mod interior;
mod keepers;
mod ledger;
mod misuses;
mod outlived_marks;
mod pace;
mod peak;
mod pools;
mod release;
mod requests;
mod segments;
mod seqlock;
mod shard;
mod shards;
mod sharing;
mod sites;
#[cfg(test)]
mod tests;
mod trace;
mod trails;
mod window;
mod work;

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use hipleak_recording::journal::Journal;
use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, Place, Tracked, Vendor};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use blocks::Block;
pub use caller::Caller;
pub use events::{Creation, Device, Handle, Hold, InPool, Issuer, KindRules, Provenance, Release, Repeat};
pub use keepers::{CollectorRun, LiveHandle, SearchCue};
pub use ledger::{DriverEvent, Requester, ScratchEvent};
pub use release::{Claimed, PendingRelease, UnseenCreation};

use self::failures::Failures;
use self::history::BucketClock;
use self::ids::Ids;
use self::index::{Entry, Index, Live};
use self::ledger::SharedLedger;
use self::misuses::Misuses;
use self::outlived_marks::FreedBlocks;
use self::pools::Pools;
use self::segments::Segments;
use self::seqlock::Seqlock;
use self::shard::Shard;
use self::shards::Shards;
use self::sharing::SharedHandles;
use self::sites::SiteDirectory;
use self::work::WorkClock;

pub struct Tracker {
    common: &'static Common,
    shards: Shards,
    clock: BucketClock,
}

/// What the shards share.
struct Common {
    journal: &'static Journal,
    index: Index,
    ids: Ids,
    sites: SiteDirectory,
    device_sizes: Mutex<FxHashMap<Device, u64>>,
    pools: Mutex<Pools>,
    segments: Segments,
    misuses: Mutex<Misuses>,
    shares: Mutex<SharedHandles>,
    failures: Mutex<Failures>,
    freed_blocks: Mutex<FreedBlocks>,
    collector_run: OnceLock<fn() -> Option<CollectorRun>>,
    ledger: SharedLedger,
    work: WorkClock,
    trails_wanted: AtomicUsize,
}

/// A live handle.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub id: HandleId,
    pub bytes: u64,
    pub device: Device,
}

impl Tracker {
    pub fn new(journal: &'static Journal) -> Tracked<Tracker> {
        let common = Box::leak(Box::new(Common {
            journal,
            index: Index::new(),
            ids: Ids::new(journal.last_id()),
            sites: SiteDirectory::new(),
            device_sizes: Mutex::default(),
            pools: Mutex::new(Pools::new(journal)),
            segments: Segments::default(),
            misuses: Mutex::new(Misuses::new(journal)),
            shares: Mutex::new(SharedHandles::new(journal)),
            failures: Mutex::new(Failures::new(journal)),
            freed_blocks: Mutex::default(),
            collector_run: OnceLock::new(),
            ledger: SharedLedger::new(journal),
            work: WorkClock::new(journal)?,
            trails_wanted: 0.into(),
        }));
        Ok(Tracker { common, shards: Shards::new(common)?, clock: BucketClock::new(journal) })
    }

    /// The shard that has the handle's record.
    #[inline]
    fn shard_of(&self, live: Live) -> &Seqlock<Shard> {
        &self.shards[self.common.shard_of(live)]
    }

    /// Runs `work` while no thread changes the tables.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _shards = self.shards.lock_each(Seqlock::lock);
        let _ledger = self.common.ledger.state.lock();
        work()
    }

    /// A creation that failed for lack of memory.
    pub fn ran_out(&self, caller: &Caller, creation: &Creation) -> Tracked {
        caller.cue.set(Some(SearchCue::RanOut));
        self.advance(creation.now_ns)?;
        self.settle_refusal(caller);
        self.add_failure(creation)
    }

    fn add_failure(&self, creation: &Creation) -> Tracked {
        let all = self.shards.change_all();
        let is_watched = creation.device.vendor == Vendor::Amd
            && !matches!(creation.handle.kind, Kind::Pinned | Kind::Registered);
        let driver = is_watched.then(|| self.common.ledger.state.lock().moment(creation.device.ordinal));
        self.common.failures.lock().add(
            creation,
            self.calls(),
            driver.unwrap_or_default(),
            all.0.iter().flat_map(|shard| shard.counters.sites.slots()).map(|(_, site)| site),
        )
    }

    /// The runtime has lent out a handle of its own, at an address that may have been the program's.
    pub fn borrow(&self, handle: Handle) {
        self.common.index.lend(handle);
    }

    /// That of the live handle with this value, which may differ from what the program takes it for.
    pub fn live_kind(&self, handle: Handle) -> Option<Kind> {
        self.common.index.live(handle).map(|live| live.kind)
    }

    pub fn describe(&self, handle: Handle) -> Option<Description> {
        loop {
            let live = self.common.index.live(handle)?;
            let shard = self.shard_of(live).lock();
            // It may have ended, and its slot have been reused, while we waited.
            if self.common.index.live(handle) == Some(live) {
                let (record, device) = (&shard.handles[live.slot], shard.counters.key(live.site).device);
                return Some(Description { id: record.id, bytes: record.bytes, device });
            }
        }
    }

    /// Ends the issuer's handles on the device that `ends` names. The program still owed them.
    pub fn reset(
        &self,
        caller: &Caller,
        issuer: Issuer,
        device: Device,
        place: Place,
        now_ns: u64,
        ends: impl Fn(Handle, InPool) -> bool,
    ) -> Tracked {
        self.advance(now_ns)?;
        for shard in &mut self.shards.change_all().0 {
            shard.reset(caller, device, place, |handle, in_pool| {
                handle.issuer == issuer && ends(handle, in_pool)
            });
        }
        Ok(())
    }

    pub fn set_device_size(&self, device: Device, bytes: u64) {
        let mut all = self.shards.change_all();
        self.common.device_sizes.lock().insert(device, bytes);
        all.0.iter_mut().for_each(|shard| shard.counters.gauges.set_size(device, bytes));
    }

    /// The runtime has named a device's pool, which is its default one unless the program made it.
    pub fn name_pool(&self, pool: Handle, device: Device) {
        if !matches!(self.common.index.get(pool), Some(Entry::Live(_))) {
            self.common.pools.lock().name_default(pool, device);
            self.borrow(pool);
        }
    }

    pub fn select_pool(&self, pool: Handle, device: Device) {
        self.common.pools.lock().select(pool, device);
    }

    pub fn reset_high_water(&self, pool: Handle) {
        let all = self.shards.change_all();
        let made = self.common.index.live(pool);
        let made = made.and_then(|live| all[self.common.shard_of(live)].handles[live.slot].pool.get());
        let mut pools = self.common.pools.lock();
        if let Some(slot) = made.or_else(|| pools.used_default(pool)) {
            pools.reset_high_water(slot);
        }
    }
}

impl Common {
    #[inline]
    fn shard_of(&self, live: Live) -> shards::ShardId {
        self.sites.shard_of(live.site)
    }
}
