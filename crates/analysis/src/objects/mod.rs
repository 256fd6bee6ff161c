//! Makes one finding of all that a library made under one call, and later for the same object.
//!
//! It follows the suppressions, since a library's caches lie among its objects' parts.

mod lines;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;

use hipleak_recording::kind::Kind;
use hipleak_report::wording::frame_name;
use hipleak_report::{
    Finding, FindingType, Frame, LibraryObject, Occurrence, Related, Role, Stack, site_key,
};
use rustc_hash::FxHashMap;

pub(crate) use self::lines::gather as gather_lines;
use crate::classify::{pool_advice, wording};
use crate::library_entry::{Entries, Entry, KnownCall, unknown_advice};

/// Each later call is compared with so many objects at most.
const MAX_CANDIDATES: usize = 256;

/// What was made by one call into a library, from one site.
struct LibraryCall {
    entry: Entry,
    /// From the entry outward.
    stack: Stack,
    parts: Vec<Finding>,
    later: Vec<LibraryCall>,
}

/// Leaves the findings in no order.
pub fn gather(findings: &mut Vec<Finding>) {
    lines::gather(findings);
    let (mut entries, mut calls, mut positions) = (Entries::default(), Vec::new(), FxHashMap::default());
    for finding in mem::take(findings) {
        let Some(entry) = may_be_part(&finding).then(|| entries.of(&finding.stack)).flatten() else {
            findings.push(finding);
            continue;
        };
        let stack = from_entry(&finding.stack, entry);
        let position = *positions.entry((finding.finding_type, site_key(&stack))).or_insert(calls.len());
        if position == calls.len() {
            calls.push(LibraryCall { entry, stack, parts: Vec::new(), later: Vec::new() });
        }
        calls[position].parts.push(finding);
    }
    calls.sort_by_cached_key(|call| (!call.entry.creates(), call.oldest_handle()));
    let (mut objects, mut others) = (Vec::<LibraryCall>::new(), Vec::new());
    for call in calls {
        match call.entry.known {
            Some(KnownCall { creates: true, .. }) => objects.push(call),
            Some(_) => match owner(&call, &objects) {
                Some(owner) => objects[owner].later.push(call),
                // Some objects take nothing until they are used. In the user's own build, it may
                // as well be a leak of that call's.
                None if call.parts[0].stack[call.entry.depth].library => objects.push(call),
                None => findings.extend(call.parts),
            },
            None if call.parts.len() > 1 => others.push(call),
            None => findings.extend(call.parts),
        }
    }
    findings.extend(objects.into_iter().chain(others).map(LibraryCall::into_finding));
}

/// Takes back what [`gather`] did.
pub fn scatter(findings: &mut Vec<Finding>) {
    for finding in mem::take(findings) {
        if finding.parts.is_empty() {
            findings.push(Finding { object: None, ..finding })
        } else {
            findings.extend(finding.parts)
        }
    }
}

fn may_be_part(finding: &Finding) -> bool {
    let is_spread = finding.growth.as_ref().is_some_and(|growth| growth.spread.is_some());
    let piles_up = match finding.finding_type {
        FindingType::Leak | FindingType::Held => true,
        FindingType::Growth => !is_spread && finding.growth_of.is_none(),
        _ => false,
    };
    piles_up && finding.allocator.is_none() && !finding.suppressed && !finding.outlives_object
}

/// The entry stands for all its lines.
fn from_entry(stack: &[Frame], entry: Entry) -> Stack {
    let offset = stack[entry.depth].function.is_none().then_some(0);
    let function = Frame {
        line: None,
        offset,
        library: true,
        wrapper: true,
        tail_call: false,
        ..stack[entry.depth].clone()
    };
    let frames = [function].into_iter().chain(stack[entry.depth + 1..].iter().cloned());
    frames.map(|frame| Frame { started_thread: false, ..frame }).collect()
}

/// The object that a later call added to: the one whose making shares the most callers with it.
fn owner(call: &LibraryCall, objects: &[LibraryCall]) -> Option<usize> {
    let shared = |object: &LibraryCall| {
        let pairs = call.stack[1..].iter().rev().zip(object.stack[1..].iter().rev());
        let same = pairs.clone().take_while(|(one, other)| one == other).count();
        2 * same + pairs.skip(same).take(1).filter(|(one, other)| one.function == other.function).count()
    };
    let fits = |object: &LibraryCall| {
        call.entry.is_for_same_kind(object.entry)
            && call.parts[0].finding_type == object.parts[0].finding_type
            && call.processes().all(|process| object.processes().any(|other| other == process))
            // Without a creation, only one function's calls are taken for one object's.
            && (object.entry.creates() || shared(object) + 3 >= 2 * call.stack.len().max(object.stack.len()))
    };
    let mut candidates: Vec<_> =
        (0..objects.len().min(MAX_CANDIDATES)).filter(|&at| fits(&objects[at])).collect();
    // Among equals, the last that was made before it.
    let age =
        |object: &LibraryCall| object.oldest_handle().filter(|&oldest| Some(oldest) < call.oldest_handle());
    candidates.sort_by_cached_key(|&at| (shared(&objects[at]), age(&objects[at])));
    candidates.pop()
}

impl LibraryCall {
    fn oldest_handle(&self) -> Option<u64> {
        self.parts.iter().flat_map(|part| &part.handles).map(|handle| handle.id).min()
    }

    fn processes(&self) -> impl Iterator<Item = usize> {
        self.parts[0].occurrences.iter().map(|occurrence| occurrence.process)
    }

    fn entry_name(&self) -> String {
        let frame = &self.stack[0];
        match frame.function {
            Some(_) => frame_name(frame),
            None => format!("a call into {}", frame.module_name().unwrap_or("a library")),
        }
    }

    fn into_finding(self) -> Finding {
        let (entry, known) = (self.entry_name(), self.entry.known);
        let counts = counts(&self.parts, known);
        // Its id must hold whichever parts another build of the library makes.
        let mut finding =
            Finding::new(self.parts[0].finding_type, Kind::Device, Some(entry.clone()), self.stack);
        let mut parts = self.parts;
        for later in self.later {
            finding.relate(Related {
                role: Role::PartCreated,
                call: Some(later.entry_name()),
                stack: later.stack,
            });
            parts.extend(later.parts);
        }
        parts.sort_by_cached_key(|part| (Reverse((part.bytes, part.count)), part.kind, part.stack.clone()));
        let mut occurrences = BTreeMap::new();
        for part in &parts {
            finding.absorb(Finding {
                stack: Stack::default(),
                related: Vec::new(),
                occurrences: Vec::new(),
                ..part.clone()
            });
            for &Occurrence { process, bytes, .. } in &part.occurrences {
                let count = counts.get(&Some(process)).copied().unwrap_or(1);
                let share = occurrences.entry(process).or_insert(Occurrence { process, count, bytes: 0 });
                share.bytes = share.bytes.saturating_add(bytes);
            }
        }
        let (handles, count) = (finding.count.max(1), counts.into_values().fold(0, u64::saturating_add));
        let in_objects =
            |of_handles: u64| (u128::from(of_handles) * u128::from(count) / u128::from(handles)) as u64;
        if let Some(growth) = &mut finding.growth {
            growth.count_per_second *= count as f64 / handles as f64;
            growth.peak_count = in_objects(growth.peak_count);
        }
        (finding.kind, finding.count, finding.warmup_count) =
            (parts[0].kind, count, in_objects(finding.warmup_count));
        (finding.parent_kind, finding.children, finding.occurrences) =
            (None, BTreeMap::new(), occurrences.into_values().collect());
        finding.advice = match known {
            Some(known) => Some(destroy_advice(known)),
            None if finding.finding_type != FindingType::Leak
                || parts[0].stack.iter().any(|frame| frame.interpreted) =>
            {
                parts[0].advice.clone()
            }
            None => pool_advice(&parts[0]).or_else(|| Some(unknown_advice(&entry))),
        };
        finding.object = Some(LibraryObject {
            entry,
            noun: known.map(|known| format!("{} {}", known.library.name_in(&parts[0]), known.object.noun)),
            destroy: known.map(|known| known.object.destroy.clone()),
            at_most: count > 1 && known.is_some_and(|known| known.object.repeats_parts),
            made_here: known.is_none_or(|known| known.creates),
        });
        finding.parts = parts;
        finding.join_tests();
        finding.summary = wording::summary(&finding).unwrap_or_default();
        finding
    }
}

/// How many objects the parts stand for in each process, or of an unknown library, how many handles.
fn counts(parts: &[Finding], known: Option<KnownCall>) -> BTreeMap<Option<usize>, u64> {
    let mut counts = BTreeMap::<_, Vec<u64>>::new();
    for part in parts {
        let shares = part.occurrences.iter().map(|share| (Some(share.process), share.count));
        let devices =
            if known.is_some_and(|known| known.object.spans_devices) { part.devices.len() } else { 1 };
        for (process, count) in shares.chain(part.occurrences.is_empty().then_some((None, part.count))) {
            counts.entry(process).or_default().push(count.div_ceil(devices.max(1) as u64));
        }
    }
    let count = |counts: Vec<u64>| {
        if known.is_some() { objects_among(counts) } else { counts.into_iter().fold(0, u64::saturating_add) }
    };
    counts.into_iter().map(|(process, counts)| (process, count(counts))).collect()
}

/// Most of an object's parts are made once for it. A few are made in a loop, or shared by all.
pub(crate) fn objects_among(mut counts: Vec<u64>) -> u64 {
    counts.sort_unstable();
    counts.chunk_by(u64::eq).max_by_key(|run| (run.len(), Reverse(run[0]))).map_or(1, |run| run[0])
}

fn destroy_advice(KnownCall { object, .. }: KnownCall) -> String {
    let more = object.advice.as_ref().map(|advice| format!(" {advice}")).unwrap_or_default();
    format!(
        "Call {} on each {} when you are done with it, on error paths too.{more}",
        object.destroy, object.noun
    )
}
