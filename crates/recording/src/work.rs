//! The program's work, and how each site moved along it. Growth is judged from these and not by the
//! clock, so a busy machine gives the same figures as an idle one.

use strum::FromRepr;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::Link;
use crate::layout::{Amount, Record, Tag};

/// Enough that no two lanes share a cache line.
pub const WORK_LANE_WORDS: usize = 16;
const TRAIL_SAMPLES: usize = 64;

/// How much the process has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Work {
    /// Creations, launches, copies, waits and marks: the axis of every trail. Releases are left out,
    /// so that a teardown has no length, and queries, whose number depends on timing.
    pub calls: u64,
    pub launches: u64,
    /// Copies and fills.
    pub copies: u64,
    /// And marks, which end a round as they do.
    pub releases: u64,
}

/// What a call adds to the [`Work`]. Each thread's lane has a word for each, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum Effort {
    Launch,
    Copy,
    Release,
    /// A creation or a wait.
    Other,
    Mark,
}

impl Work {
    pub const NONE: Work = Work { calls: 0, launches: 0, copies: 0, releases: 0 };

    #[inline]
    pub fn plus(self, effort: Effort, times: u64) -> Work {
        let add = |total: u64, counts: bool| total.wrapping_add(if counts { times } else { 0 });
        Work {
            calls: add(self.calls, effort != Effort::Release),
            launches: add(self.launches, effort == Effort::Launch),
            copies: add(self.copies, effort == Effort::Copy),
            releases: add(self.releases, matches!(effort, Effort::Release | Effort::Mark)),
        }
    }

    /// What a loop does between one round and the next, and a load does not.
    #[inline]
    pub fn turnover(self) -> u64 {
        self.launches.wrapping_add(self.releases)
    }

    pub fn of_lanes(lanes: impl Iterator<Item = impl Iterator<Item = u64>>) -> Work {
        let counts = lanes.flat_map(|lane| (0..).map_while(Effort::from_repr).zip(lane));
        counts.fold(Work::NONE, |work, (effort, times)| work.plus(effort, times))
    }
}

/// When a site was at work. Times are in [`Work::calls`].
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Activity {
    /// Unlike [`crate::SiteRecord::created`], it includes what a library takes from the driver.
    pub made: u64,
    pub first_call: u64,
    /// At its last creation.
    pub last: Work,
    pub last_ns: u64,
    pub last_release_call: u64,
    /// How long after its last creation the releases since then came, in all.
    pub release_delays: u64,
    /// Runs of creations with no [`Work::turnover`] between them.
    pub rounds: u64,
    /// How many were live after its last creation.
    pub last_count: u32,
    pub trail: Link<TrailRecord>,
}

/// A stretch of a site's creations, as of the last of them.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Sample {
    pub work: Work,
    pub time_ns: u64,
    /// The site's [`Activity::rounds`].
    pub rounds: u64,
    /// The least that was live just before one of them: what the site keeps between bursts.
    pub floor: Amount,
    /// The most that the site has ever held.
    pub most_bytes: u64,
}

impl Sample {
    #[inline]
    fn absorb(&mut self, later: &Sample) {
        let (floor, next) = (self.floor, later.floor);
        let floor = Amount { count: floor.count.min(next.count), bytes: floor.bytes.min(next.bytes) };
        *self = Sample { floor, ..*later };
    }

    #[inline]
    fn is_level_with(&self, other: &Sample) -> bool {
        (self.floor.count, self.most_bytes) == (other.floor.count, other.most_bytes)
    }
}

/// What one site has kept, from the creation before it first held two handles or outgrew itself.
///
/// Only creations add to it, so it ends before any teardown. A level stretch takes one sample,
/// however long. When all are used, each stands for twice as much work.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct TrailRecord {
    used: u64,
    /// Creations share a sample if their calls agree but for so many low bits.
    shift: u64,
    /// How many creations the clock had ticked before, while their thread was in no hooked call.
    pub pauses: u64,
    /// How many creations were more than twice, or less than half, the size of the one before.
    pub jumps: u64,
    pub last_size: u64,
    /// The first is always a single creation.
    samples: [Sample; TRAIL_SAMPLES],
}

impl Record for TrailRecord {
    const TAG: Tag = Tag::Trails;
}

impl TrailRecord {
    pub fn starting_with(first: Sample) -> TrailRecord {
        let mut trail = TrailRecord::new_zeroed();
        trail.start_with(first, 0);
        trail
    }

    /// In place, since it is too large for the stack of a hook.
    pub fn start_with(&mut self, first: Sample, size: u64) {
        (self.samples[0], self.last_size) = (first, size);
        self.used = 1;
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples[..self.used.min(TRAIL_SAMPLES as u64) as usize]
    }

    pub fn samples_mut(&mut self) -> &mut [Sample] {
        &mut self.samples[..self.used as usize]
    }

    #[inline]
    pub fn add(&mut self, sample: &Sample) {
        let last = self.used as usize - 1;
        if last > 0 && self.share_a_sample(&self.samples[last], sample) {
            self.samples[last].absorb(sample);
        } else if last > 1 && self.samples[last - 1].is_level_with(&self.samples[last]) {
            let level = std::mem::replace(&mut self.samples[last], *sample);
            self.samples[last - 1].absorb(&level);
        } else if last + 1 < TRAIL_SAMPLES {
            self.samples[last + 1] = *sample;
            self.used += 1;
        } else {
            self.coarsen_and_add(sample);
        }
    }

    #[inline]
    fn share_a_sample(&self, one: &Sample, other: &Sample) -> bool {
        (one.work.calls ^ other.work.calls).unbounded_shr(self.shift as u32) == 0
    }

    #[cold]
    fn coarsen_and_add(&mut self, sample: &Sample) {
        let samples = self.samples[1..].to_vec();
        (self.used, self.shift) = (1, self.shift + 1);
        samples.iter().chain([sample]).for_each(|sample| self.add(sample));
    }
}
