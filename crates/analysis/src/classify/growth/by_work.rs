//! Whether some sites grow, and whether that is sustained. `docs/growth.md` explains the rule, and
//! has its error rates.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, Recording, SiteRecord, SiteSlot, Work};
use hipleak_report::Growth;

use super::loops::Loops;
use super::shape::{self, Climb, FEW_RISES, Point, interpolate};
use super::trail::{Measure, Trail};

/// What "many rounds" are: so many rises, over so many steps.
const MANY_RISES: f64 = 19.0;
pub const MANY_STEPS: f64 = 48.0;
/// Where the count is level, a smaller rise in size is the drift of buffers sized to each request.
const MIN_OUTGROWTH: f64 = 1.25;
const MIN_OUTGROWN_BLOCK: f64 = (1 << 20) as f64;
/// As a share of a climb's work. More of the same after it shows that a cache has filled.
const MAX_EVALUATION: f64 = 0.3;
/// A load may put each tensor through so many kernels.
const MAX_CONVERSIONS: f64 = 4.0;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Weight {
    Shown,
    Sustained,
}

impl Weight {
    pub fn sustained_if(is_so: bool) -> Weight {
        if is_so { Weight::Sustained } else { Weight::Shown }
    }
}

pub struct ByWork<'a> {
    pub recording: &'a Recording,
    pub loops: Loops,
    warm_up_call: u64,
    pub end: Work,
}

/// The sites that are judged as one.
pub struct Suspect<'a> {
    pub sites: Vec<&'a SiteRecord>,
    pub kind: Kind,
    pub peak_count: u64,
    pub trail: Trail,
}

impl Suspect<'_> {
    /// The climb of the first figure that has one.
    pub fn climb(&self, trail: &Trail, find: fn(&[Point]) -> Option<Climb>) -> Option<(Climb, Measure)> {
        let measures = [Measure::Count, Measure::Bytes, Measure::Size];
        measures.into_iter().take(if self.kind.has_own_memory() { 3 } else { 1 }).find_map(|measure| {
            let climb = find(&trail.points(measure))?;
            let has_outgrown =
                climb.last().level >= MIN_OUTGROWTH * climb.first().level && self.peak_count <= 2;
            let is_telling = match measure {
                Measure::Count => true,
                // With each token, a model replaces its keys and values in every layer, and its list of tokens.
                _ if self.kind == Kind::Block => has_outgrown && climb.last().level >= MIN_OUTGROWN_BLOCK,
                Measure::Bytes => has_outgrown || shape::never_falls(&trail.points(measure)),
                Measure::Size => has_outgrown,
            };
            is_telling.then_some((climb, measure))
        })
    }
}

impl<'a> ByWork<'a> {
    /// None for a recording of release 0.1, which has no count of work.
    pub fn of(recording: &'a Recording) -> Option<ByWork<'a>> {
        let end = recording.work?;
        let warm_up_call = recording.end_of_warm_up().map_or(0, |mark| mark.call);
        Some(ByWork { recording, loops: Loops::of(recording), warm_up_call, end })
    }

    /// The sites must be of one kind and device. It also returns the call at which the climb began.
    pub fn growth(&self, slots: &[SiteSlot]) -> Option<(Growth, u64)> {
        let sites: Vec<_> = self.shares(slots).collect();
        let trail = Trail::of(sites.iter().copied(), self.recording).between(self.warm_up_call, u64::MAX);
        let peak_count = sites.iter().map(|site| site.most.count).fold(0, u64::saturating_add);
        let suspect = Suspect { kind: sites.first()?.kind()?, sites, peak_count, trail };

        let (climb, weight, ran_out) = match (self.at_a_failure(&suspect), self.in_the_whole_run(&suspect)) {
            (Some((climb, Weight::Sustained)), _) => (climb, Weight::Sustained, true),
            (_, Some((climb, weight))) => (climb, weight, false),
            (Some((climb, weight)), None) => (climb, weight, true),
            (None, None) => return None,
        };
        let growth =
            Growth { sustained: weight == Weight::Sustained, ran_out, ..self.describe(&suspect, &climb) };
        Some((growth, climb.first().at.work.calls))
    }

    fn shares(&self, slots: &[SiteSlot]) -> impl Iterator<Item = &'a SiteRecord> {
        slots.iter().flat_map(|&slot| self.recording.site_in_each_shard(slot))
    }

    /// How much more the sites kept in the end than before a call.
    pub fn kept_since(&self, slots: &[SiteSlot], call: u64) -> Amount {
        let points = Trail::of(self.shares(slots), self.recording).points(Measure::Count);
        let kept = |point: Option<&Point>| point.map_or((0.0, 0.0), |point| (point.count, point.bytes));
        let (before, last) =
            (kept(points.iter().rfind(|point| point.at.work.calls < call)), kept(points.last()));
        Amount { count: (last.0 - before.0) as u64, bytes: (last.1 - before.1) as u64 }
    }

    fn in_the_whole_run(&self, suspect: &Suspect) -> Option<(Climb, Weight)> {
        let (climb, measure) = suspect.climb(&suspect.trail, shape::climb)?;
        let level = suspect.trail.points(measure).last()?.level;
        if !climb.goes_on_to(suspect.trail.last_call(), level) || suspect.is_one_more_pile(&climb) {
            return None;
        }
        let weight = match climb.is_in_a_loop() {
            true if climb.rising_rounds() < 4.0 => return None,
            true => self.weigh_in_loop(suspect, &climb)?,
            false => self.weigh_alone(suspect, &climb)?,
        };
        // A cache of keys and values outgrows itself with each token, and is healthy.
        // So does a test suite or a tuner that compiles one kernel after another.
        let is_code = matches!(suspect.kind, Kind::Module | Kind::Library);
        let can_be_sustained = climb.keeps_pace
            && measure == Measure::Count
            && !is_code
            && !self.may_be_bounded(suspect, &climb);
        Some((climb, if can_be_sustained { weight } else { Weight::Shown }))
    }

    fn weigh_in_loop(&self, suspect: &Suspect, climb: &Climb) -> Option<Weight> {
        let last = climb.last().call();
        // What the site made in its last sample, or since its last dip, may have been kept too.
        let unjudged = suspect.trail.last_call() - climb.level_until;
        let may_go_on =
            self.end.calls as f64 <= last + climb.slack().min(4.0 * climb.least_slack() + unjudged);
        self.weigh_until(last + climb.least_slack() + unjudged, suspect, climb)
            .or(may_go_on.then_some(Weight::Shown))
    }

    /// By the call `deadline`, another rise was due.
    fn weigh_until(&self, deadline: f64, suspect: &Suspect, climb: &Climb) -> Option<Weight> {
        let (rises, launches) = (climb.rising_rounds(), climb.progress(|at| at.work.launches));
        let marks = self.loops.marked_steps(climb);
        let steps = marks.map_or(0.0, |(steps, _)| steps).max(climb.progress(|at| at.rounds));
        // A few dozen rises can be a short phase at the program's end, whose inner loops are no steps.
        let steps = steps.max(self.loops.rounds_of_main_loop(climb, self.end.calls as f64));
        let is_long = rises >= MANY_RISES && steps >= MANY_STEPS;
        let mostly_keeps = self.loops.mostly_keeps(climb);
        let copies = climb.progress(|at| at.work.copies) >= rises / 2.0;
        let is_jumpy = suspect.trail.is_jumpy();

        if self.end.calls as f64 <= deadline {
            let may_be_load = mostly_keeps && marks.is_none() && (is_jumpy || copies && launches == 0.0);
            return Some(Weight::sustained_if(is_long && !may_be_load));
        }
        // Other work follows. Either the loop went on and the climb did not, or it was a load that
        // prepared for that work, or a leaking loop gave way to a shorter one, as to an evaluation.
        let after = self.calls_after(climb) / climb.span();
        let marks_go_on = marks.map(|(_, last)| last > deadline);
        let launches_after = self.end.launches.saturating_sub(climb.last().at.work.launches) as f64;
        let launches_due = launches * (deadline - climb.last().call()) / climb.span();
        // A loop that computes with a model, or after which that model is only saved, did not load one.
        let model = self.loops.loaded_before(climb, suspect.kind);
        let computes = launches > MAX_CONVERSIONS * self.loops.kept_during(climb).max(rises);
        let is_saved = launches > 0.0
            && launches_after <= launches_due
            && self.end.calls as f64 <= deadline + 2.0 * model
            && !self.loops.makes_after(deadline);
        let uses_a_model = model > 0.0 && !is_jumpy && (computes || is_saved);
        let mostly_keeps = mostly_keeps && !uses_a_model;
        let has_surely_ended = match (self.loops.share_going_on(climb, deadline), marks_go_on) {
            (Some(0.5..), _) | (None, Some(true)) => return None,
            (Some(share), _) => share <= 0.1 && marks_go_on != Some(true),
            (None, Some(false)) => true,
            (None, None) if launches_after <= launches_due => launches > 0.0,
            (None, None) if self.loops.churns_after(climb.last().call()) => false,
            // Only launches go on, and nothing tells the same loop from a final evaluation.
            (None, None) if after <= MAX_EVALUATION => false,
            (None, None) => return None,
        };
        // A framework waits and makes a few handles as it exits, which is no use of what was loaded.
        let only_shuts_down = launches > 0.0
            && launches_after <= launches_due
            && self.end.copies.saturating_sub(climb.last().at.work.copies) as f64 <= 3.0 * launches_due
            && !self.loops.churns_after(deadline);
        let (shown_up_to, sustained_up_to) = match mostly_keeps {
            true if copies || is_jumpy => return only_shuts_down.then_some(Weight::Shown),
            true => (0.5, 0.25),
            false => (2.0, 0.5),
        };
        let may_convert = copies && launches > 0.0 && launches <= MAX_CONVERSIONS * rises && !uses_a_model;
        (after <= shown_up_to).then(|| {
            Weight::sustained_if(is_long && has_surely_ended && !may_convert && after <= sustained_up_to)
        })
    }

    /// The creations came in one run or a few. That is a load if any work follows, and the filling of
    /// an array unless the program did something else between them.
    fn weigh_alone(&self, suspect: &Suspect, climb: &Climb) -> Option<Weight> {
        let handles = climb.change(|point| point.count);
        let calls_after = self.end.calls as f64 - suspect.trail.last_call();
        let is_used = self.end.launches > climb.last().at.work.launches
            || self.loops.churns_after(suspect.trail.last_call() + 2.0);
        let in_a_step = climb.span() / handles.max(1.0);
        if is_used || calls_after > 8.0 + 3.0 * in_a_step {
            return None;
        }
        let is_paced = has_pauses(suspect, climb);
        let may_be_load = climb.progress(|at| at.work.copies) > 0.0 || suspect.trail.is_jumpy();
        let is_sustained =
            is_paced && handles >= MANY_STEPS && !may_be_load && calls_after <= 2.0 * in_a_step;
        (is_paced || is_slow(climb)).then(|| Weight::sustained_if(is_sustained))
    }

    fn calls_after(&self, climb: &Climb) -> f64 {
        self.end.calls as f64 - climb.last().call()
    }
}

/// Whether the program was busy elsewhere between creations. A loaded machine does not fake that:
/// a tight loop spends its time inside the runtime, and is interrupted there.
pub fn has_pauses(suspect: &Suspect, climb: &Climb) -> bool {
    suspect.trail.pauses as f64 >= (climb.change(|point| point.count) / 16.0).max(4.0)
}

/// Whether each fifth of the climb took 40 ms, and a millisecond for each handle.
fn is_slow(climb: &Climb) -> bool {
    let handles = climb.change(|point| point.count);
    let time_at = |fifth: u8| {
        let times = climb.rises.iter().map(|point| (point.call(), point.at.time_ns as f64));
        interpolate(times, climb.first().call() + climb.span() * f64::from(fifth) / 5.0)
    };
    handles >= FEW_RISES
        && (0..5).all(|fifth| time_at(fifth + 1) - time_at(fifth) >= (handles * 2e5).max(4e7))
}
