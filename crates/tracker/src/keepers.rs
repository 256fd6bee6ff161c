//! The tracker's part in saying what keeps memory alive: when to look, for which handles, and what
//! a garbage collector has freed.

use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, HandleRecord, SiteRecord, SiteSlot};

use crate::seqlock::Seqlock;
use crate::shard::Shard;
use crate::{Caller, Tracker};

/// What a thread's last creation has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchCue {
    NewSite,
    /// The site holds markedly more than ever: so many handles.
    Climb {
        site: SiteSlot,
        count: u64,
    },
    RanOut,
}

/// In which collection of garbage the calling thread is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CollectorRun {
    InRun,
    /// It may also free what the program needed until its end, so it says nothing of the peak.
    AtExit,
}

#[derive(Clone, Copy)]
pub struct LiveHandle {
    pub id: HandleId,
    pub value: u64,
    pub bytes: u64,
    pub site: SiteSlot,
    pub kind: Kind,
}

/// The site is about to hold one more handle. A climb is news at 4, 5, 6, 7, 8, 10, 12, … handles,
/// and each time that its bytes have doubled.
#[inline]
pub(crate) fn notice(caller: &Caller, site: &SiteRecord, bytes: u64) {
    let (count, total) = (site.live.count + 1, site.live.bytes.wrapping_add(bytes));
    if count <= site.most.count && total <= site.most.bytes {
        return;
    }
    let is_round = count > site.most.count && count >= 4 && count.ilog2() - count.trailing_zeros() <= 2;
    let has_doubled = site.activity.made >= 4 && total.leading_zeros() < site.most.bytes.leading_zeros();
    if site.most.count == 0 {
        caller.cue.set(Some(SearchCue::NewSite));
    } else if is_round || has_doubled {
        caller.cue.set(Some(SearchCue::Climb { site: site.first_slot(), count }));
    }
}

impl Caller {
    #[inline]
    pub fn take_cue(&self) -> Option<SearchCue> {
        self.cue.get().inspect(|_| self.cue.set(None))
    }
}

impl Tracker {
    /// `sweep` is asked at each release.
    pub fn watch_collector(&self, collector_run: fn() -> Option<CollectorRun>) {
        let _ = self.common.collector_run.set(collector_run);
    }

    pub fn latest_failure(&self) -> u64 {
        self.common.failures.lock().seen
    }

    /// Those whose release the program owes, but for what an allocator carves up.
    pub fn live_handles(&self) -> Vec<LiveHandle> {
        let shards = self.shards.lock_each(Seqlock::lock);
        let of_shard = |shard: &Shard| {
            let owed = shard.handles.slots().map(|(_, record)| record);
            let owed = owed.filter(|record| record.is_owed_itself());
            Vec::from_iter(owed.filter_map(|record| {
                let site = &shard.counters.sites[record.site];
                let (HandleRecord { id, handle: value, bytes, .. }, kind) = (*record, site.kind()?);
                Some(LiveHandle { id, value, bytes, site: site.first_slot(), kind })
            }))
        };
        shards.iter().flat_map(|shard| of_shard(shard)).collect()
    }
}

impl Shard {
    /// The handle's memory is about to go.
    #[inline]
    pub(crate) fn note_if_collected(&mut self, slot: crate::shard::HandleSlot) {
        if let Some(collector_run) = self.common.collector_run.get().and_then(|collector_run| collector_run())
        {
            self.note_collected(self.handles[slot], collector_run);
        }
    }

    #[cold]
    fn note_collected(&mut self, handle: HandleRecord, collector_run: CollectorRun) {
        let slot = handle.site;
        let peak = self.counters.state(slot).gauge.map(|gauge| self.counters.gauges.peak(gauge));
        let site = &mut self.counters.sites[slot];
        if let Some((number, _)) =
            peak.filter(|&(_, ns)| collector_run == CollectorRun::InRun && handle.created_ns <= ns)
        {
            let earlier = if site.collected_peak == number { site.collected_bytes } else { 0 };
            (site.collected_peak, site.collected_bytes) = (number, earlier.saturating_add(handle.bytes));
        }
        self.common.failures.lock().collected(site.first_slot(), &handle);
    }
}
