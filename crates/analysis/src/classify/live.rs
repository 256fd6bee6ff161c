//! What the program never gave back: `leak`, `held` and `dangling`.
//!
//! One cause gives one finding, and each byte is counted once. So a view of a leaked parent is
//! part of the parent's finding, and a released parent's bytes go to the oldest handle that pins it.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use hipleak_recording::kind::Kind;
use hipleak_recording::{
    Cause, HandleId, HandleRecord, Place, Recording, SiteSlot, TestCaseRecord, TestCases,
};
use hipleak_report::{FindingType, HandleSample, Role, TestShare};
use rustc_hash::FxHashMap;

use super::{Case, advice, causes};

/// Real chains are three long: a texture, its view and their mipmap. A damaged file's may not end.
const MAX_ANCESTORS: usize = 8;
const MAX_SAMPLES: usize = 8;

/// What the handles of one finding have in common. Those that differ only in their related stacks merge later.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Circumstances {
    site: SiteSlot,
    finding_type: FindingType,
    reset: Place,
    released_late: Place,
    parent_kind: Option<Kind>,
    parent_created: Place,
    parent_released: Place,
}

#[derive(Default)]
struct Tally {
    /// By the numbers of the cases that made them.
    tests: BTreeMap<u64, TestShare>,
    count: u64,
    bytes: u64,
    driver_bytes: Option<u64>,
    /// The ids and values of the oldest handles.
    samples: Vec<(HandleId, u64)>,
    /// Views, textures and surfaces that are part of this finding, by their sites.
    children: BTreeMap<(Kind, Place), u64>,
    causes: BTreeSet<(Cause, Place)>,
}

impl Tally {
    fn count(&mut self, handle: &HandleRecord) {
        self.count += 1;
        self.causes.extend(handle.cause());
        let position = self.samples.partition_point(|&(id, _)| id < handle.id);
        if position < MAX_SAMPLES {
            self.samples.insert(position, (handle.id, handle.handle));
            self.samples.truncate(MAX_SAMPLES);
        }
    }

    fn add_to_test(&mut self, test: Option<&TestCaseRecord>, cases: &TestCases, count: u64, bytes: u64) {
        let Some(test) = test else { return };
        let new = || TestShare { name: test.name(), ending: cases.ending_of(test), ..TestShare::default() };
        let share = self.tests.entry(test.number).or_insert_with(new);
        (share.count, share.bytes) = (share.count + count, share.bytes.saturating_add(bytes));
    }

    fn add_bytes(&mut self, bytes: u64, cost: Option<&u64>) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.driver_bytes = self.driver_bytes.into_iter().chain(cost.copied()).reduce(u64::saturating_add);
    }
}

/// A released parent's memory, and the oldest live handle that keeps it allocated.
struct PinnedBytes {
    bytes: u64,
    holder_id: HandleId,
    circumstances: Circumstances,
}

struct Handles<'a> {
    recording: &'a Recording,
}

pub fn find(case: &mut Case) {
    let recording = case.recording;
    if recording.process.is_death_test() {
        return;
    }
    let (handles, cases) = (Handles { recording }, TestCases::of(recording));
    let mut tallies = FxHashMap::<Circumstances, Tally>::default();
    let mut claims = FxHashMap::<HandleId, PinnedBytes>::default();
    let costs = super::accounting::costs(recording);
    let in_blocks = bytes_in_blocks(recording);
    let blocked = causes::blocked_reservations(recording);
    let mut unexplained = 0u64;
    for handle in recording.handles.records().filter(|handle| is_judged(recording, handle)) {
        let Some(kind) = handles.kind(handle) else {
            unexplained += 1;
            continue;
        };
        if handles.is_borrowed(handle) {
            continue;
        }
        if let Some(mapping) = blocked.get(&handle.id) {
            let tally = tallies.entry(handles.circumstances(mapping)).or_default();
            *tally.children.entry((kind, handles.created(handle))).or_default() += 1;
            tally.causes.extend(handle.cause());
            continue;
        }
        if let Some(owner) = handles.owner(handle) {
            let children = &mut tallies.entry(handles.circumstances(owner)).or_default().children;
            *children.entry((kind, handles.created(handle))).or_default() += 1;
            continue;
        }
        let circumstances = handles.circumstances(handle);
        let tally = tallies.entry(circumstances).or_default();
        let bytes_before = tally.bytes;
        tally.count(handle);
        match handles.pinned_memory(handle) {
            None if kind == Kind::VmmRange || kind.can_dangle() => {}
            None => match in_blocks.get(&handle.id) {
                Some(&blamed) => tally.add_bytes(handle.bytes.saturating_sub(blamed), None),
                None => tally.add_bytes(handle.bytes, costs.get(&handle.id)),
            },
            Some(memory) if memory.has(HandleRecord::RELEASED) => {
                let claim = PinnedBytes { bytes: memory.bytes, holder_id: handle.id, circumstances };
                if claims.get(&memory.id).is_none_or(|earlier| earlier.holder_id > handle.id) {
                    claims.insert(memory.id, claim);
                }
            }
            // The memory's own finding counts it.
            Some(_) => {}
        }
        tally.add_to_test(cases.maker_of(handle.id), &cases, 1, tally.bytes - bytes_before);
    }
    for (memory, claim) in claims {
        let tally = tallies.entry(claim.circumstances).or_default();
        tally.add_bytes(claim.bytes, costs.get(&memory));
        tally.add_to_test(cases.maker_of(claim.holder_id), &cases, 0, claim.bytes);
    }
    let mut tallies: Vec<_> = tallies.into_iter().filter(|(_, tally)| tally.count > 0).collect();
    tallies.sort_unstable_by_key(|(circumstances, tally)| (tally.samples.first().copied(), *circumstances));
    for (circumstances, tally) in tallies {
        report(case, circumstances, tally);
    }
    if unexplained > 0 {
        case.add_gap(&format!(
            "{unexplained} live handles have no site or kind that this hipleak knows; \
             the recording is damaged, or from a newer hipleak"
        ));
    }
}

fn report(case: &mut Case, circumstances: Circumstances, tally: Tally) {
    let Some(site) = case.recording.sites.get(circumstances.site) else { return };
    let Some(mut finding) = case.site_finding(circumstances.finding_type, site) else { return };
    (finding.count, finding.bytes, finding.parent_kind) =
        (tally.count, tally.bytes, circumstances.parent_kind);
    finding.driver_bytes = tally.driver_bytes;
    finding.keepers = case.searches.at_most(&[circumstances.site]);
    finding.tests = tally.tests.into_values().collect();
    let samples =
        tally.samples.iter().map(|&(id, value)| HandleSample { id: id.0, address: format!("{value:#x}") });
    finding.handles = samples.collect();
    case.relate(&mut finding, Role::ParentCreated, circumstances.parent_created);
    case.relate(&mut finding, Role::ParentReleased, circumstances.parent_released);
    let ends_context =
        case.recording.facts(circumstances.reset.call()).is_some_and(|facts| facts.ends_context);
    case.relate(&mut finding, Role::ReleasedLate, circumstances.released_late);
    if !site.is_block() {
        case.relate(
            &mut finding,
            if ends_context { Role::ContextEnded } else { Role::Reset },
            circumstances.reset,
        );
    }
    for ((kind, place), count) in tally.children {
        *finding.children.entry(kind).or_default() += count;
        if kind != Kind::VmmRange {
            case.relate(&mut finding, Role::ChildCreated, place);
        }
    }
    for (cause, place) in tally.causes {
        case.relate(&mut finding, causes::role(cause), place);
    }
    finding.advice = Some(advice::unreleased(&finding, site.runtime, case.recording));
    case.findings.add(finding);
}

/// Whether it is a finding for being live.
pub fn is_judged(recording: &Recording, handle: &HandleRecord) -> bool {
    handle.is_owed()
        && recording.sites.get(handle.site).is_none_or(|site| super::blocks::is_judged(recording, site))
}

/// By the id of each arena's segment, the bytes that the findings of its blocks have.
fn bytes_in_blocks(recording: &Recording) -> FxHashMap<HandleId, u64> {
    let mut bytes = FxHashMap::<HandleId, u64>::default();
    let is_arenas = |handle: &&HandleRecord| {
        recording
            .sites
            .get(handle.site)
            .is_some_and(|site| site.occupied_device().is_some() && site.is_block())
    };
    for block in recording.handles.records().filter(|handle| handle.is_owed()).filter(is_arenas) {
        if let Some(segment) = recording.parent(block) {
            let total = bytes.entry(segment.id).or_default();
            *total = total.saturating_add(block.bytes);
        }
    }
    bytes
}

impl<'a> Handles<'a> {
    fn kind(&self, handle: &HandleRecord) -> Option<Kind> {
        self.recording.sites.get(handle.site)?.kind()
    }

    fn created(&self, handle: &HandleRecord) -> Place {
        self.recording.sites.get(handle.site).map(|site| site.place).unwrap_or_default()
    }

    /// A view that no call releases is followed only to catch a use after its array's end.
    fn is_borrowed(&self, handle: &HandleRecord) -> bool {
        self.recording.sites.get(handle.site).is_some_and(|site| {
            site.kind() == Some(Kind::View) && self.recording.api(site.runtime).views_are_borrowed
        })
    }

    fn can_dangle(&self, handle: &HandleRecord) -> bool {
        self.kind(handle).is_some_and(Kind::can_dangle)
    }

    /// The unreleased ancestor whose finding a view, texture or surface is part of.
    fn owner(&self, handle: &'a HandleRecord) -> Option<&'a HandleRecord> {
        let step = |child: &&'a HandleRecord| {
            let parent = self.recording.parent(child).filter(|_| self.can_dangle(child))?;
            (parent.is_owed() && self.kind(parent).is_some()).then_some(parent)
        };
        successors(step(&handle), step).take(MAX_ANCESTORS).last()
    }

    /// The outermost ancestor with memory that the handle keeps allocated. A mapping's bytes are
    /// its physical handle's, whether or not it pins them.
    fn pinned_memory(&self, handle: &'a HandleRecord) -> Option<&'a HandleRecord> {
        let step = |child: &&'a HandleRecord| {
            let parent = self.recording.parent(child)?;
            let shares =
                self.kind(child) == Some(Kind::VmmMapping) && self.kind(parent) == Some(Kind::VmmHandle);
            (shares || child.has(HandleRecord::PINS_PARENT)).then_some(parent)
        };
        let has_memory = |ancestor: &&HandleRecord| {
            ancestor.bytes > 0 && !matches!(self.kind(ancestor), Some(Kind::Pool | Kind::VmmRange))
        };
        successors(step(&handle), step).take(MAX_ANCESTORS).filter(has_memory).last()
    }

    fn circumstances(&self, handle: &HandleRecord) -> Circumstances {
        let was_reset = handle.has(HandleRecord::RESET);
        let reset = if was_reset { handle.released } else { Place::default() };
        let released = self.recording.parent(handle).filter(|parent| parent.has(HandleRecord::RELEASED));
        let pool = self.recording.pools.follow(handle.pool);
        let destroyed_pool = pool.filter(|pool| pool.destroyed.known().is_some() && pool.destroyed != reset);
        let (parent_kind, parent_created, parent_released) = match (released, destroyed_pool) {
            (Some(parent), _) => (self.kind(parent), self.created(parent), parent.released),
            (None, Some(pool)) if self.kind(handle) != Some(Kind::Pool) => {
                (Some(Kind::Pool), pool.created, pool.destroyed)
            }
            _ => Default::default(),
        };
        let finding_type = match (was_reset, self.recording.shows_every_release()) {
            (false, false) => FindingType::Held,
            (false, true) if released.is_some() && self.can_dangle(handle) => FindingType::Dangling,
            _ => FindingType::Leak,
        };
        let released_late =
            if handle.has(HandleRecord::RELEASED_LATE) { handle.released } else { Place::default() };
        Circumstances {
            site: handle.site,
            finding_type,
            reset,
            released_late,
            parent_kind,
            parent_created,
            parent_released,
        }
    }
}
