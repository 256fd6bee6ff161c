//! What one or more sites kept, along the program's work.

use hipleak_recording::{Amount, Piles, Recording, Sample, SiteRecord, TrailRecord};

use super::shape::Point;

/// Which figure of a trail is judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Count,
    Bytes,
    /// A block that is freed before its larger successor is made leaves no floor.
    Size,
}

#[derive(Default)]
pub struct Trail {
    samples: Vec<Sample>,
    /// What was kept after the last sample, if that is known.
    kept_at_last: Option<Amount>,
    pub pauses: u64,
    pub piles: Piles,
    /// The share of its creations that differed much in size from the one before.
    jumpiness: f64,
}

/// A change in what one of several sites keeps.
struct Step {
    call: u64,
    /// None for releases.
    creation: Option<Sample>,
    rounds: u64,
    count: f64,
    bytes: f64,
}

impl Trail {
    pub fn of<'a>(sites: impl IntoIterator<Item = &'a SiteRecord>, recording: &Recording) -> Trail {
        let mut parts: Vec<_> =
            sites.into_iter().filter_map(|site| Some((site, Trail::of_one(site, recording)?))).collect();
        match parts.len() {
            0 | 1 => parts.pop().map(|(_, trail)| trail).unwrap_or_default(),
            _ => Trail::sum(&parts),
        }
    }

    /// None for a site that only ever replaced one handle by another.
    fn of_one(site: &SiteRecord, recording: &Recording) -> Option<Trail> {
        let activity = &site.activity;
        let keeps_all = site.activity.made == u64::from(activity.last_count) && site.activity.made > 0;
        let kept_at_last = keeps_all.then_some(Amount { count: site.activity.made, bytes: site.most.bytes });
        let Some(record) = recording.trails.follow(activity.trail) else {
            let only =
                Sample { work: activity.last, time_ns: activity.last_ns, rounds: 1, ..Sample::default() };
            return keeps_all.then(|| Trail { samples: vec![only], kept_at_last, ..Trail::default() });
        };
        let samples = match record.samples() {
            // It began within the last round, so its floor has that round's temporaries.
            [whole @ .., last] if !keeps_all && last.rounds > 4 && whole.last()?.rounds == last.rounds => {
                whole
            }
            all => all,
        };
        Some(Trail {
            samples: samples.to_vec(),
            kept_at_last,
            pauses: record.pauses,
            piles: record.piles,
            jumpiness: record.jumps as f64 / site.activity.made.max(1) as f64,
        })
    }

    fn sum(parts: &[(&SiteRecord, Trail)]) -> Trail {
        let mut steps: Vec<Step> = parts.iter().flat_map(|(site, trail)| trail.steps(site)).collect();
        steps.sort_by_key(|step| (step.call, step.creation.is_none()));
        let (mut count, mut bytes, mut rounds, mut most_bytes) = (0.0f64, 0.0f64, 0u64, 0u64);
        let (mut record, mut kept_at_last, mut previous) = (None::<TrailRecord>, None, None);
        for step in steps {
            let floor = Amount { count: count.round() as u64, bytes: bytes.round() as u64 };
            (count, bytes) = (count + step.count, bytes + step.bytes);
            let Some(creation) = step.creation else { continue };
            let is_same_round = Some(creation.work.turnover()) == previous;
            rounds = rounds.saturating_add(if is_same_round { 0 } else { step.rounds });
            previous = Some(creation.work.turnover());
            most_bytes = most_bytes.max(bytes as u64).max(creation.most_bytes);
            let sample = Sample { floor, rounds, most_bytes, ..creation };
            match &mut record {
                Some(record) => record.add(&sample),
                None => record = Some(TrailRecord::starting_with(sample)),
            }
            kept_at_last = Some(Amount { count: count.round() as u64, bytes: bytes.round() as u64 });
        }
        Trail {
            samples: record.map(|record| record.samples().to_vec()).unwrap_or_default(),
            kept_at_last,
            pauses: parts.iter().map(|(_, trail)| trail.pauses).fold(0, u64::saturating_add),
            piles: parts.iter().map(|(_, trail)| trail.piles).fold(Piles::default(), Piles::and),
            jumpiness: parts.iter().map(|(_, trail)| trail.jumpiness).sum::<f64>() / parts.len() as f64,
        }
    }

    fn steps(&self, site: &SiteRecord) -> Vec<Step> {
        let points = self.points(Measure::Count);
        let (mut steps, mut level, mut rounds) = (Vec::new(), (0.0, 0.0), 0);
        let mut step_to = |call: u64, creation: Option<Sample>, to: (f64, f64)| {
            let from = std::mem::replace(&mut level, to);
            let now = creation.map_or(rounds, |sample| sample.rounds);
            let rounds = now.saturating_sub(std::mem::replace(&mut rounds, now));
            steps.push(Step { call, creation, rounds, count: to.0 - from.0, bytes: to.1 - from.1 });
        };
        let kept = points.last().map_or((0.0, 0.0), |point| (point.count, point.bytes));
        for (place, sample) in self.samples.iter().enumerate() {
            let to = points.get(place).map_or(kept, |point| (point.count, point.bytes));
            step_to(sample.work.calls, Some(*sample), to);
        }
        let activity = &site.activity;
        let left = (kept.0.min(site.live.count as f64), kept.1.min(site.live.bytes as f64));
        let held = share_held_to_the_last_release(site);
        let between = |kept: f64, left: f64| left + held * (kept - left);
        step_to(activity.last.calls, None, (between(kept.0, left.0), between(kept.1, left.1)));
        step_to(activity.last_release_call.max(activity.last.calls), None, left);
        steps
    }

    /// The part that lies after one call, and up to another.
    pub fn between(&self, after: u64, until: u64) -> Trail {
        let is_inside = |sample: &Sample| sample.work.calls > after && sample.work.calls <= until;
        Trail {
            samples: self.samples.iter().copied().filter(is_inside).collect(),
            kept_at_last: self.kept_at_last.filter(|_| self.samples.last().is_some_and(is_inside)),
            ..*self
        }
    }

    /// As a model's tensors are, and a loop's results seldom.
    pub fn is_jumpy(&self) -> bool {
        self.jumpiness > 0.1
    }

    pub fn last_call(&self) -> f64 {
        self.samples.last().map_or(0.0, |sample| sample.work.calls as f64)
    }

    /// What was kept after each sample is the floor of the next.
    pub fn points(&self, measure: Measure) -> Vec<Point> {
        let floors = self.samples.iter().skip(1).map(|next| next.floor).chain(self.kept_at_last);
        let point = |(&at, kept): (&Sample, Amount)| {
            let bytes = if measure == Measure::Size { at.most_bytes } else { kept.bytes } as f64;
            let count = kept.count as f64;
            Point { at, count, bytes, level: if measure == Measure::Count { count } else { bytes } }
        };
        self.samples.iter().zip(floors).map(point).collect()
    }
}

/// Whether the site gave back most of so many handles bit by bit, between the program's calls.
pub fn is_worked_off(site: &SiteRecord, count: f64) -> bool {
    released_at_last(site) >= count / 2.0 && share_held_to_the_last_release(site) <= 0.5
}

fn released_at_last(site: &SiteRecord) -> f64 {
    u64::from(site.activity.last_count).saturating_sub(site.live.count) as f64
}

/// Of what a site released after its last creation. What is released bit by bit goes on average
/// halfway to the last release, so only a later average shows that any was held.
fn share_held_to_the_last_release(site: &SiteRecord) -> f64 {
    let activity = &site.activity;
    let released = released_at_last(site);
    let longest = activity.last_release_call.saturating_sub(activity.last.calls) as f64;
    if released * longest == 0.0 {
        return 1.0;
    }
    (2.0 * activity.release_delays as f64 / (released * longest) - 1.0).clamp(0.0, 1.0)
}
