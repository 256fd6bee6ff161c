//! Sites that keep more and more: a `growth` finding, or a word on the `leak` that they already are.

mod bounded;
mod by_clock;
mod by_work;
mod line;
mod loops;
mod pace;
mod ran_out;
mod room;
mod shape;
mod spread;
mod trail;

use std::collections::BTreeMap;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, CallId, HandleRecord, Layer, Place, Recording, SiteRecord, SiteSlot};
use hipleak_report::{Finding, FindingType, Growth, Role, Stack};
use hipleak_symbols::Stacks;
use rustc_hash::FxHashMap;

use self::by_clock::ByClock;
use self::by_work::ByWork;
use super::Case;

/// The slots of the sites at one place, which differ only in their scope or runtime.
type Slots = Vec<SiteSlot>;

enum Rule<'a> {
    ByWork(ByWork<'a>),
    ByClock(ByClock<'a>),
}

impl Rule<'_> {
    fn of(recording: &Recording) -> Option<Rule<'_>> {
        ByWork::of(recording).map(Rule::ByWork).or_else(|| ByClock::of(recording).map(Rule::ByClock))
    }

    /// With the call at which the climb began.
    fn growth(&self, slots: &[SiteSlot]) -> Option<(Growth, u64)> {
        match self {
            Rule::ByWork(rule) => rule.growth(slots),
            Rule::ByClock(rule) => rule.growth(slots).map(|growth| (growth, 0)),
        }
    }

    fn kept_since(&self, slots: &[SiteSlot], call: u64) -> Amount {
        match self {
            Rule::ByWork(rule) => rule.kept_since(slots, call),
            Rule::ByClock(rule) => Amount { count: rule.kept_later(slots), bytes: 0 },
        }
    }
}

struct Judge<'a, 'b> {
    case: &'a mut Case<'b>,
    recording: &'b Recording,
    rule: Rule<'b>,
    /// For each site with handles left, the site whose finding tells of them.
    left_over: Option<FxHashMap<SiteSlot, SiteSlot>>,
    found: Vec<(Slots, Growth)>,
}

pub fn find(case: &mut Case) {
    judge(case, None);
}

/// What a report would find, each climb with the slots of the sites that would head its finding.
pub fn climbs<'a>(recording: &'a Recording, stacks: Stacks<'a>) -> Vec<(Slots, Growth)> {
    judge(&mut Case::new(recording, stacks), Some(FxHashMap::default()))
}

fn judge(case: &mut Case, left_over: Option<FxHashMap<SiteSlot, SiteSlot>>) -> Vec<(Slots, Growth)> {
    let recording = case.recording;
    let Some(rule) = Rule::of(recording) else { return Vec::new() };
    let mut judge = Judge { case, recording, rule, left_over, found: Vec::new() };
    for family in families(recording) {
        let steady = family.into_iter().filter(|slots| !judge.alone(slots)).collect();
        judge.together(steady);
    }
    judge.found
}

/// The places of each call, kind and device.
fn families(recording: &Recording) -> impl Iterator<Item = Vec<Slots>> {
    let mut families = BTreeMap::<(CallId, Kind, Layer, u8, i16), BTreeMap<Place, Slots>>::new();
    for (slot, site) in recording.sites.slots().filter(|(_, site)| !site.is_ignored() && !site.is_segment()) {
        if let Some(kind) = site.kind().filter(|&kind| kind != Kind::Scratch) {
            let family =
                families.entry((site.place.call(), kind, site.layer, site.vendor, site.device)).or_default();
            family.entry(site.place).or_default().push(slot);
        }
    }
    families.into_values().map(|family| family.into_values().collect())
}

fn is_vram(kind: Kind) -> bool {
    kind.occupies_device() || kind == Kind::Runtime
}

impl<'b> Judge<'_, 'b> {
    fn site(&self, slot: SiteSlot) -> &'b SiteRecord {
        &self.recording.sites.0[slot.index()]
    }

    fn stack(&mut self, slots: &Slots) -> Stack {
        self.case.stacks.get(self.site(slots[0]).place.stack())
    }

    /// Returns whether the place climbs by itself.
    fn alone(&mut self, slots: &Slots) -> bool {
        let slots = &self.with_first_run(slots);
        let Some((growth, since)) = self.rule.growth(slots) else { return false };
        let Some(growth) = self.by_its_line(slots, growth, since) else { return true };
        if !self.tell_findings(slots, &growth) {
            let stack = self.stack(slots);
            self.add_finding(slots, stack, growth, &[]);
        }
        true
    }

    /// Puts the growth on the findings that tell of what the sites left, if they left anything.
    fn tell_findings(&mut self, slots: &[SiteSlot], growth: &Growth) -> bool {
        let left_over = self.left_over.get_or_insert_with(|| left_over(self.recording));
        let Some(&teller) = slots.iter().find_map(|slot| left_over.get(slot)) else { return false };
        let Some(site) = self.recording.sites.get(teller) else { return false };
        for finding_type in [FindingType::Leak, FindingType::Held, FindingType::Dangling] {
            let like = self.case.site_finding(finding_type, site);
            if let Some(finding) = like.and_then(|like| self.case.findings.get_mut(&like)) {
                tell(&mut finding.growth, growth);
                break;
            }
        }
        true
    }

    fn add_finding(&mut self, slots: &[SiteSlot], stack: Stack, growth: Growth, examples: &[SiteSlot]) {
        let site = self.site(slots[0]);
        let Some(at_site) = self.case.site_finding(FindingType::Growth, site) else { return };
        self.found.push(([examples, slots].concat(), growth.clone()));
        let scopes = if slots.len() == 1 { at_site.scopes.clone() } else { Vec::new() };
        let mut finding = growth_finding(&at_site, stack, growth);
        finding.keepers = self.case.searches.at_most(slots);
        for &slot in examples {
            let place = self.site(slot).place;
            self.case.relate(&mut finding, Role::Created, place);
        }
        self.case.findings.add(Finding { devices: at_site.devices, scopes, ..finding });
    }
}

/// The climbs of a finding's sites add up. But a view and the array that it pins are one climb, and
/// the array's has the bytes; and a shared climb already has all its sites.
fn tell(told: &mut Option<Growth>, growth: &Growth) {
    let sort = |growth: &Growth| growth.spread.is_none().then_some(growth.peak_bytes > 0);
    match told {
        Some(told) if sort(told).is_some() && sort(told) == sort(growth) => told.absorb(growth.clone()),
        Some(told) if told.bytes_per_second >= growth.bytes_per_second => {}
        _ => *told = Some(growth.clone()),
    }
}

/// A released parent is told of by the finding of what holds it.
fn left_over(recording: &Recording) -> FxHashMap<SiteSlot, SiteSlot> {
    let mut tellers = FxHashMap::default();
    for handle in recording.handles.records().filter(|handle| super::live::is_judged(recording, handle)) {
        tellers.insert(handle.site, handle.site);
        let pinned = recording.parent(handle).filter(|_| handle.has(HandleRecord::PINS_PARENT));
        if let Some(parent) = pinned.filter(|parent| parent.has(HandleRecord::RELEASED)) {
            tellers.entry(parent.site).or_insert(handle.site);
        }
    }
    tellers
}

/// With the kind, call and allocator of `like`.
pub fn growth_finding(like: &Finding, stack: Stack, growth: Growth) -> Finding {
    let usual_advice = super::advice::growth(like.kind, &growth);
    let finding = Finding {
        count: growth.peak_count,
        bytes: growth.peak_bytes,
        allocator: like.allocator.clone(),
        growth: Some(growth),
        ..Finding::new(FindingType::Growth, like.kind, like.call.clone(), stack)
    };
    let advice = super::blocks::advice(&finding).or_else(|| super::caches::advice(&finding));
    Finding { advice: advice.or(Some(usual_advice)), ..finding }
}
