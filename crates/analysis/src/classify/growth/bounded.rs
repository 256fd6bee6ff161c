//! Climbs that have an end of their own, though their loop looks like one that leaks. A healthy
//! program keeps things for a purpose, and that shows before the climb or after it.

use hipleak_recording::Work;
use hipleak_recording::kind::Kind;

use super::by_work::{ByWork, Suspect};
use super::loops::Span;
use super::shape::{ABOVE_PILES, Climb};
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

    /// A single small pile was a warm-up, and no habit.
    fn may_be_one_more_pile(&self, climb: &Climb) -> bool {
        let piles = self.trail.piles;
        let is_far_higher = climb.change(|point| point.count) > ABOVE_PILES * piles.largest as f64;
        self.follows_a_pile(climb) && !(piles.count == 1 && is_far_higher)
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
        // A line that does each thing twice seems to have twice the steps.
        let rises = climb.rising_rounds() + 1.0;
        suspect.may_be_one_more_pile(climb)
            || self.is_used_afterwards(suspect, climb)
            || self.is_one_pass(suspect, climb, steps)
            || rises < steps && self.is_one_pass(suspect, climb, rises)
            || self.builds_a_model(suspect, climb, steps)
    }

    /// Whether the loop collected results, and the work that follows goes over them.
    fn is_used_afterwards(&self, suspect: &Suspect, climb: &Climb) -> bool {
        let count = suspect.peak_count as f64;
        let loop_end = self.loops.last_creation(climb);
        // The program may first evaluate its model, or save it.
        let (evaluated, saved) = (self.loops.last_temporary(), self.loops.loaded_before(climb, suspect.kind));
        let after_the_loop = |figure: fn(&Work) -> u64, other_calls: f64| {
            let since = |work| figure(&self.end).saturating_sub(figure(work)) as f64;
            // Some of them finish the last step.
            let rest = (climb.change(|point| figure(&point.at.work) as f64) / climb.rising_rounds())
                .min(count / 4.0);
            let is_for_each = |calls, most| is_multiple(calls - rest / 2.0, count, most, 3.0 + rest / 2.0);
            let has_one_each = |calls| is_for_each(calls, 1) || is_for_each(calls - other_calls, 1);
            let calls = since(&loop_end);
            (
                calls,
                is_for_each(calls, 3) || has_one_each(calls) || has_one_each(since(&evaluated).min(calls)),
            )
        };
        let (copies, copies_each) = after_the_loop(|work| work.copies, saved);
        let (launches, launches_for_each) = after_the_loop(|work| work.launches, 0.0);

        let later: Vec<&Span> = self.loops.sites_after(climb.last().call()).collect();
        // The first results may have got larger blocks, which a pool had free.
        let late = climb.later_half();
        let size = (climb.last().bytes / climb.last().count)
            .min(late.change(|point| point.bytes) / late.change(|point| point.count));
        let is_a_round_for_each = |site: &Span| {
            let at_once = (site.size / size).round();
            // Only a framework joins with a kernel. An evaluation has the sizes of the loop's temporaries.
            let takes_several = suspect.kind == Kind::Block
                && (2.0..=count / 1.5).contains(&at_once)
                && (site.size / (at_once * size) - 1.0).abs() < 0.05
                && (site.rounds - count / at_once).abs() <= 1.5
                && !self.loops.has_temporaries_of(site.size, climb);
            (takes_several || is_multiple(site.rounds, count, 1, 3.0))
                && !later.iter().any(|outer| outer.encloses(site))
        };
        // Scalars take a pool's smallest blocks, and far less once they are joined.
        let least = if suspect.kind == Kind::Block && size <= SMALLEST_BLOCK {
            count
        } else {
            0.9 * size * climb.last().count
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
        let loaded = self.loops.loaded_before(climb, suspect.kind);
        let has_for_each = |most| {
            let mut loads = self.loops.loads_before(climb, suspect.kind);
            loads.any(|blocks| is_multiple(blocks, steps, most, (0.03 * blocks).max(3.0)))
        };
        let saves_activations = self.loops.mostly_keeps(climb);
        let fits = match suspect.kind {
            // A framework loads all of a layer's tensors from one line, and has temporaries for everything.
            Kind::Block => has_for_each(MAX_TENSORS_IN_A_LAYER) || loaded >= steps && saves_activations,
            _ => has_for_each(1) && saves_activations,
        };
        fits && climb.progress(|at| at.work.launches) >= steps / 2.0 && climb.span() / steps <= loaded
    }

    /// Whether the rounds did little but make the parts of a layer each. A step would have had a model
    /// to work with, and would have freed something or read a result.
    fn builds_a_model(&self, suspect: &Suspect, climb: &Climb, steps: f64) -> bool {
        let parts = self.loops.kept_during(climb) / steps;
        let copies = climb.progress(|at| at.work.copies) / steps;
        // JAX uploads each number in a formula.
        let scalars = self.loops.churned_during(climb, SMALLEST_BLOCK) / steps;
        // An embedding may come before the layers, and the first layer may have had sites of its own.
        let loaded = self.loops.loaded_before(climb, suspect.kind);
        let is_first = loaded < parts || parts >= 1.5 && loaded <= parts + 1.5;
        let may_convert = is_first && suspect.kind == Kind::Block;
        let has_parts = match copies {
            // Kernels fill them, so only their sizes tell weights and biases from results.
            ..0.5 => {
                is_first && parts >= 1.5 && (suspect.trail.is_jumpy() || self.loops.keeps_two_sizes(climb))
            }
            _ => copies - scalars <= 1.5 * parts && (parts >= 1.5 || may_convert),
        };
        steps <= MAX_LAYERS
            && suspect.kind.has_own_memory()
            && has_parts
            && (may_convert || climb.progress(|at| at.work.releases) == 0.0)
            && self.loops.marked_steps(climb).is_none()
            && self.loops.mostly_keeps(climb)
    }
}

/// Whether a number is from one to `most` times another, give or take so much.
fn is_multiple(number: f64, of: f64, most: u8, leeway: f64) -> bool {
    (1..=most).any(|times| (number - f64::from(times) * of).abs() <= leeway)
}
