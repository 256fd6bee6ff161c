//! What the rest of the program did during a climb and after it: which loop ran, for how many
//! steps, and whether it went on.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hipleak_recording::{Recording, SiteRecord};

use super::shape::{Climb, interpolate};

/// The busiest sites tell the story, and each climb is compared with all of these.
const MAX_SITES: usize = 2048;
/// A loop that keeps a handle for every so many calls does little else.
pub const CALLS_PER_LOADED_HANDLE: f64 = 16.0;
const MIN_STEPS: f64 = 3.0;

/// One site's work, taken as evenly spread from its first creation to its last.
struct Span {
    first: f64,
    last: f64,
    rounds: f64,
    kept: f64,
    /// What it made and released again before its last creation.
    churned: f64,
    size: f64,
}

impl Span {
    fn of(site: &SiteRecord) -> Span {
        let (activity, kept) = (&site.activity, f64::from(site.activity.last_count));
        Span {
            first: activity.first_call as f64,
            last: activity.last.calls as f64,
            rounds: activity.rounds as f64,
            kept,
            churned: site.activity.made as f64 - kept,
            size: site.most.bytes as f64 / site.most.count.max(1) as f64,
        }
    }

    fn share_in(&self, climb: &Climb) -> f64 {
        let overlap = self.last.min(climb.last().call()) - self.first.max(climb.first().call());
        (overlap + 1.0).max(0.0) / (self.last - self.first + 1.0).max(1.0)
    }

    fn churns(&self) -> bool {
        self.churned >= MIN_STEPS && self.churned >= self.kept / 2.0
    }

    fn accompanies(&self, climb: &Climb) -> bool {
        let margin = 0.3 * climb.span();
        self.churns()
            && self.first <= climb.first().call() + margin
            && self.last >= climb.last().call() - margin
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

    /// How often a companion came round, with a share of them less often. Inner loops have the upper ranks.
    ///
    /// A span that also covers a compilation before the loop spreads its site's rounds too thinly. Such a site is
    /// known by keeping pace with the climb's `own` rounds, once it has the share of the site that began last.
    pub fn rounds(&self, climb: &Climb, rank: f64, own: f64) -> Option<f64> {
        let closest = self.companions(climb).map(|site| site.share_in(climb)).fold(0.0, f64::max);
        let of_site = |site: &Span| {
            let is_thin =
                site.share_in(climb) < closest / 2.0 && (site.rounds * closest / own - 1.0).abs() < 0.2;
            if is_thin { own } else { site.rounds * site.share_in(climb) }
        };
        let mut rounds: Vec<f64> = self.companions(climb).map(of_site).collect();
        rounds.sort_by(f64::total_cmp);
        rounds.get((rank * rounds.len() as f64) as usize).copied()
    }

    /// The share of its companions' rounds that falls to those still at work after a call.
    pub fn share_going_on(&self, climb: &Climb, call: f64) -> Option<f64> {
        let rounds = |site: &Span| site.rounds * site.share_in(climb);
        let all: f64 = self.companions(climb).map(rounds).sum();
        (all > 0.0)
            .then(|| self.companions(climb).filter(|site| site.last > call).map(rounds).sum::<f64>() / all)
    }

    pub fn makes_after(&self, call: f64) -> bool {
        self.sites.iter().any(|site| site.last > call)
    }

    pub fn churns_after(&self, call: f64) -> bool {
        self.sites.iter().any(|site| site.churns() && site.last > call)
    }

    /// Whether a site that is new since the call made a block of such a size.
    pub fn makes_one_after(&self, call: f64, bytes: RangeInclusive<f64>) -> bool {
        self.sites.iter().any(|site| site.first > call && !site.churns() && bytes.contains(&site.size))
    }

    /// How many blocks the sites kept that had done their work before the climb.
    pub fn kept_before(&self, climb: &Climb) -> f64 {
        self.sites
            .iter()
            .filter(|site| site.size > 0.0 && site.last < climb.first().call())
            .map(|site| site.kept)
            .sum()
    }

    pub fn kept_during(&self, climb: &Climb) -> f64 {
        self.sites.iter().map(|site| site.kept * site.share_in(climb)).sum()
    }

    /// Whether keeping was most of what the program did meanwhile, as when it loads a model.
    pub fn mostly_keeps(&self, climb: &Climb) -> bool {
        let total = |figure: fn(&Span) -> f64| -> f64 {
            self.sites.iter().map(|site| figure(site) * site.share_in(climb)).sum()
        };
        let kept = self.kept_during(climb).max(climb.change(|point| point.count));
        let kept_bytes = total(|site| site.kept * site.size).max(climb.change(|point| point.bytes));
        let (launches, copies) = (
            climb.change(|point| point.at.work.launches as f64),
            climb.change(|point| point.at.work.copies as f64),
        );
        let only_converts = launches <= 2.0 * kept && copies >= kept / 2.0;
        (kept * CALLS_PER_LOADED_HANDLE >= climb.span() || only_converts)
            && 4.0 * kept_bytes >= total(|site| site.churned * site.size)
    }
}
