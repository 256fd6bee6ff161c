//! The climb that was going on when an allocation failed, and whether that was the program's end.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Ending, FailureRecord};

use super::by_work::{ByWork, MANY_STEPS, Suspect, Weight, has_pauses};
use super::shape::{self, Climb};
use super::trail::Measure;

/// Of what was held when memory ran out, an unsteady climb must account for this much.
const MIN_SHARE_OF_FULL: f64 = 0.1;

impl Suspect<'_> {
    fn competes_with(&self, failure: &FailureRecord) -> bool {
        let is_host = |kind| matches!(kind, Kind::Pinned | Kind::Registered);
        match Kind::from_repr(failure.kind) {
            Some(kind) if is_host(kind) => is_host(self.kind),
            _ => {
                super::is_vram(self.kind) && self.sites[0].device == failure.device
                    || self.has_failed(failure)
            }
        }
    }

    fn has_failed(&self, failure: &FailureRecord) -> bool {
        self.sites.iter().any(|site| site.place == failure.place && site.device == failure.device)
    }
}

impl ByWork<'_> {
    pub(super) fn at_a_failure(&self, suspect: &Suspect) -> Option<(Climb, Weight)> {
        let failures = self.recording.failures.records().filter(|failure| suspect.competes_with(failure));
        failures.filter_map(|failure| self.until_full(suspect, failure)).reduce(heavier)
    }

    fn until_full(&self, suspect: &Suspect, failure: &FailureRecord) -> Option<(Climb, Weight)> {
        let until = |call: u64| {
            let trail = suspect.trail.between(0, call);
            let is_large = |(climb, _): &(Climb, Measure)| {
                climb.last().bytes >= MIN_SHARE_OF_FULL * failure.live_bytes as f64
            };
            let steady = suspect.climb(&trail, shape::climb);
            let (climb, measure) =
                steady.or_else(|| suspect.climb(&trail, shape::any_climb).filter(is_large))?;
            let is_climb = suspect.has_failed(failure)
                || climb.progress(|at| at.rounds) >= 2.0
                || has_pauses(suspect, &climb)
                || self.was_at_work(failure, &climb);
            let is_recent = call as f64 <= climb.last().call() + climb.slack() + 1.0;
            // A pool that frees its cache and tries again has recovered, as has a probe of the device's size.
            let soon = climb.slack().max(0.1 * climb.span()).max(16.0);
            let is_final = !self.goes_on(failure, &climb, soon)
                && !self.is_search_for_a_size(&climb, measure)
                && suspect.trail.last_call() <= call as f64 + soon
                && (call == failure.first_call
                    || climb.keeps_pace && climb.first().at.work.calls < failure.first_call);
            (is_climb && is_recent).then(|| (climb, Weight::sustained_if(is_final)))
        };
        [failure.first_call, failure.last_call].into_iter().filter_map(until).reduce(heavier)
    }

    /// A benchmark or a search for a batch size tries a few sizes, keeps none, and expects one to fail.
    fn is_search_for_a_size(&self, climb: &Climb, measure: Measure) -> bool {
        let has_succeeded = self.recording.ending() == Ending::Exited(0);
        measure == Measure::Size && has_succeeded && (climb.rises.len() as f64) < MANY_STEPS
    }

    /// Whether the place that failed had been making handles beside the climb.
    fn was_at_work(&self, failure: &FailureRecord, climb: &Climb) -> bool {
        let mut sites = self.recording.sites.records().filter(|site| site.place == failure.place);
        sites.any(|site| {
            (site.activity.first_call as f64) < climb.last().call()
                && site.activity.last.calls as f64 > climb.first().call()
        })
    }

    /// Copies alone are no recovery: they save what can be saved.
    fn goes_on(&self, failure: &FailureRecord, climb: &Climb, soon: f64) -> bool {
        let deadline = failure.last_call as f64 + soon;
        let copies = self.end.copies.saturating_sub(climb.last().at.work.copies) as f64;
        let launches = self.end.launches.saturating_sub(climb.last().at.work.launches) as f64;
        let only_saves = launches <= soon && self.end.calls as f64 <= deadline + 3.0 * copies;
        self.end.calls as f64 > deadline && (!only_saves || self.loops.makes_after(deadline))
    }
}

fn heavier(one: (Climb, Weight), other: (Climb, Weight)) -> (Climb, Weight) {
    if other.1 > one.1 { other } else { one }
}
