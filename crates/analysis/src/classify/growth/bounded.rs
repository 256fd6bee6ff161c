//! Climbs that have an end of their own, though their loop looks like one that leaks. A healthy
//! program keeps things for a purpose, and that shows before the climb or after it.

use hipleak_recording::Work;
use hipleak_recording::kind::Kind;

use super::by_work::{ByWork, Suspect};
use super::loops::Span;
use super::shape::Climb;
use super::trail;

/// More than any model has.
pub const MAX_LAYERS: f64 = 200.0;
const MAX_TENSORS_IN_A_LAYER: u8 = 16;
const SMALLEST_BLOCK: f64 = 512.0;
/// By what factor an epoch may exceed the longest before it without a word.
const MAX_LONGER_EPOCH: f64 = 4.0;

impl Suspect<'_> {
    /// Whether the site had piled up handles and given them back, and then no longer did.
    fn follows_a_pile(&self, climb: &Climb) -> bool {
        let piles = self.trail.piles;
        piles.largest > 0 && piles.last_gone as f64 <= climb.first().call() + climb.span() / 2.0
    }

    pub fn is_one_more_pile(&self, climb: &Climb) -> bool {
        let count = climb.change(|point| point.count);
        self.follows_a_pile(climb)
            && (1.0..=MAX_LONGER_EPOCH * self.trail.piles.largest as f64).contains(&count)
    }
}

impl ByWork<'_> {
    pub(super) fn may_be_bounded(&self, suspect: &Suspect, climb: &Climb) -> bool {
        let steps = self.steps(climb) + 1.0;
        suspect.follows_a_pile(climb)
            || self.is_used_afterwards(suspect, climb)
            || self.is_one_pass(suspect, climb, steps)
            || self.builds_a_model(suspect, climb, steps)
    }

    /// Whether the loop collected results, and the work that follows goes over them.
    fn is_used_afterwards(&self, suspect: &Suspect, climb: &Climb) -> bool {
        let count = suspect.peak_count as f64;
        let loop_end = self.loops.last_creation(climb);
        let after_the_loop = |figure: fn(&Work) -> u64| {
            let calls = figure(&self.end).saturating_sub(figure(&loop_end)) as f64;
            // Some of them finish the last step.
            let rest = (climb.change(|point| figure(&point.at.work) as f64) / climb.rising_rounds())
                .min(count / 4.0);
            (calls, is_multiple(calls - rest / 2.0, count, 3, 3.0 + rest / 2.0))
        };
        let (copies, copies_each) = after_the_loop(|work| work.copies);
        let (launches, launches_for_each) = after_the_loop(|work| work.launches);

        let later: Vec<&Span> = self.loops.sites_after(climb.last().call()).collect();
        let size = climb.last().bytes / climb.last().count;
        let is_a_round_for_each = |site: &Span| {
            let at_once = (site.size / size).round();
            let takes_several = at_once >= 2.0
                && (site.size / (at_once * size) - 1.0).abs() < 0.02
                && (site.rounds - count / at_once).abs() <= 1.5;
            (takes_several || is_multiple(site.rounds, count, 1, 3.0))
                && !later.iter().any(|outer| outer.encloses(site))
        };
        // Scalars take a pool's smallest blocks, and far less once they are joined.
        let least = if suspect.kind == Kind::Block && size <= SMALLEST_BLOCK {
            count
        } else {
            0.9 * climb.last().bytes
        };
        let most: f64 = suspect.sites.iter().map(|site| 1.05 * site.most.bytes as f64).sum();
        let joins = |site: &Span| !site.churns() && (least.max(1.0)..=most).contains(&site.size);

        copies_each
            || launches_for_each && !self.loops.churns_after(loop_end.calls as f64)
            || later.iter().any(|site| joins(site) || is_a_round_for_each(site))
            || launches + copies >= count / 2.0
                && suspect.sites.iter().any(|site| trail::is_worked_off(site, count))
    }

    /// Whether the loop went once over what the program had loaded: a model's layers, or a data set.
    /// A step would have used all of it.
    fn is_one_pass(&self, suspect: &Suspect, climb: &Climb, steps: f64) -> bool {
        let is_block = suspect.kind == Kind::Block;
        let loaded: f64 = self.loops.loads_before(climb).sum();
        // A framework loads all of a layer's tensors from one line.
        let most_each = if is_block { MAX_TENSORS_IN_A_LAYER } else { 1 };
        let has_some_for_each =
            |tensors: f64| is_multiple(tensors, steps, most_each, (0.03 * tensors).max(3.0));
        let saves_activations = || is_block && loaded >= steps && self.loops.mostly_keeps(climb);
        climb.progress(|at| at.work.launches) >= steps / 2.0
            && climb.span() / steps <= loaded
            && (self.loops.loads_before(climb).any(has_some_for_each) || saves_activations())
    }

    /// Whether the rounds did little but make the parts of a layer each. A step would have freed
    /// something, and would have had a model to work with.
    fn builds_a_model(&self, suspect: &Suspect, climb: &Climb, steps: f64) -> bool {
        let parts = self.loops.kept_during(climb) / steps;
        let has_no_model = suspect.kind == Kind::Block && self.loops.loads_before(climb).sum::<f64>() < parts;
        let has_parts = parts >= 1.5 || has_no_model && climb.progress(|at| at.work.copies) >= steps / 2.0;
        steps <= MAX_LAYERS
            && suspect.kind.has_own_memory()
            && has_parts
            && (has_no_model || climb.progress(|at| at.work.releases) == 0.0)
            && self.loops.marked_steps(climb).is_none()
            && self.loops.mostly_keeps(climb)
    }
}

/// Whether a number is from one to `most` times another, give or take so much.
fn is_multiple(number: f64, of: f64, most: u8, leeway: f64) -> bool {
    (1..=most).any(|times| (number - f64::from(times) * of).abs() <= leeway)
}
