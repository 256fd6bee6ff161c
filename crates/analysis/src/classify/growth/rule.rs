//! Whether some sites grow, and whether that is sustained. `docs/growth.md` explains the rule, and
//! has its error rates.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, Ending, FailureRecord, Recording, Sample, SiteRecord, SiteSlot, Work};
use hipleak_report::{Growth, Kept};

use super::loops::{CALLS_PER_LOADED_HANDLE, Loops};
use super::shape::{self, Climb, FEW_RISES, Point, interpolate};
use super::trail::{Measure, Trail};

/// What "many rounds" are: so many rises, over so many steps.
const MANY_RISES: f64 = 19.0;
const MANY_STEPS: f64 = 48.0;
/// Where the count is level, a smaller rise in size is the drift of buffers sized to each request.
const MIN_OUTGROWTH: f64 = 1.25;
const MIN_OUTGROWN_BLOCK: f64 = (1 << 20) as f64;
const SMALLEST_BLOCK: f64 = 512.0;
/// As a share of a climb's work. More of the same after it shows that a cache has filled.
const MAX_EVALUATION: f64 = 0.3;
/// Of what was held when memory ran out, an unsteady climb must account for this much.
const MIN_SHARE_OF_FULL: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Weight {
    Shown,
    Sustained,
}

impl Weight {
    fn sustained_if(is_so: bool) -> Weight {
        if is_so { Weight::Sustained } else { Weight::Shown }
    }
}

pub struct Rule<'a> {
    recording: &'a Recording,
    loops: Loops,
    warm_up_call: u64,
    end: Work,
}

/// The sites that are judged as one.
struct Suspect<'a> {
    sites: Vec<&'a SiteRecord>,
    kind: Kind,
    peak_count: u64,
    trail: Trail,
}

impl Suspect<'_> {
    /// The climb of the first figure that has one.
    fn climb(&self, trail: &Trail, find: fn(&[Point]) -> Option<Climb>) -> Option<(Climb, Measure)> {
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

impl<'a> Rule<'a> {
    /// None for a recording of release 0.1, which has no count of work.
    pub fn of(recording: &'a Recording) -> Option<Rule<'a>> {
        let end = recording.work?;
        let warm_up_call = recording.end_of_warm_up().map_or(0, |mark| mark.call);
        Some(Rule { recording, loops: Loops::of(recording), warm_up_call, end })
    }

    /// The sites must be of one kind and device. It also returns the call at which the climb began.
    pub fn growth(&self, slots: &[SiteSlot]) -> Option<(Growth, u64)> {
        let sites: Vec<_> = self.shares(slots).collect();
        let trail = Trail::of(sites.iter().copied(), self.recording).between(self.warm_up_call, u64::MAX);
        let peak_count = sites.iter().map(|site| site.most.count).fold(0, u64::saturating_add);
        let suspect = Suspect { kind: sites.first()?.kind()?, sites, peak_count, trail };

        let failures = self.recording.failures.records().filter(|failure| suspect.competes_with(failure));
        let fatal = failures.filter_map(|failure| self.until_full(&suspect, failure)).reduce(heavier);
        let (climb, weight, ran_out) = match (fatal, self.in_the_whole_run(&suspect)) {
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
        if suspect.trail.last_call() > climb.last().call() + climb.slack() {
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
            && !self.is_gathered(suspect, &climb)
            && !self.may_be_layers(suspect, &climb);
        Some((climb, if can_be_sustained { weight } else { Weight::Shown }))
    }

    /// Whether the loop collected results, which the program then read one by one or joined into one.
    fn is_gathered(&self, suspect: &Suspect, climb: &Climb) -> bool {
        let in_the_loop = suspect.sites.iter().map(|site| site.activity.last.copies).max().unwrap_or(0);
        let (copies, count) = (self.end.copies.saturating_sub(in_the_loop), suspect.peak_count);
        let in_a_step = change(climb, |at| at.work.copies) / climb.rising_rounds();
        let is_read =
            (1..=3).any(|each| copies.abs_diff(count.saturating_mul(each)) as f64 <= 2.0 + in_a_step);
        let most_bytes: f64 = suspect.sites.iter().map(|site| site.most.bytes as f64).sum();
        // Scalars take a pool's smallest blocks, and far less once they are joined.
        let Point { count, bytes, .. } = *climb.last();
        let least =
            if suspect.kind == Kind::Block && bytes <= count * SMALLEST_BLOCK { count } else { 0.9 * bytes };
        is_read || self.loops.makes_one_after(climb.last().call(), least.max(1.0)..=1.05 * most_bytes)
    }

    /// Whether the rounds may be a model's layers: as it is built, or in a single pass through it.
    fn may_be_layers(&self, suspect: &Suspect, climb: &Climb) -> bool {
        let (count, weights) = (climb.change(|point| point.count), self.loops.kept_before(climb));
        let is_built =
            change(climb, |at| at.work.releases) == 0.0 && self.loops.kept_during(climb) >= 1.5 * count;
        let is_one_pass =
            weights >= climb.rising_rounds() && climb.span() <= CALLS_PER_LOADED_HANDLE * weights;
        suspect.kind == Kind::Block && (is_built || is_one_pass)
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
        let (rises, launches) = (climb.rising_rounds(), change(climb, |at| at.work.launches));
        let marks = self.loops.marked_steps(climb);
        let steps =
            [self.loops.rounds(climb, 0.5, change(climb, |at| at.rounds)), marks.map(|(steps, _)| steps)]
                .into_iter()
                .flatten();
        let is_long =
            rises >= MANY_RISES && steps.fold(change(climb, |at| at.rounds), f64::max) >= MANY_STEPS;
        let mostly_keeps = self.loops.mostly_keeps(climb);
        let copies = change(climb, |at| at.work.copies) >= rises / 2.0;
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
        let has_surely_ended = match (self.loops.share_going_on(climb, deadline), marks_go_on) {
            (Some(0.5..), _) | (None, Some(true)) => return None,
            (Some(share), _) => share <= 0.1 && marks_go_on != Some(true),
            (None, Some(false)) => true,
            (None, None) if launches_after <= launches_due => launches > 0.0,
            (None, None) if self.loops.churns_after(climb.last().call()) => {
                (!mostly_keeps).then_some(false)?
            }
            // Only launches go on, and nothing tells the same loop from a final evaluation.
            (None, None) if after <= MAX_EVALUATION => false,
            (None, None) => return None,
        };
        let (shown_up_to, sustained_up_to) = match mostly_keeps {
            true if copies || is_jumpy => return None,
            true => (0.5, 0.25),
            false => (2.0, 0.5),
        };
        // A load may put each tensor through a few kernels.
        let may_convert = copies && launches > 0.0 && launches <= 4.0 * rises;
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
        let may_be_load = change(climb, |at| at.work.copies) > 0.0 || suspect.trail.is_jumpy();
        let is_sustained =
            is_paced && handles >= MANY_STEPS && !may_be_load && calls_after <= 2.0 * in_a_step;
        (is_paced || is_slow(climb)).then(|| Weight::sustained_if(is_sustained))
    }

    /// The climb that was going on when an allocation failed.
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
                || change(&climb, |at| at.rounds) >= 2.0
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

    fn calls_after(&self, climb: &Climb) -> f64 {
        self.end.calls as f64 - climb.last().call()
    }

    /// The steps from the first rise to the last. Without marks, they are the site's own rounds,
    /// unless the loop around it came round less often.
    fn steps(&self, climb: &Climb) -> f64 {
        let own = match change(climb, |at| at.rounds) {
            ..2.0 => climb.change(|point| point.count).max(1.0),
            rounds => rounds,
        };
        let marked = self.loops.marked_steps(climb).map(|(steps, _)| steps);
        let estimate = marked
            .or(self.loops.rounds(climb, 0.25, own).map(|rounds| rounds.clamp(1.0, own)))
            .unwrap_or(own);
        // Only the site's own rounds are exact, and a step nearly always has a whole number of them.
        let whole =
            if own >= estimate { own / (own / estimate).round() } else { own * (estimate / own).round() };
        if (whole / estimate - 1.0).abs() < 0.15 { whole } else { estimate }
    }

    fn describe(&self, suspect: &Suspect, climb: &Climb) -> Growth {
        let later = climb.later_half();
        let has_memory = f64::from(u8::from(suspect.kind.has_own_memory()));
        let (count, bytes) =
            (later.change(|point| point.count), has_memory * later.change(|point| point.bytes));
        let (later_steps, seconds) = (self.steps(&later), change(&later, |at| at.time_ns) / 1e9);
        let steps_at_that_pace =
            later_steps * climb.change(|point| point.level) / later.change(|point| point.level);
        let per_second = |amount: f64| if seconds > 0.0 { amount / seconds } else { 0.0 };

        let until_full = |pace: f64| super::until_full(self.recording, suspect.sites[0], pace);
        let peak_bytes = suspect.sites.iter().map(|site| site.most.bytes).fold(0, u64::saturating_add);
        let steps = (self.steps(climb).min(steps_at_that_pace).round() as u64).saturating_add(1);
        Growth {
            course: course(climb, steps, has_memory),
            count_per_step: count / later_steps,
            bytes_per_step: bytes / later_steps,
            steps,
            steps_to_full: until_full(bytes / later_steps),
            count_per_second: per_second(count),
            bytes_per_second: per_second(bytes),
            duration_ns: change(climb, |at| at.time_ns) as u64,
            seconds_to_full: until_full(per_second(bytes)),
            peak_count: suspect.peak_count,
            peak_bytes: if suspect.kind.has_own_memory() { peak_bytes } else { 0 },
            ..Growth::default()
        }
    }
}

fn course(climb: &Climb, steps: u64, has_memory: f64) -> Vec<Kept> {
    const POINTS: usize = 16;
    let place = |point: &Point| if climb.is_in_a_loop() { point.at.rounds as f64 } else { point.call() };
    let kept = |point: &Point| Kept {
        step: (1.0 + (place(point) - place(climb.first())) / climb.change(place) * (steps - 1) as f64).round()
            as u64,
        count: point.count as u64,
        bytes: (has_memory * point.bytes) as u64,
    };
    (0..POINTS).map(|number| kept(&climb.rises[number * (climb.rises.len() - 1) / (POINTS - 1)])).collect()
}

fn heavier(one: (Climb, Weight), other: (Climb, Weight)) -> (Climb, Weight) {
    if other.1 > one.1 { other } else { one }
}

fn change(climb: &Climb, figure: fn(&Sample) -> u64) -> f64 {
    climb.change(|point| figure(&point.at) as f64)
}

/// Whether the program was busy elsewhere between creations. A loaded machine does not fake that:
/// a tight loop spends its time inside the runtime, and is interrupted there.
fn has_pauses(suspect: &Suspect, climb: &Climb) -> bool {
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
