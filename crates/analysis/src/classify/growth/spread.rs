//! Places that climb only together, as the Python lines above one allocator do.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::slice;

use hipleak_recording::{Amount, RawFrame, SiteSlot};
use hipleak_report::{Frame, Spread, Stack, culprit, site_key};

use super::{Judge, Rule, Slots};

/// Sites that climb only together must do so by this many handles. Fewer is lazy set-up.
const MIN_HANDLES: u64 = 16;
/// Lazy set-up also keeps a few handles at each of many places. A leak comes back to each.
const MIN_SUSTAINED_HANDLES_EACH: u64 = 16;
const MIN_LOAD: u64 = 4;
/// A line with this share of the climb heads its finding.
const LEADING_SHARE: f64 = 0.25;

/// A place that kept more in the course of a shared climb.
struct Climber<'a> {
    slots: &'a Slots,
    stack: Stack,
    kept: Amount,
}

impl Climber<'_> {
    fn weight(&self) -> f64 {
        self.kept.bytes.max(self.kept.count) as f64
    }

    /// The depth of the frame that sets it apart from those with which it shares some.
    fn line(&self, shared: usize) -> Option<usize> {
        culprit(&self.stack)
            .filter(|&depth| depth >= shared)
            .or_else(|| (shared..self.stack.len()).find(|&depth| !self.stack[depth].library))
    }
}

fn key_of(frame: Option<&Frame>) -> u64 {
    frame.map_or(0, |frame| site_key(slice::from_ref(frame)) ^ frame.offset.unwrap_or(0))
}

impl Judge<'_, '_> {
    /// Judges places of one call, kind and device, by their innermost native caller.
    pub(super) fn together(&mut self, mut places: Vec<Slots>) {
        places.sort_unstable();
        if places.len() < 2 || !self.may_climb_together(&places) {
            return;
        }
        let mut callers = BTreeMap::<u64, Vec<Slots>>::new();
        for slots in self.keepers(places) {
            let stack = self.stack(&slots);
            let caller = stack.iter().find(|frame| !frame.interpreted).or(stack.first());
            callers.entry(key_of(caller)).or_default().push(slots);
        }
        for places in callers.into_values().filter(|places| places.len() > 1) {
            self.spread(&places);
        }
    }

    /// Names are costly, so this goes by addresses, though inlining gives one caller many.
    fn may_climb_together(&self, places: &[Slots]) -> bool {
        let kept =
            places.iter().map(|slots| self.rule.kept_since(slots, 0).count).fold(0, u64::saturating_add);
        if kept < MIN_HANDLES || matches!(self.rule, Rule::ByClock(_)) {
            return kept >= MIN_HANDLES;
        }
        let mut callers = BTreeMap::<Option<u64>, Slots>::new();
        for slots in places {
            let stack = self.recording.stack(self.site(slots[0]).place.stack());
            let caller = stack.iter().find(|frame| !matches!(frame, RawFrame::Interpreted { .. }));
            callers.entry(caller.map(|frame| frame.to_word())).or_default().extend(slots);
        }
        callers.into_values().chain([places.concat()]).any(|slots| self.rule.growth(&slots).is_some())
    }

    fn keepers(&self, mut places: Vec<Slots>) -> Vec<Slots> {
        match &self.rule {
            Rule::ByWork(rule) => places.retain(|slots| rule.kept_since(slots, 0).count > 0),
            Rule::ByClock(rule) => places = rule.keepers(places),
        }
        places
    }

    fn spread(&mut self, places: &[Slots]) {
        let mut all = places.concat();
        let Some((mut growth, since)) = self.rule.growth(&all) else { return };
        let mut climbers: Vec<Climber> = (places.iter())
            .map(|slots| Climber {
                slots,
                stack: self.stack(slots),
                kept: self.rule.kept_since(slots, since),
            })
            .collect();
        if matches!(self.rule, Rule::ByWork(_)) {
            // What the caller loaded before the climb or as it began, such as the weights, is no part of it.
            let last_call = |slots: &[SiteSlot]| {
                slots.iter().map(|&slot| self.site(slot).activity.last.calls.saturating_sub(since)).max()
            };
            let start = last_call(&all).map(|calls| calls / 10);
            let is_load =
                |climber: &Climber| climber.kept.count >= MIN_LOAD && last_call(climber.slots) < start;
            climbers.retain(|climber| climber.kept.count > 0 && !is_load(climber));
            all = climbers.iter().flat_map(|climber| climber.slots).copied().collect();
            let Some((of_the_rest, _)) = self.rule.growth(&all) else { return };
            growth = of_the_rest;
        }
        let kept = self.rule.kept_since(&all, since).count;
        if kept < MIN_HANDLES {
            return;
        }
        let Some(mut growth) = self.by_its_line(&all, growth, since) else { return };
        let sites = climbers.len() as u64;
        let shared = shared_frames(&climbers);
        climbers.retain(|climber| climber.kept.count > 0);
        climbers.reverse();
        climbers.sort_by_key(|climber| Reverse(climber.weight() as u64));
        growth.sustained &= growth.ran_out || kept >= MIN_SUSTAINED_HANDLES_EACH * sites;

        let leader = leading_line(&climbers, shared);
        let Some(head) = leader.map(|(climber, _)| climber).or(climbers.first()) else { return };
        let shared_frames = leader.map_or(shared, |(_, depth)| depth + 1);
        growth.spread = Some(Spread { sites, shared_frames });
        let tellers = if leader.is_some() { slice::from_ref(head) } else { &climbers };
        let told = tellers.iter().filter(|climber| self.tell_findings(climber.slots, &growth)).count();
        if 2 * told <= tellers.len() {
            let examples: Vec<_> = climbers.iter().take(2).map(|climber| climber.slots[0]).collect();
            self.add_finding(&all, head.stack[..shared_frames].into(), growth, &examples);
        }
    }
}

/// How many inner frames all have in common, and at least one.
fn shared_frames(climbers: &[Climber]) -> usize {
    let Some(first) = climbers.first() else { return 0 };
    let shared = climbers.iter().map(|climber| {
        let pairs = first.stack.chunks(1).zip(climber.stack.chunks(1));
        pairs.take_while(|(one, other)| site_key(one) == site_key(other)).count()
    });
    shared
        .map(|frames| frames.max(1))
        .chain(climbers.iter().map(|climber| climber.stack.len()))
        .min()
        .unwrap_or(0)
}

/// The heaviest climber of the line that holds most, and that line's depth in its stack.
fn leading_line<'a, 'b>(
    heaviest_first: &'a [Climber<'b>],
    shared: usize,
) -> Option<(&'a Climber<'b>, usize)> {
    let mut lines = BTreeMap::<u64, (&Climber, f64)>::new();
    for climber in heaviest_first {
        lines
            .entry(key_of(climber.line(shared).map(|depth| &climber.stack[depth])))
            .or_insert((climber, 0.0))
            .1 += climber.weight();
    }
    let whole: f64 = heaviest_first.iter().map(Climber::weight).sum();
    let (climber, weight) = lines.into_values().max_by(|one, other| one.1.total_cmp(&other.1))?;
    Some((climber, climber.line(shared).filter(|_| weight >= LEADING_SHARE * whole)?))
}
