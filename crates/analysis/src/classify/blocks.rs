//! Which blocks and segments are judged, and how they are spoken of.

use std::path::Path;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Allocator, FailureRecord, RawFrame, Recording, SiteRecord};
use hipleak_report::wording::bytes;
use hipleak_report::{Finding, FindingType, Frame, PoolUse, Stack, culprit};

use super::wording;
use crate::libraries::{Blocks, Pool, pool_of};

/// A full pool always has some scraps free. Up to this part of it, they are not the cause.
const SLACK_DIVISOR: u64 = 20;

/// Whether a site's live handles are a finding. At the end of a run a framework's blocks are not: a
/// model in a global is normal. At a moment of the run, blocks stand for their segments.
pub fn is_judged(recording: &Recording, site: &SiteRecord) -> bool {
    let Some(allocator) = recording.allocator(site) else { return !is_unseen_segment(recording, site) };
    let is_moment = recording.is_excerpt || recording.is_in_mid_run();
    match site.is_segment() {
        true => !allocator.keeps_segments && !is_moment && recording.shows_every_release(),
        false => allocator.is_declared || allocator.blocks_are_owed || is_moment,
    }
}

/// Whether it is memory that the library of a pool which we could not get into has asked for itself,
/// and will keep. Outside a snapshot, that would be a finding of every healthy program.
fn is_unseen_segment(recording: &Recording, site: &SiteRecord) -> bool {
    let mut pools = recording.allocators.values().filter(|pool| pool.keeps_segments);
    pools.any(|pool| {
        pool.unrecognised.as_ref().is_some_and(|library| {
            !recording.is_in_mid_run()
                && site.occupied_device().is_some()
                && recording
                    .stack(site.place.stack())
                    .first()
                    .is_some_and(|frame| is_in(recording, frame, library))
        })
    })
}

pub fn is_in(recording: &Recording, frame: &RawFrame, library: &str) -> bool {
    let name = Path::new(library).file_name();
    matches!(frame, RawFrame::Native { module, .. }
        if recording.modules.get(module).is_some_and(|module| module.path.file_name() == name))
}

/// None for a site of anything but blocks.
pub fn allocator_name(recording: &Recording, site: &SiteRecord) -> Option<String> {
    recording.allocator(site).filter(|_| site.is_block()).map(|allocator| allocator.name.clone())
}

fn framework(call: Option<&str>, allocator: Option<&str>) -> Option<(&'static Pool, &'static Blocks)> {
    pool_of(allocator.filter(|_| !declares(call))?)
}

/// An arena may have a framework's name, so only the call tells them apart.
fn declares(call: Option<&str>) -> bool {
    matches!(call, Some("hipleak_block_alloc" | "hipleak_block_free"))
}

pub fn is_frameworks(finding: &Finding) -> bool {
    finding.allocator.is_some() && !declares(finding.call.as_deref())
}

/// What a user calls one handle, such as `tensor` for a block of PyTorch's.
pub fn noun(kind: Kind, call: Option<&str>, allocator: Option<&str>) -> &'static str {
    framework(call, allocator).map_or_else(|| wording::noun(kind), |(_, blocks)| &blocks.noun)
}

pub fn noun_of(finding: &Finding) -> &'static str {
    noun(finding.kind, finding.call.as_deref(), finding.allocator.as_deref())
}

/// As in ` of the arena "fields"`, or nothing.
pub fn of_arena(finding: &Finding) -> String {
    let arena = finding.allocator.as_deref().filter(|_| !is_frameworks(finding));
    arena.map(|name| format!(" of the arena \"{name}\"")).unwrap_or_default()
}

pub fn title(allocator: &Allocator) -> String {
    match pool_of(&allocator.name).filter(|_| !allocator.is_declared) {
        Some((pool, _)) => pool.name.clone(),
        None => format!("the arena \"{}\"", allocator.name),
    }
}

/// None for a finding about anything but blocks.
pub fn advice(finding: &Finding) -> Option<String> {
    let name = finding.allocator.as_deref()?;
    if finding.growth.as_ref().is_some_and(|growth| growth.is_in_size_alone()) {
        return Some(format!(
            "Each {} made here is larger than the last. Bound whatever decides its size.",
            noun_of(finding)
        ));
    }
    Some(match framework(finding.call.as_deref(), Some(name)) {
        Some((_, blocks)) => blocks.advice.clone(),
        None if finding.finding_type == FindingType::Growth => {
            format!(
                "Give each block back to the arena \"{name}\" when its step is done, or bound what keeps it."
            )
        }
        None => format!(
            "Give each block back to the arena \"{name}\" when you are done with it, on error paths too. If the arena \
             drops all its blocks at once, call hipleak_arena_reset there, before its memory is freed."
        ),
    })
}

/// A framework's block without the native frames under its Python ones, which split one line into many sites.
pub fn without_native_frames(site: &SiteRecord, stack: Stack) -> Stack {
    match site.is_block() && stack.iter().any(|frame| frame.interpreted) {
        true => stack.iter().skip_while(|frame| frame.library && !frame.interpreted).cloned().collect(),
        false => stack,
    }
}

/// A block's stack from the user's Python line outward.
pub fn from_line(site: &SiteRecord, stack: Stack) -> Stack {
    let is_line = |frame: &Frame| frame.interpreted && site.is_block();
    culprit(&stack)
        .filter(|&depth| is_line(&stack[depth]))
        .map_or_else(|| stack.clone(), |depth| stack[depth..].into())
}

/// None where no allocator had any of the memory that ran out.
pub fn pool_use(recording: &Recording, failure: &FailureRecord) -> Option<PoolUse> {
    let (in_use_bytes, reserved_bytes) = (failure.pool.in_use_bytes, failure.pool.reserved_bytes);
    let allocator = recording.allocators.get(&failure.pool.allocator);
    let free = reserved_bytes.saturating_sub(in_use_bytes);
    let fragmented =
        allocator.is_some() && free >= failure.requested_bytes.max(reserved_bytes / SLACK_DIVISOR).max(1);
    let figures = format!("{} in use, of {} reserved", bytes(in_use_bytes), bytes(reserved_bytes));
    let summary = match allocator {
        None if reserved_bytes == 0 => return None,
        None => format!(
            "Pools and arenas had {figures}. They could not lend the other {} to this call.",
            bytes(free)
        ),
        Some(allocator) if fragmented => {
            let advice = pool_of(&allocator.name).map_or("", |(_, blocks)| &blocks.if_fragmented);
            let title = title(allocator);
            format!(
                "The memory was only fragmented: {title} had {figures}, and no free piece was large enough. {advice}"
            )
        }
        Some(allocator) => {
            format!("The memory was full: {} had {figures}, and could get no more.", title(allocator))
        }
    };
    Some(PoolUse { in_use_bytes, reserved_bytes, fragmented, summary })
}
