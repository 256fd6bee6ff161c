//! VRAM that the runtime piles up under a repeated call. It knows of no particular bug.
//!
//! A finding fails the gate and blames somebody else's code, so each doubt counts against it.
//! `docs/vram.md` gives the rules in words.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, Cause, Part, PileRecord, Place, Recording, RuntimeId, SiteRecord};
use hipleak_report::wording::{bytes, counted};
use hipleak_report::{Finding, FindingType, Retention, Role, site_key};

use super::parts::outside_runtime;
use super::wording::{noun, on_devices};
use super::{Case, causes};
use crate::libraries::LIBRARIES;

const MIN_BYTES: u64 = 1 << 20;
const MIN_BYTES_FOR_NOTE: u64 = 32 << 20;
/// How often the pile must have risen, where the program released a handle each time.
const MIN_RISES: u64 = 8;
/// The same for a call that makes no handle, where less is known.
const MIN_RISES_WITHOUT_HANDLE: u64 = 16;
/// The runtime may set up this many pieces for each thread, stream, executable graph or module.
const PIECES_PER_OWNER: u64 = 8;
/// A reserve may be this many times what its call ever used at once, for each of them.
const RESERVES_PER_OWNER: u64 = 2;
/// A few large pieces can fill a device.
const LARGE_RESERVE_BYTES: u64 = 256 << 20;
const MIN_RISES_OF_LARGE_RESERVE: u64 = 4;
/// More than the runtime sets up for itself in a first call.
const MIN_BYTES_OF_ONE_FAILURE: u64 = 32 << 20;

/// The runtime carves smaller handles from blocks of this size.
const SHARED_BLOCK_BYTES: u64 = 2 << 20;

const CLOSE_THE_DESCRIPTOR: &str = "Close the file descriptor that each export returns. The driver keeps the \
    memory for as long as one is open.";

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let (mut found_at, mut too_low) = (Vec::new(), Vec::new());
    for pile in recording.piles.records().filter(|pile| pile.most.bytes >= MIN_BYTES) {
        let Some(part) = Part::from_repr(pile.part) else { continue };
        let site = recording.sites.follow(pile.site);
        if site.is_some_and(SiteRecord::is_ignored) || joins_its_cause(case, pile) {
            continue;
        }
        let failed_call = pile.of_failed_calls != 0;
        let found = match (part, site) {
            _ if failed_call => after_failure(case, pile),
            (Part::PoolReserve, _) => in_reserve(case, pile, site),
            (_, Some(site)) => after_release(case, pile, site),
            (_, None) => without_handle(case, pile),
        };
        let Some((mut finding, runtime)) = found else {
            too_low.push(pile);
            continue;
        };
        let repetitions = if failed_call { failures_at(case, pile) } else { pile.rises.saturating_add(1) };
        Amount { count: finding.count, bytes: finding.bytes } =
            if failed_call { kept(pile) } else { pile.most };
        finding.driver_bytes = Some(finding.bytes);
        finding.devices =
            recording.driver_devices.get(pile.gpu).and_then(|gpu| gpu.device()).into_iter().collect();
        finding.retention = Some(Retention {
            repetitions,
            bytes_per_repetition: finding.bytes / repetitions,
            runtime_version: case.version(runtime).map(|version| version.to_string()),
            part,
            failed_call,
        });
        if let Some(cause) = Cause::from_repr(pile.cause) {
            case.relate(&mut finding, causes::role(cause), pile.caused);
        }
        finding.advice = Some(match Cause::from_repr(pile.cause) {
            Some(Cause::OpenDescriptor) => CLOSE_THE_DESCRIPTOR.to_owned(),
            _ => advice(&finding, part, failed_call, &recording.api(runtime).upstream),
        });
        found_at.push((pile, finding));
    }
    for pile in too_low.into_iter().filter(|pile| pile.cause != 0) {
        let same = found_at.iter_mut().find(|(other, _)| is_same_cause(recording, pile, other));
        if let Some((_, finding)) = same {
            take_in(finding, pile);
        }
    }
    found_at.into_iter().for_each(|(_, finding)| case.findings.add(finding));
}

/// One line made both piles and one line caused them, whoever called those.
fn is_same_cause(recording: &Recording, one: &PileRecord, other: &PileRecord) -> bool {
    let line = |place: Place| (place.call(), recording.stack(place.stack()).first());
    let story = |pile: &PileRecord| (pile.gpu, pile.part, pile.cause, line(pile.place), line(pile.caused));
    story(one) == story(other)
}

fn take_in(finding: &mut Finding, pile: &PileRecord) {
    let kept = kept(pile);
    Amount { count: finding.count, bytes: finding.bytes } =
        kept.plus(Amount { count: finding.count, bytes: finding.bytes });
    finding.driver_bytes = finding.driver_bytes.map(|cost| cost.saturating_add(kept.bytes));
    if let Some(retention) = &mut finding.retention {
        retention.repetitions = retention.repetitions.saturating_add(kept.count);
    }
}

/// What never came back while the program ran.
fn kept(pile: &PileRecord) -> Amount {
    pile.live.plus(Amount { count: pile.returned_at_exit, bytes: pile.bytes_returned_at_exit })
}

/// A release that fell short has left handles too, and their finding takes the pile in.
fn joins_its_cause(case: &mut Case, pile: &PileRecord) -> bool {
    if Cause::from_repr(pile.cause) != Some(Cause::PartialRelease) {
        return false;
    }
    let release = site_key(&case.stacks.get(pile.caused.stack()));
    let shows_it = |finding: &&mut Finding| {
        let mut related = finding.related.iter();
        related.any(|related| related.role == Role::ReleaseFellShort && site_key(&related.stack) == release)
    };
    case.findings.iter_mut().find(shows_it).map(|finding| take_in(finding, pile)).is_some()
}

fn failures_at(case: &Case, pile: &PileRecord) -> u64 {
    let failures = case.recording.failures.records().filter(|failure| failure.place == pile.place);
    failures.map(|failure| failure.count).max().unwrap_or(1)
}

fn after_failure(case: &mut Case, pile: &PileRecord) -> Option<(Finding, RuntimeId)> {
    let is_retained =
        kept(pile).bytes >= MIN_BYTES_OF_ONE_FAILURE || pile.rises.min(kept(pile).count) >= MIN_RISES;
    is_retained.then(|| at_its_call(case, pile))
}

fn in_reserve(case: &mut Case, pile: &PileRecord, site: Option<&SiteRecord>) -> Option<(Finding, RuntimeId)> {
    let needed = site.map_or(pile.most.bytes / pile.most.count.max(1), |site| site.most.bytes);
    let allowed = pile.owners.max(1).saturating_mul(RESERVES_PER_OWNER);
    let least = if pile.most.bytes >= LARGE_RESERVE_BYTES {
        MIN_RISES_OF_LARGE_RESERVE
    } else {
        MIN_RISES_WITHOUT_HANDLE
    };
    let is_retained = pile.rises >= least.max(allowed)
        && pile.most.bytes > needed.saturating_mul(allowed)
        && kept(pile).count > pile.returned_late.max(least)
        && site.is_none_or(|site| kept_rising(pile, site));
    if !is_retained {
        return None;
    }
    let Some(site) = site else { return Some(at_its_call(case, pile)) };
    let mut finding = case.site_finding(FindingType::Retained, site)?;
    if pile.place != site.place {
        let Finding { call, stack, .. } = at_its_call(case, pile).0;
        finding.relate(hipleak_report::Related { role: Role::Launched, call, stack });
    }
    Some((finding, site.runtime))
}

/// A bounded cache stops rising while the calls go on.
fn kept_rising(pile: &PileRecord, site: &SiteRecord) -> bool {
    pile.created_at_last_rise > site.created / 2
}

fn at_its_call(case: &mut Case, pile: &PileRecord) -> (Finding, RuntimeId) {
    let (stack, runtime) = outside_runtime(&case.stacks.get(pile.place.stack()), case.recording);
    (Finding::new(FindingType::Retained, Kind::Runtime, case.call(pile.place), stack), runtime)
}

fn after_release(case: &mut Case, pile: &PileRecord, site: &SiteRecord) -> Option<(Finding, RuntimeId)> {
    let never_returned = kept(pile).count;
    let is_retained = pile.rises >= MIN_RISES && kept_rising(pile, site) && never_returned > MIN_RISES;
    // A block may serve many requests before the one that is exported.
    let is_after_export = pile.part == Part::Rounding as u8 && pile.cause == Cause::Export as u8;
    if !is_retained || pile.returned_late > never_returned && !is_after_export {
        return None;
    }
    if !case.recording.has_exited()
        && case.recording.facts(pile.released.call()).is_some_and(|release| release.does_not_wait)
    {
        note_doubt(case, pile, "Queued work may still have needed it when the recording ended");
        return None;
    }
    let mut finding = case.site_finding(FindingType::Retained, site)?;
    case.relate(&mut finding, Role::Released, pile.released);
    Some((finding, site.runtime))
}

fn without_handle(case: &mut Case, pile: &PileRecord) -> Option<(Finding, RuntimeId)> {
    if pile.rises < MIN_RISES_WITHOUT_HANDLE
        || pile.returned_late > pile.most.count / 2
        || case.recording.facts(pile.place.call()).is_some_and(|call| call.fills_graph_pool)
    {
        return None;
    }
    let owners = pile.owners.max(pile.threads.count_ones().into());
    if pile.rises < owners.saturating_mul(PIECES_PER_OWNER) && !piled_up_for_one_owner(case, pile) {
        let doubt = format!("That may be set-up for {owners} streams, executable graphs, modules or threads");
        note_doubt(case, pile, &doubt);
        return None;
    }
    Some(at_its_call(case, pile))
}

/// Then the other owners are bystanders. A reset ends all of them at once, and so tells nothing.
fn piled_up_for_one_owner(case: &Case, pile: &PileRecord) -> bool {
    pile.rises_of_one_owner >= MIN_RISES_WITHOUT_HANDLE
        && case.recording.facts(pile.released.call()).is_some_and(|release| release.ends_one_owner)
}

/// Tells of a large pile that one doubt keeps from being a finding.
fn note_doubt(case: &mut Case, pile: &PileRecord, doubt: &str) {
    if pile.most.bytes >= MIN_BYTES_FOR_NOTE {
        let call = case.call(pile.place).unwrap_or_else(|| "one call".to_owned());
        let (program, size) = (case.process.program(), bytes(pile.most.bytes));
        case.remarks.push(format!(
            "In {program}, the runtime piled up {size} under {call}. {doubt}, so it is no `retained` finding."
        ));
    }
}

fn advice(finding: &Finding, part: Part, failed_call: bool, upstream: &str) -> String {
    let has = |role| finding.related.iter().any(|related| related.role == role);
    let known = LIBRARIES.iter().flat_map(|library| &library.retains).find(|known| known.fits(finding));
    let way_round = match (finding.kind, part) {
        _ if failed_call => {
            "ask how much memory is free first, and make no request that cannot fit".to_owned()
        }
        _ if has(Role::Launched) => "allocate this once, outside the graph".to_owned(),
        (_, Part::Rounding) if has(Role::Exported) && finding.bytes <= finding.count * SHARED_BLOCK_BYTES => {
            "export only blocks of 2 MiB or more, or export each buffer once and reuse it".to_owned()
        }
        (Kind::Runtime, _) => {
            "call it less often, or now and then destroy and remake what you call it on".to_owned()
        }
        (kind, _) if has(Role::Exported) => format!("export each {} once, and reuse it", noun(kind)),
        (kind, _) => format!("reuse one {} instead of making new ones", noun(kind)),
    };
    let way_round = known.map_or(&way_round, |known| &known.way_round);
    format!(
        "The memory is inside the runtime, where no release of yours reaches it. {upstream} Until then, {way_round}."
    )
}

pub fn summary(finding: &Finding) -> String {
    let retention = finding.retention.clone().unwrap_or_default();
    let runtime =
        retention.runtime_version.map_or("the runtime".to_owned(), |version| format!("HIP {version}"));
    let (size, each) = (bytes(finding.bytes), bytes(retention.bytes_per_repetition));
    let (devices, repetitions) = (on_devices(finding), retention.repetitions);
    let (call, times) = (finding.call.as_deref().unwrap_or("This call"), counted(repetitions, "time"));
    match (finding.kind, retention.part) {
        _ if retention.failed_call => {
            let times = if repetitions > 1 { format!(" {times}") } else { String::new() };
            format!("{call} failed{times}, and {runtime} kept what it had taken on the way: {size}{devices}")
        }
        (_, Part::PoolReserve) => format!(
            "{runtime} took new pool memory {times} for {call}, and neither reused nor returned what it had: \
             {size}{devices}, {each} each time"
        ),
        (kind, Part::Rounding) => format!(
            "You released each {}, and {runtime} neither reused nor returned the driver's {} that they lay in: \
             {size}{devices}",
            noun(kind),
            counted(finding.count, "block"),
        ),
        (Kind::Runtime, _) => format!(
            "{call} makes no handle, yet {runtime} took VRAM {times} under it and kept it: {size}{devices}, {each} each time"
        ),
        (kind, _) => format!(
            "You released {} and the runtime did not: {runtime} kept {size}{devices}, {each} for each",
            counted(repetitions, noun(kind)),
        ),
    }
}
