//! The ledger's own lock, and the ways in: from the driver's hooks, and from a shard.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hipleak_recording::journal::Journal;
use hipleak_recording::kind::Kind;
use hipleak_recording::{Note, Tracked};

use super::{DriverEvent, Ledger, LibraryChange, LibrarySite};
use crate::seqlock::Seqlock;
use crate::shards::ShardId;
use crate::sites::SiteKey;
use crate::{Caller, Creation, Device, Tracker};

const UNWATCHED: &str = "The GPU driver could not be watched, so there is no account of its VRAM and no check \
    for retained memory. This happens under WSL, and where HSA is loaded with RTLD_DEEPBIND.";

pub struct SharedLedger {
    journal: &'static Journal,
    pub state: Seqlock<Ledger>,
    has_gpu: AtomicBool,
    has_said_unwatched: AtomicBool,
}

impl SharedLedger {
    pub fn new(journal: &'static Journal) -> SharedLedger {
        let state = Seqlock::new(Ledger::new(journal), journal.changes());
        SharedLedger { journal, state, has_gpu: false.into(), has_said_unwatched: false.into() }
    }

    /// Whether it must hear of the handle's creation and end.
    #[inline]
    pub fn cares_for(&self, caller: &Caller, Creation { handle, rules, .. }: &Creation) -> Tracked<bool> {
        let has_memory = handle.kind.occupies_device();
        if !rules.in_ledger {
            return Ok(false);
        }
        if self.has_gpu.load(Relaxed) {
            return Ok(has_memory || rules.keeps_vram || caller.has_open_call());
        }
        if has_memory && !self.has_said_unwatched.load(Relaxed) {
            self.say_unwatched()?;
        }
        Ok(false)
    }

    #[cold]
    fn say_unwatched(&self) -> Tracked {
        if self.has_said_unwatched.swap(true, Relaxed) {
            return Ok(());
        }
        self.journal.note(&Note::Remark { text: UNWATCHED.to_owned() })
    }

    #[inline(never)]
    pub fn change<T>(&self, caller: &Caller, work: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.state.change();
        ledger.thread = caller.key();
        let result = work(&mut ledger);
        caller.has_open_call.set(ledger.open_calls.contains_key(&caller.key()));
        if !self.has_gpu.load(Relaxed) && !ledger.gpus.states.is_empty() {
            self.has_gpu.store(true, Relaxed);
        }
        result
    }
}

impl Tracker {
    #[inline]
    pub fn driver_event(&self, caller: &Caller, event: DriverEvent, now_ns: u64) -> Tracked {
        self.advance(now_ns)?;
        if caller.refusal.get().is_some() || matches!(event, DriverEvent::BlockRefused { .. }) {
            self.follow_refusals(caller, &event, now_ns)?;
        }
        let changes = self.common.ledger.change(caller, |ledger| {
            ledger.apply(event, now_ns).map(|()| std::mem::take(&mut ledger.library_changes))
        })?;
        changes.into_iter().try_for_each(|change| self.count_for_library(caller, change, now_ns))
    }

    fn count_for_library(&self, caller: &Caller, change: LibraryChange, now_ns: u64) -> Tracked {
        let counters = &mut self.shards[ShardId::FIRST].change().counters;
        let mut site = |LibrarySite { place, ordinal }| {
            let device = Device { ordinal, ..Device::default() };
            counters.site(SiteKey { place, device, kind: Kind::Runtime, ..SiteKey::default() })
        };
        match change {
            LibraryChange::Took(library, bytes) => {
                self.common.work.count_creation(&caller.worker, now_ns);
                site(library).and_then(|site| counters.rise(caller, site, bytes, now_ns))
            }
            LibraryChange::Returned(library, bytes) => {
                self.common.work.count_release(&caller.worker, now_ns);
                site(library).map(|site| counters.fall(caller, site, bytes))
            }
        }
    }
}
