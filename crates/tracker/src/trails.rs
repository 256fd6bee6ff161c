//! Follows each site of a shard along the program's work, for the rule for growth.

use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{
    Activity, Amount, HandleRecord, Note, Sample, SiteRecord, Slot, Tracked, TrailRecord, Work,
};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::work::WorkLane;

/// In all shards together.
const MAX_TRAILS: usize = 16 << 10;

pub struct Trails {
    journal: &'static Journal,
    records: Table<TrailRecord>,
    wanted: &'static AtomicUsize,
}

impl Trails {
    pub fn new(journal: &'static Journal, wanted: &'static AtomicUsize) -> Trails {
        Trails { journal, records: Table::new(journal), wanted }
    }

    /// The site is about to hold one more handle.
    #[inline]
    pub fn made(&mut self, site: &mut SiteRecord, bytes: u64, worker: &WorkLane, now_ns: u64) -> Tracked {
        let (floor, before) = (site.live, &site.activity);
        let most_bytes = site.most.bytes.max(floor.bytes.wrapping_add(bytes));
        // Another thread may know of more work than this one.
        let work = worker.as_of().unwrap_or(worker.work());
        let work = if work.calls > before.last.calls { work } else { before.last };
        let is_same_round = work.turnover() == before.last.turnover()
            && (floor.count == u64::from(before.last_count) || worker.as_of().is_some());
        let rounds = before.rounds + u64::from(!is_same_round || before.made == 0);
        if rounds > before.rounds {
            site.cadence.begin_round(before, work.calls);
        }
        if before.made == 0 {
            site.activity.first_call = work.calls;
        } else if before.trail.get().is_none() && (floor.count > 0 || most_bytes > site.most.bytes) {
            site.activity.trail = self.begin(site, bytes)?.into();
        }
        if let Some(slot) = site.activity.trail.get() {
            let trail = &mut self.records[slot];
            let sample = Sample { work, time_ns: now_ns, rounds, floor, most_bytes };
            trail.add(&sample);
            trail.fall(u64::from(site.activity.last_count).saturating_sub(floor.count), &sample);
            trail.pauses += u64::from(worker.has_paused_since(site.activity.last_ns));
            trail.jumps += u64::from(bytes / 2 > trail.last_size || trail.last_size / 2 > bytes);
            trail.last_size = bytes;
        }
        let last_count = (floor.count + 1) as u32;
        let made = site.activity.made + 1;
        site.activity = Activity {
            made,
            last: work,
            last_ns: now_ns,
            release_delays: 0,
            rounds,
            last_count,
            ..site.activity
        };
        Ok(())
    }

    #[cold]
    fn begin(&mut self, site: &SiteRecord, bytes: u64) -> Tracked<Option<Slot<TrailRecord>>> {
        if self.wanted.load(Relaxed) > MAX_TRAILS {
            return Ok(None);
        }
        if self.wanted.fetch_add(1, Relaxed) == MAX_TRAILS {
            let text = format!(
                "More than {MAX_TRAILS} sites keep handles, and the later ones are not judged for growth"
            );
            return self.journal.note(&Note::Remark { text }).map(|()| None);
        }
        let Activity { last: work, last_ns: time_ns, rounds, .. } = site.activity;
        let first = Sample { work, time_ns, rounds, floor: Amount::default(), most_bytes: site.most.bytes };
        self.records.insert_in_place(|trail| trail.start_with(first, bytes)).map(Some)
    }

    /// Leaves the site as if it had never made anything.
    pub fn clear(&mut self, site: &mut SiteRecord) {
        if let Some(slot) = std::mem::take(&mut site.activity).trail.get() {
            self.records.remove(slot);
            self.wanted.fetch_sub(1, Relaxed);
        }
        site.most = Amount::default();
    }

    /// Takes an ignored handle out of its site's past: out of every sample that began after it was made.
    pub fn forget(&mut self, site: &mut SiteRecord, handle: &HandleRecord) {
        site.activity.last_count = site.activity.last_count.saturating_sub(1);
        let Some(slot) = site.activity.trail.get() else { return };
        let samples = self.records[slot].samples_mut();
        let made_in = samples.iter().take_while(|sample| sample.time_ns < handle.created_ns).count();
        for Sample { floor, .. } in samples.iter_mut().skip(made_in + 1) {
            (floor.count, floor.bytes) =
                (floor.count.saturating_sub(1), floor.bytes.saturating_sub(handle.bytes));
        }
    }
}

#[inline]
pub fn released(activity: &mut Activity, Work { calls, .. }: Work) {
    activity.last_release_call = activity.last_release_call.max(calls);
    activity.release_delays += calls.saturating_sub(activity.last.calls);
}
