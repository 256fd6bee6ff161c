//! Merges the findings of one cause and site, within a process and across processes.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use crate::{culprit, culprit_frame};
use hipleak_recording::Misuse;
use hipleak_recording::kind::Kind;
use rustc_hash::FxHashMap;

use crate::{Finding, FindingType, Occurrence, Related, Role, Stack, finding_id, site_key};

const MAX_HANDLES: usize = 8;
const MAX_SCOPES: usize = 16;
const MAX_RELATED_PER_ROLE: usize = 4;

type Key = (FindingType, Kind, Option<Misuse>, [Option<String>; 2], u64);

/// An `id`, and its culprit's function, or where that has no name, its offset.
pub type CauseKey = (String, Option<(String, Option<u64>)>);

/// A set of findings in which no two have the same cause and site.
#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    positions: FxHashMap<Key, usize>,
}

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        match self.positions.entry(finding.key()) {
            Entry::Occupied(position) => self.list[*position.get()].absorb(finding),
            Entry::Vacant(position) => {
                position.insert(self.list.len());
                self.list.push(finding);
            }
        }
    }

    /// The one with the type, kind, call and site of `like`.
    pub fn get_mut(&mut self, like: &Finding) -> Option<&mut Finding> {
        self.positions.get(&like.key()).map(|&position| &mut self.list[position])
    }

    /// Leave each one's type, kind, call and stack as they are.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.list.iter_mut()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn into_unsorted(self) -> Vec<Finding> {
        self.list
    }
}

/// Misuse, then whatever grew, then by size. Findings with one [`Finding::cause`] stand together.
pub fn sort(findings: &mut [Finding]) {
    let mut totals = FxHashMap::<CauseKey, (bool, bool, u64, u64)>::default();
    for finding in &*findings {
        let (misuse, grew, bytes, count) = totals.entry(finding.cause()).or_default();
        *misuse |= finding.finding_type == FindingType::Misuse;
        *grew |= finding.grew();
        *bytes = bytes.saturating_add(finding.bytes);
        *count = count.saturating_add(finding.count);
    }
    findings.sort_by_cached_key(|finding| {
        let within_id =
            (Reverse((finding.bytes, finding.count)), finding.finding_type, finding.stack.clone());
        let cause = finding.cause();
        (Reverse(totals[&cause]), cause, within_id)
    });
}

impl Finding {
    /// A finding with its `id`, and nothing counted yet.
    pub fn new(finding_type: FindingType, kind: Kind, call: Option<String>, stack: Stack) -> Finding {
        Finding {
            id: finding_id(finding_type, kind, call.as_deref(), &stack),
            finding_type,
            kind,
            call,
            stack,
            ..Finding::default()
        }
    }

    /// Equal for the findings that are shown as one.
    pub fn cause(&self) -> CauseKey {
        let function =
            |frame: &crate::Frame| (frame.stable_name(), frame.offset.filter(|_| frame.function.is_none()));
        (self.id.clone(), culprit_frame(&self.stack).map(function))
    }

    /// Whether its site kept climbing, which puts it near the top of the report.
    pub fn grew(&self) -> bool {
        self.growth.is_some()
    }

    pub fn is_sustained(&self) -> bool {
        self.growth.as_ref().is_some_and(|growth| growth.sustained)
    }

    /// Whether its count and bytes are what the program still had at the end.
    pub fn is_lost(&self) -> bool {
        matches!(self.finding_type, FindingType::Leak | FindingType::Held | FindingType::Dangling)
    }

    /// The parts of a library's object, or else itself.
    pub fn leaves(&self) -> &[Finding] {
        if self.parts.is_empty() { std::slice::from_ref(self) } else { &self.parts }
    }

    pub fn has_related(&self, role: Role) -> bool {
        self.related.iter().any(|related| related.role == role)
    }

    /// Adds a related stack, unless it has that one, or enough in that role.
    pub fn relate(&mut self, related: Related) {
        let peers = || self.related.iter().filter(|peer| peer.role == related.role);
        let is_same = |peer: &Related| {
            peer.call == related.call
                && (peer.stack == related.stack || site_key(&peer.stack) == site_key(&related.stack))
        };
        if peers().count() < MAX_RELATED_PER_ROLE && !peers().any(is_same) {
            let after_peers = self.related.partition_point(|peer| peer.role <= related.role);
            self.related.insert(after_peers, related);
        }
    }

    /// Says that all of it is in one process, given by its index.
    pub fn place_in(&mut self, process: usize) {
        self.occurrences = vec![Occurrence { process, count: self.count, bytes: self.bytes }];
        self.tests.iter_mut().for_each(|test| test.process = process);
    }

    /// Leaves one share for each test of each process, and names the first tests as scopes.
    pub fn join_tests(&mut self) {
        self.tests.sort_by(|one, other| (&one.name, one.process).cmp(&(&other.name, other.process)));
        self.tests.dedup_by(|later, first| {
            let is_same = (&later.name, later.process) == (&first.name, first.process);
            if is_same {
                first.count = first.count.saturating_add(later.count);
                first.bytes = first.bytes.saturating_add(later.bytes);
            }
            is_same
        });
        let names = self.tests.chunk_by(|one, other| one.name == other.name).map(|run| run[0].name.clone());
        unite(&mut self.scopes, names.take(MAX_SCOPES).collect(), MAX_SCOPES);
    }

    fn key(&self) -> Key {
        (
            self.finding_type,
            self.kind,
            self.misuse,
            [self.call.clone(), self.allocator.clone()],
            site_key(&self.stack),
        )
    }

    /// Each field of a finding that is not part of its key has its rule here.
    pub fn absorb(&mut self, other: Finding) {
        self.outlives_object &= other.outlives_object;
        // One process may show a wrapper for what it is, and another not.
        if culprit(&other.stack) > culprit(&self.stack) {
            self.stack = other.stack;
        }
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.absorb_driver_figures(other.driver_bytes, other.retention);
        self.warmup_count = self.warmup_count.saturating_add(other.warmup_count);
        self.keepers.absorb(other.keepers);
        self.advice = self.advice.take().or(other.advice);
        match (&mut self.growth, other.growth) {
            (Some(growth), Some(other)) => growth.absorb(other),
            (growth, other) => *growth = growth.take().or(other),
        }
        self.parent_kind = self.parent_kind.or(other.parent_kind);
        for (kind, count) in other.children {
            let total = self.children.entry(kind).or_default();
            *total = total.saturating_add(count);
        }
        for related in other.related {
            self.relate(related);
        }
        unite(&mut self.devices, other.devices, usize::MAX);
        unite(&mut self.scopes, other.scopes, MAX_SCOPES);
        self.handles.extend(other.handles);
        self.handles.truncate(MAX_HANDLES);
        self.occurrences.extend(other.occurrences);
        self.tests.extend(other.tests);
    }
}

fn unite<T: Ord>(sorted: &mut Vec<T>, others: Vec<T>, limit: usize) {
    for item in others {
        if let Err(position) = sorted.binary_search(&item)
            && sorted.len() < limit
        {
            sorted.insert(position, item);
        }
    }
}
