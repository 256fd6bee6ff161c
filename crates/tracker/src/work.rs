//! Counts the program's work. Each thread adds to a lane of its own, and seldom reads the others.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use hipleak_recording::journal::Journal;
use hipleak_recording::layout::Tag;
use hipleak_recording::{Effort, Pace, Tracked, WORK_LANE_WORDS, Work};

use crate::pace::PaceLog;

/// The first threads get a lane each, and need no atomic addition. Later ones share as many again.
const OWN_LANES: usize = 32;
const LANES: usize = 2 * OWN_LANES;
/// A thread looks at the other lanes after so many creations and releases, and after each tick.
const MAX_UNREAD: u32 = 256;
const MIN_PAUSE_NS: u64 = 500_000;

pub struct WorkClock {
    lanes: &'static [[AtomicU64; WORK_LANE_WORDS]],
    threads: AtomicUsize,
    pub pace: OnceLock<PaceLog>,
}

/// One thread's side of the clock.
#[derive(Default)]
pub struct WorkLane {
    lane: Cell<Option<u8>>,
    /// The process's work when it last looked, and its own since.
    seen: Cell<Work>,
    looked_ns: Cell<u64>,
    looks: Cell<u32>,
    unread: Cell<u32>,
    /// The time of its last creation, if it has launched and released nothing since.
    made_ns: Cell<Option<u64>>,
    /// When its last pause between two creations ended.
    resumed_ns: Cell<u64>,
    /// See [`crate::Caller::as_of`].
    as_of: Cell<Option<Work>>,
}

impl WorkLane {
    pub const fn new() -> WorkLane {
        WorkLane {
            lane: Cell::new(None),
            seen: Cell::new(Work::NONE),
            looked_ns: Cell::new(0),
            looks: Cell::new(0),
            unread: Cell::new(0),
            made_ns: Cell::new(None),
            resumed_ns: Cell::new(0),
            as_of: Cell::new(None),
        }
    }

    #[inline]
    pub fn work(&self) -> Work {
        self.seen.get()
    }

    #[inline]
    pub fn as_of(&self) -> Option<Work> {
        self.as_of.get()
    }

    #[inline]
    pub fn has_paused_since(&self, time_ns: u64) -> bool {
        self.resumed_ns.get() > time_ns
    }
}

impl WorkClock {
    pub fn new(journal: &'static Journal) -> Tracked<WorkClock> {
        let lanes = journal.words(Tag::Work, LANES * WORK_LANE_WORDS)?.as_chunks().0;
        Ok(WorkClock { lanes, threads: 0.into(), pace: OnceLock::new() })
    }

    #[inline]
    fn count(&self, worker: &WorkLane, effort: Effort) {
        let lane = worker.lane.get().unwrap_or_else(|| self.join(worker));
        let count = &self.lanes[usize::from(lane)][effort as usize];
        let before = count.load(Relaxed);
        if usize::from(lane) < OWN_LANES {
            count.store(before + 1, Relaxed);
        } else {
            count.fetch_add(1, Relaxed);
        }
        if effort != Effort::Release && (before + 1).is_multiple_of(Pace::STRIDE) {
            self.stride();
        }
        worker.seen.set(worker.seen.get().plus(effort, 1));
        if effort != Effort::Other {
            worker.made_ns.set(None);
        }
    }

    #[cold]
    fn stride(&self) {
        self.pace.get().into_iter().for_each(PaceLog::stride);
    }

    #[cold]
    fn join(&self, worker: &WorkLane) -> u8 {
        let earlier = self.threads.fetch_add(1, Relaxed);
        let lane = earlier.min(OWN_LANES + earlier % OWN_LANES) as u8;
        worker.lane.set(Some(lane));
        lane
    }

    #[inline]
    pub fn count_creation(&self, worker: &WorkLane, now_ns: u64) {
        self.count(worker, Effort::Other);
        self.keep_up(worker, now_ns);
        worker.made_ns.set(Some(now_ns));
    }

    #[inline]
    pub fn count_release(&self, worker: &WorkLane, now_ns: u64) {
        self.count(worker, Effort::Release);
        self.keep_up(worker, now_ns);
    }

    #[inline]
    fn keep_up(&self, worker: &WorkLane, now_ns: u64) {
        match worker.unread.get().checked_sub(1) {
            Some(unread) if now_ns == worker.looked_ns.get() => worker.unread.set(unread),
            _ => self.look(worker, now_ns),
        }
    }

    /// A young thread looks often, since all its work may lie within one tick.
    #[cold]
    fn look(&self, worker: &WorkLane, now_ns: u64) {
        worker.seen.set(self.total());
        worker.looked_ns.set(now_ns);
        worker.looks.set(worker.looks.get().saturating_add(1));
        worker.unread.set((worker.looks.get() / 32).min(MAX_UNREAD));
    }

    pub fn total(&self) -> Work {
        let lanes = self.lanes.iter().take(self.threads.load(Relaxed));
        Work::of_lanes(lanes.map(|lane| lane.iter().map(|word| word.load(Relaxed))))
    }
}

impl crate::Tracker {
    /// A call that is work, though it makes and releases nothing.
    #[inline]
    pub fn count(&self, caller: &crate::Caller, effort: Effort) {
        self.common.work.count(&caller.worker, effort);
    }

    pub fn work(&self) -> Work {
        self.common.work.total()
    }

    /// How many calls of work the process has made.
    pub fn calls(&self) -> u64 {
        self.common.work.total().calls
    }
}

impl crate::Caller {
    /// Counts what `create` makes as made when a call of the program's began. All that one such call
    /// makes is then one round, though it goes through a model's layers like a loop through its steps.
    #[inline]
    pub fn as_of<T>(&self, call: Option<Work>, create: impl FnOnce() -> T) -> T {
        self.worker.as_of.set(call);
        let result = create();
        self.worker.as_of.set(None);
        result
    }

    /// The thread enters a call that creates, which ends whatever it did since its last.
    #[inline]
    pub fn begins_creation(&self, now_ns: impl FnOnce() -> u64) {
        let made_ns = self.worker.made_ns.get();
        if let Some(made_ns) = made_ns
            && let now_ns = now_ns()
            && now_ns >= made_ns + MIN_PAUSE_NS
        {
            self.worker.resumed_ns.set(now_ns);
        }
    }
}
