//! Sites that keep more and more: a `growth` finding, or a word on the `leak` that they already are.

mod rule;
mod track;

use std::collections::BTreeMap;
use std::slice;

use hipleak_recording::kind::Kind;
use hipleak_recording::{CallId, HandleRecord, Place, Recording, SiteRecord};
use hipleak_report::{Finding, FindingType, Growth, Role, Spread, Stack, site_key};
use rustc_hash::FxHashMap;

use self::track::Track;
use super::Case;
use super::clock::Clock;
use super::warm_up::Later;

/// Sites that climb only together must do so by this many handles. Fewer is lazy set-up.
const MIN_SPREAD_HANDLES: u64 = 16;
/// Sites that are too young for a history are named only up to here.
const MAX_YOUNG_SITES: usize = 1024;

/// The slots of the sites at one place, which differ only in their scope or runtime.
type Slots = Vec<u32>;

struct Judge<'a, 'b> {
    case: &'a mut Case<'b>,
    recording: &'b Recording,
    clock: Clock,
    /// For each site with handles left, the site whose finding tells of them.
    left_over: Option<FxHashMap<u32, u32>>,
}

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let Some(clock) = Clock::of(recording) else { return };
    let mut families = BTreeMap::<(CallId, Kind, i16), BTreeMap<Place, Slots>>::new();
    for (slot, site) in recording.sites.slots().filter(|(_, site)| !site.is_ignored()) {
        if let Some(kind) = site.kind().filter(|&kind| kind != Kind::Scratch) {
            families
                .entry((site.place.call(), kind, site.device))
                .or_default()
                .entry(site.place)
                .or_default()
                .push(slot);
        }
    }
    let mut judge = Judge { case, recording, clock, left_over: None };
    for family in families.into_values() {
        let steady = family.into_values().filter(|slots| !judge.alone(slots)).collect();
        judge.together(steady);
    }
}

impl<'b> Judge<'_, 'b> {
    fn site(&self, slot: u32) -> &'b SiteRecord {
        &self.recording.sites.0[slot as usize]
    }

    fn track<'s>(&self, slots: impl IntoIterator<Item = &'s u32>) -> Track {
        Track::of(slots.into_iter().map(|&slot| self.site(slot)), self.recording, self.clock)
    }

    fn stack(&mut self, slots: &Slots) -> Stack {
        self.case.stacks.get(self.site(slots[0]).place.stack())
    }

    /// Returns whether the place climbs by itself.
    fn alone(&mut self, slots: &Slots) -> bool {
        let Some(growth) = self.growth(slots) else { return false };
        if !self.tell_findings(slots, &growth) {
            let stack = self.stack(slots);
            self.add_finding(slots, stack, growth, &[]);
        }
        true
    }

    /// Judges places of one call, kind and device, by their innermost native caller.
    fn together(&mut self, mut places: Vec<Slots>) {
        let kept_later = places.iter().map(|slots| self.track(slots).kept_later());
        if kept_later.fold(0, u64::saturating_add) < MIN_SPREAD_HANDLES {
            return;
        }
        places.sort_unstable();
        let keeps: Vec<bool> = places.iter().map(|slots| self.track(slots).has_kept_any()).collect();
        let young = keeps.iter().rposition(|&keeps| keeps).map_or(0, |last| last + 1);
        let mut callers = BTreeMap::<_, Vec<Slots>>::new();
        for (position, slots) in places.into_iter().enumerate() {
            if keeps[position] || (young..young + MAX_YOUNG_SITES).contains(&position) {
                let stack = self.stack(&slots);
                let caller = stack.iter().find(|frame| !frame.interpreted).or(stack.first());
                let key = caller.map(|frame| (site_key(slice::from_ref(frame)), frame.offset));
                callers.entry(key).or_default().push(slots);
            }
        }
        for places in callers.into_values().filter(|places| places.len() > 1) {
            self.spread(&places);
        }
    }

    fn spread(&mut self, places: &[Slots]) {
        let all = places.concat();
        let Some(mut growth) = self.growth(&all) else { return };
        if self.track(&all).kept_later() < MIN_SPREAD_HANDLES {
            return;
        }
        let first = self.stack(&places[0]);
        let shared = places.iter().map(|slots| {
            let stack = self.stack(slots);
            let pairs = first.chunks(1).zip(stack.chunks(1));
            pairs.take_while(|(one, other)| site_key(one) == site_key(other)).count()
        });
        let shared_frames = shared.min().unwrap_or(0).max(1).min(first.len());
        growth.spread = Some(Spread { sites: places.len() as u64, shared_frames });
        let climbers: Vec<_> = places.iter().filter(|slots| self.track(*slots).kept_later() > 0).collect();
        let told = climbers.iter().filter(|slots| self.tell_findings(slots, &growth)).count();
        if 2 * told <= climbers.len() {
            let examples: Vec<_> = climbers.iter().rev().take(2).map(|slots| slots[0]).collect();
            self.add_finding(&all, first[..shared_frames].into(), growth, &examples);
        }
    }

    fn growth(&self, slots: &[u32]) -> Option<Growth> {
        let mut growth = self.track(slots).growth(Later::of(self.clock).clock())?;
        let site = self.site(slots[0]);
        let is_vram = site.kind().is_some_and(|kind| kind.occupies_device() || kind == Kind::Runtime);
        let device = site.device().and_then(|ordinal| self.recording.device(ordinal));
        growth.seconds_to_full = device
            .filter(|device| is_vram && device.total_bytes > 0 && growth.bytes_per_second > 0.0)
            .map(|device| {
                device.total_bytes.saturating_sub(device.peak_bytes) as f64 / growth.bytes_per_second
            });
        Some(growth)
    }

    /// Puts the growth on the findings that tell of what the sites left, if they left anything.
    fn tell_findings(&mut self, slots: &[u32], growth: &Growth) -> bool {
        let left_over = self.left_over.get_or_insert_with(|| left_over(self.recording));
        let Some(&teller) = slots.iter().find_map(|slot| left_over.get(slot)) else { return false };
        let Some(site) = self.recording.sites.get(teller) else { return false };
        for finding_type in [FindingType::Leak, FindingType::Held, FindingType::Dangling] {
            let like = self.case.site_finding(finding_type, site);
            if let Some(finding) = like.and_then(|like| self.case.findings.get_mut(&like)) {
                // A view and the array that it pins are one climb, and the array's has the bytes.
                if finding.growth.as_ref().is_none_or(|told| told.bytes_per_second < growth.bytes_per_second)
                {
                    finding.growth = Some(growth.clone());
                }
                break;
            }
        }
        true
    }

    fn add_finding(&mut self, slots: &[u32], stack: Stack, growth: Growth, examples: &[u32]) {
        let site = self.site(slots[0]);
        let Some(at_site) = self.case.site_finding(FindingType::Growth, site) else { return };
        let scopes = if slots.len() == 1 { at_site.scopes } else { Vec::new() };
        let mut finding = growth_finding(at_site.kind, at_site.call, stack, growth);
        for &slot in examples {
            let place = self.site(slot).place;
            self.case.relate(&mut finding, Role::Created, place);
        }
        self.case.findings.add(Finding { devices: at_site.devices, scopes, ..finding });
    }
}

/// A released parent is told of by the finding of what holds it.
fn left_over(recording: &Recording) -> FxHashMap<u32, u32> {
    let mut tellers = FxHashMap::default();
    for handle in recording.handles.records().filter(|handle| super::live::is_owed(handle)) {
        tellers.insert(handle.site, handle.site);
        let pinned = recording.parent(handle).filter(|_| handle.has(HandleRecord::PINS_PARENT));
        if let Some(parent) = pinned.filter(|parent| parent.has(HandleRecord::RELEASED)) {
            tellers.entry(parent.site).or_insert(handle.site);
        }
    }
    tellers
}

pub fn growth_finding(kind: Kind, call: Option<String>, stack: Stack, growth: Growth) -> Finding {
    let finding = Finding::new(FindingType::Growth, kind, call, stack);
    Finding {
        count: growth.peak_count,
        bytes: growth.peak_bytes,
        advice: super::caches::advice(&finding).or_else(|| Some(super::advice::growth(kind, &growth))),
        growth: Some(growth),
        ..finding
    }
}
