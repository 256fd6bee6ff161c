//! The program's work, and how each site moved along it. Growth is judged from these and not by the
//! clock, so a busy machine gives the same figures as an idle one.

use strum::FromRepr;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::Link;
use crate::layout::{Amount, Record, Tag};

/// Enough that no two lanes share a cache line.
pub const WORK_LANE_WORDS: usize = 16;
const TRAIL_SAMPLES: usize = 64;
const MILESTONE_BITS: u32 = 4;
const MILESTONES: usize = (1 << MILESTONE_BITS) - 1;
/// A pile has at least so many handles, and is built up over so many rounds.
const MIN_PILE: u64 = 4;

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

/// When a site came round.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Cadence {
    /// The calls at which some evenly spaced rounds began. When all are used, every other one goes.
    milestones: [u64; MILESTONES],
    /// The fewest calls from one round to the next, or 0.
    pub shortest_gap: u64,
}

impl Cadence {
    /// How many rounds lie between two milestones, once there have been so many.
    #[inline]
    fn spacing(rounds: u64) -> u64 {
        (u64::MAX >> (rounds | 1).leading_zeros() >> MILESTONE_BITS) + 1
    }

    /// The site begins the round after those of its activity.
    #[inline]
    pub fn begin_round(&mut self, before: &Activity, call: u64) {
        let (round, gap) = (before.rounds + 1, call.saturating_sub(before.last.calls).max(1));
        self.shortest_gap = match before.rounds {
            0 => 0,
            1 => gap,
            _ => gap.min(self.shortest_gap),
        };
        if round & (Cadence::spacing(round) - 1) == 0 {
            self.set_milestone(round, call);
        }
    }

    #[cold]
    fn set_milestone(&mut self, round: u64, call: u64) {
        let spacing = Cadence::spacing(round);
        if spacing > Cadence::spacing(round - 1) {
            self.milestones =
                std::array::from_fn(|place| self.milestones.get(2 * place + 1).copied().unwrap_or(0));
        }
        self.milestones[(round / spacing) as usize - 1] = call;
    }

    /// Pairs of a call and the round that was on by then, from the site's first creation to its last.
    pub fn course(&self, activity: &Activity) -> Vec<(u64, u64)> {
        let spacing = Cadence::spacing(activity.rounds);
        let passed = self.milestones.into_iter().zip(1..=activity.rounds / spacing);
        let mut course = vec![(activity.first_call, 1)];
        for (call, number) in passed {
            // A running process may have been read while it thinned them out.
            if call > course[course.len() - 1].0 && call < activity.last.calls {
                course.push((call, number * spacing));
            }
        }
        course.push((activity.last.calls, activity.rounds));
        course
    }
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
    /// Between how many of its creations the clock ticked, while their thread was in no hooked call.
    pub pauses: u64,
    /// How many creations were more than twice, or less than half, the size of the one before.
    pub jumps: u64,
    pub last_size: u64,
    /// The first is always a single creation.
    samples: [Sample; TRAIL_SAMPLES],
    /// The round before which the site last gave back several handles at once.
    fell_in_round: u64,
    pub piles: Piles,
}

/// What a site has built up over some rounds and then given back at once, as at the end of an epoch.
/// Samples grow too wide to show those of short epochs.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Piles {
    /// In handles, or 0 if there was none.
    pub largest: u64,
    /// The call by which the last was gone.
    pub last_gone: u64,
    pub count: u64,
}

impl Piles {
    #[inline]
    pub fn and(self, other: Piles) -> Piles {
        Piles {
            largest: self.largest.max(other.largest),
            last_gone: self.last_gone.max(other.last_gone),
            count: self.count.wrapping_add(other.count),
        }
    }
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

    /// The site has given back so many handles between this creation and the one before.
    #[inline]
    pub fn fall(&mut self, handles: u64, sample: &Sample) {
        if handles >= MIN_PILE {
            if sample.rounds > self.fell_in_round + MIN_PILE {
                self.piles =
                    self.piles.and(Piles { largest: handles, last_gone: sample.work.calls, count: 1 });
            }
            self.fell_in_round = sample.rounds;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn milestones_stay_true_and_evenly_spaced() {
        let call = |round: u64| 7 + round * round;
        let (mut cadence, mut activity) = (Cadence::default(), Activity::default());
        for rounds in 1..300 {
            cadence.begin_round(&activity, call(rounds));
            let last = Work { calls: call(rounds), ..Work::NONE };
            activity = Activity { first_call: call(1), last, rounds, ..activity };
            let course = cadence.course(&activity);
            assert!(course.iter().all(|&(at, round)| at == call(round)), "{course:?}");
            assert!(course.windows(2).all(|pair| pair[1].1 - pair[0].1 <= rounds.div_ceil(8)), "{course:?}");
        }
        assert_eq!(cadence.shortest_gap, call(2) - call(1));
    }
}
