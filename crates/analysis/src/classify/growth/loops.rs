//! What the rest of the program did during a climb and after it: which loop ran, for how many
//! steps, and whether it went on.

use std::collections::BTreeMap;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Recording, SiteRecord, Work};

use super::shape::{Climb, interpolate};

/// The busiest sites tell the story, and each climb is compared with all of these.
const MAX_SITES: usize = 2048;
/// A loop that keeps a handle for every so many calls does little else.
const CALLS_PER_LOADED_HANDLE: f64 = 16.0;
const MIN_STEPS: f64 = 3.0;
/// A load stages and converts each tensor in a few temporaries, which a pool may round up.
const MAX_CHURN_IN_A_LOAD: f64 = 6.0;
/// A site whose rounds are on average so much longer than its shortest works in bursts.
const BURSTY: f64 = 3.0;

/// One site's work.
pub struct Span {
    first: f64,
    last: f64,
    work_at_last: Work,
    pub rounds: f64,
    /// Some calls, each with the round that was on.
    course: Vec<(f64, f64)>,
    shortest_gap: f64,
    kept: f64,
    /// The call at which the last of that went.
    held_until: f64,
    /// What it made and released again before its last creation.
    churned: f64,
    pub size: f64,
    is_block: bool,
}

impl Span {
    pub fn of(site: &SiteRecord) -> Span {
        let (activity, kept) = (&site.activity, f64::from(site.activity.last_count));
        let course = site.cadence.course(activity).into_iter();
        Span {
            first: activity.first_call as f64,
            last: activity.last.calls as f64,
            work_at_last: activity.last,
            rounds: activity.rounds as f64,
            course: course.map(|(call, round)| (call as f64, round as f64)).collect(),
            shortest_gap: site.cadence.shortest_gap as f64,
            kept,
            held_until: if site.live.count > 0 { f64::MAX } else { activity.last_release_call as f64 },
            churned: site.activity.made as f64 - kept,
            size: site.most.bytes as f64 / site.most.count.max(1) as f64,
            is_block: site.is_block(),
        }
    }

    pub fn rounds_between(&self, from: f64, to: f64) -> f64 {
        let round_at = |call| interpolate(self.course.iter().copied(), call);
        (round_at(to) - round_at(from)).max(0.0)
    }

    fn rounds_in(&self, climb: &Climb) -> f64 {
        self.rounds_between(climb.first().call(), climb.last().call())
    }

    /// Of its creations. Those of a single round are taken as evenly spread.
    fn share_in(&self, climb: &Climb) -> f64 {
        let overlap = self.last.min(climb.last().call()) - self.first.max(climb.first().call());
        match self.rounds {
            _ if overlap < 0.0 => 0.0,
            2.0.. => self.rounds_in(climb) / (self.rounds - 1.0),
            _ => (overlap + 1.0) / (self.last - self.first + 1.0),
        }
    }

    pub fn churns(&self) -> bool {
        self.churned >= MIN_STEPS && self.churned >= self.kept / 2.0
    }

    /// Whether the other's rounds are an inner loop of this one's.
    pub fn encloses(&self, other: &Span) -> bool {
        let margin = 0.3 * (other.last - other.first);
        (MIN_STEPS..=0.6 * other.rounds).contains(&self.rounds)
            && self.churns_through(other.first + margin, other.last - margin)
    }

    fn churns_through(&self, from: f64, to: f64) -> bool {
        self.churns() && self.first <= from && self.last >= to
    }

    fn accompanies(&self, climb: &Climb) -> bool {
        let margin = 0.3 * climb.span();
        self.churns_through(climb.first().call() + margin, climb.last().call() - margin)
    }
}

pub struct Loops {
    sites: Vec<Span>,
    /// For each series of marks, their calls and their numbers in it.
    marks: Vec<Vec<(f64, f64)>>,
}

impl Loops {
    pub fn of(recording: &Recording) -> Loops {
        let mut sites: Vec<&SiteRecord> = recording
            .sites
            .slots()
            .flat_map(|(slot, _)| recording.site_in_each_shard(slot))
            .filter(|site| site.activity.made > 0)
            .collect();
        sites.sort_by_key(|site| std::cmp::Reverse(site.activity.made));
        let mut marks = BTreeMap::<u64, Vec<(f64, f64)>>::new();
        for mark in recording.marks.records().filter(|mark| !mark.ends_warm_up()) {
            marks.entry(mark.series).or_default().push((mark.call as f64, mark.number_in_series as f64));
        }
        marks.values_mut().for_each(|series| series.sort_by(|one, other| one.1.total_cmp(&other.1)));
        Loops {
            sites: sites.into_iter().take(MAX_SITES).map(Span::of).collect(),
            marks: marks.into_values().collect(),
        }
    }

    /// The sites that made and freed all through the climb.
    fn companions(&self, climb: &Climb) -> impl Iterator<Item = &Span> {
        self.sites.iter().filter(|site| site.accompanies(climb))
    }

    /// By the program's most frequent marks: how many steps the climb took, and when the last began.
    pub fn marked_steps(&self, climb: &Climb) -> Option<(f64, f64)> {
        let (from, to) = (climb.first().call(), climb.last().call());
        let steps = self.marks.iter().filter_map(|series| {
            // Frequent marks are thinned out, so the series may reach further than its last.
            let (&(first, first_number), &(last, last_number)) = series.first().zip(series.last())?;
            let pace = (last_number - first_number) / (last - first).max(1.0);
            let reach = (last - first) / series.len() as f64 * 1.5;
            let before = [(first - reach, first_number - reach * pace)];
            let beyond = [(last + reach, last_number + reach * pace)];
            let number = |call| interpolate(before.iter().chain(series).chain(&beyond).copied(), call);
            Some((number(to) - number(from), last))
        });
        steps.filter(|&(steps, _)| steps >= MIN_STEPS).max_by(|one, other| one.0.total_cmp(&other.0))
    }

    /// How often the outer loop came round during the climb. Inner loops have the upper ranks, and an
    /// evaluation after each epoch, which has few rounds too, has them in bursts.
    pub fn outer_rounds(&self, climb: &Climb) -> Option<f64> {
        let steady = self.companions(climb).filter_map(|site| {
            let rounds = site.rounds_in(climb);
            (site.shortest_gap == 0.0 || climb.span() <= BURSTY * site.shortest_gap * rounds)
                .then_some(rounds)
        });
        ranked(steady.collect(), 0.25)
    }

    pub fn has_companion_with(&self, rounds: f64, climb: &Climb) -> bool {
        self.companions(climb).any(|site| (site.rounds_in(climb) - rounds).abs() <= 0.03 * rounds)
    }

    /// How often the loop around the climb came round meanwhile, if it takes most of the run's calls. Otherwise 0.
    pub fn rounds_of_main_loop(&self, climb: &Climb, calls: f64) -> f64 {
        let of_site =
            |site: &Span| if site.last - site.first >= calls / 2.0 { site.rounds_in(climb) } else { 0.0 };
        ranked(self.companions(climb).map(of_site).collect(), 0.5).unwrap_or(0.0)
    }

    /// The share of its companions' rounds that falls to those still at work after a call.
    pub fn share_going_on(&self, climb: &Climb, call: f64) -> Option<f64> {
        let rounds = |site: &Span| site.rounds_in(climb);
        let all: f64 = self.companions(climb).map(rounds).sum();
        (all > 0.0)
            .then(|| self.companions(climb).filter(|site| site.last > call).map(rounds).sum::<f64>() / all)
    }

    /// As of the last creation in the climb's last step.
    pub fn last_creation(&self, climb: &Climb) -> Work {
        let steps_end = climb.last().call() + climb.slack();
        let in_the_loop =
            self.sites.iter().filter(|site| site.first < climb.last().call() && site.last <= steps_end);
        let creations = in_the_loop.map(|site| site.work_at_last).chain([climb.last().at.work]);
        creations.max_by_key(|work| work.calls).unwrap_or_default()
    }

    pub fn last_temporary(&self) -> Work {
        self.sites
            .iter()
            .filter(|site| site.churns())
            .map(|site| site.work_at_last)
            .max_by_key(|work| work.calls)
            .unwrap_or_default()
    }

    pub fn has_temporaries_of(&self, size: f64, climb: &Climb) -> bool {
        // A pool may have given them larger blocks than they asked for.
        self.companions(climb).any(|site| (size..=1.25 * size).contains(&site.size))
    }

    pub fn makes_after(&self, call: f64) -> bool {
        self.sites.iter().any(|site| site.last > call)
    }

    pub fn churns_after(&self, call: f64) -> bool {
        self.sites.iter().any(|site| site.churns() && site.last > call)
    }

    /// The sites that are new since a call.
    pub fn sites_after(&self, call: f64) -> impl Iterator<Item = &Span> {
        self.sites.iter().filter(move |site| site.first > call)
    }

    /// How many blocks each site kept that had done its work before the climb. A framework's model lies
    /// in its pool, and its libraries' workspaces do not.
    pub fn loads_before(&self, climb: &Climb, kind: Kind) -> impl Iterator<Item = f64> {
        let is_load = |site: &&Span| {
            site.size > 0.0 && site.last < climb.first().call() && site.held_until > climb.first().call()
        };
        let is_alike = move |site: &&Span| site.is_block || kind != Kind::Block;
        self.sites.iter().filter(is_load).filter(is_alike).map(|site| site.kept)
    }

    pub fn loaded_before(&self, climb: &Climb, kind: Kind) -> f64 {
        self.loads_before(climb, kind).sum()
    }

    pub fn keeps_two_sizes(&self, climb: &Climb) -> bool {
        let keepers =
            self.sites.iter().filter(|site| site.size > 0.0 && site.kept * site.share_in(climb) >= MIN_STEPS);
        let mut sizes = keepers.map(|site| site.size);
        sizes.next().is_some_and(|first| sizes.any(|size| size != first))
    }

    /// How many temporaries of up to a size were made meanwhile.
    pub fn churned_during(&self, climb: &Climb, largest: f64) -> f64 {
        let sites = self.sites.iter().filter(|site| site.size > 0.0 && site.size <= largest);
        sites.map(|site| site.churned * site.share_in(climb)).sum()
    }

    pub fn kept_during(&self, climb: &Climb) -> f64 {
        let keepers = self.sites.iter().filter(|site| site.size > 0.0);
        keepers.map(|site| site.kept * site.share_in(climb)).sum()
    }

    /// Whether keeping was most of what the program did meanwhile, as when it loads a model.
    pub fn mostly_keeps(&self, climb: &Climb) -> bool {
        let total = |figure: fn(&Span) -> f64| -> f64 {
            self.sites.iter().map(|site| figure(site) * site.share_in(climb)).sum()
        };
        let kept = self.kept_during(climb).max(climb.change(|point| point.count));
        let kept_bytes = total(|site| site.kept * site.size).max(climb.change(|point| point.bytes));
        let (launches, copies) = (climb.progress(|at| at.work.launches), climb.progress(|at| at.work.copies));
        let only_converts = launches <= 2.0 * kept && copies >= kept / 2.0;
        (kept * CALLS_PER_LOADED_HANDLE >= climb.span() || only_converts)
            && MAX_CHURN_IN_A_LOAD * kept_bytes >= total(|site| site.churned * site.size)
    }
}

/// The value with such a share of them below it.
pub fn ranked(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get((share * values.len() as f64) as usize).copied()
}
