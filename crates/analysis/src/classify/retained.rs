//! VRAM that the runtime piles up under a repeated call. It knows of no particular bug.
//!
//! A finding fails the gate and blames somebody else's code, so each doubt counts against it.
//! `docs/vram.md` gives the rules in words.

use hipleak_recording::kind::Kind;
use hipleak_recording::{PileRecord, Recording, SiteRecord, State};
use hipleak_report::wording::{bytes, counted};
use hipleak_report::{Finding, FindingType, Frame, Retention, Role, Stack};

use super::Case;
use super::wording::{noun, on_devices};

const MIN_BYTES: u64 = 1 << 20;
const MIN_BYTES_FOR_NOTE: u64 = 32 << 20;
/// How often the pile must have risen, where the program released a handle each time.
const MIN_RISES: u64 = 8;
/// The same for a call that makes no handle, where less is known.
const MIN_RISES_WITHOUT_HANDLE: u64 = 16;
/// The runtime may set up this many pieces for each thread, stream, executable graph or module.
const PIECES_PER_OWNER: u64 = 8;

pub fn find(case: &mut Case) {
    let recording = case.recording;
    for pile in recording.piles.records().filter(|pile| pile.most.bytes >= MIN_BYTES) {
        let found = match pile.site.slot() {
            Some(site) => recording.sites.get(site).and_then(|site| after_release(case, pile, site)),
            None => without_handle(case, pile),
        };
        let Some((mut finding, runtime)) = found else { continue };
        let repetitions = pile.rises.saturating_add(1);
        (finding.count, finding.bytes) = (pile.most.count, pile.most.bytes);
        finding.driver_bytes = Some(finding.bytes);
        finding.devices =
            recording.driver_devices.get(pile.gpu).and_then(|gpu| gpu.device()).into_iter().collect();
        finding.retention = Some(Retention {
            repetitions,
            bytes_per_repetition: finding.bytes / repetitions,
            runtime_version: case.version(runtime).map(|version| version.to_string()),
        });
        finding.advice = Some(advice(&finding, &recording.api(runtime).upstream));
        case.findings.add(finding);
    }
}

fn after_release(case: &mut Case, pile: &PileRecord, site: &SiteRecord) -> Option<(Finding, u8)> {
    let never_returned = pile.live.count.saturating_add(pile.returned_at_exit);
    // A bounded cache stops rising while the calls go on.
    let kept_rising = pile.created_at_last_rise > site.created / 2;
    let is_retained = pile.rises >= MIN_RISES && kept_rising && never_returned > MIN_RISES;
    if !is_retained || pile.returned_late > never_returned || site.is_ignored() {
        return None;
    }
    if case.recording.state() != State::Exited
        && case.recording.facts(pile.released.call()).is_some_and(|release| release.does_not_wait)
    {
        note_doubt(case, pile, "Queued work may still have needed it when the recording ended");
        return None;
    }
    let mut finding = case.site_finding(FindingType::Retained, site)?;
    case.relate(&mut finding, Role::Released, pile.released);
    Some((finding, site.runtime))
}

fn without_handle(case: &mut Case, pile: &PileRecord) -> Option<(Finding, u8)> {
    let call = case.call(pile.place);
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
    let (stack, runtime) = outside_runtime(&case.stacks.get(pile.place.stack()), case.recording);
    Some((Finding::new(FindingType::Retained, Kind::Runtime, call, stack), runtime))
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

/// The stack from the runtime's caller outward, and that runtime's id.
fn outside_runtime(stack: &[Frame], recording: &Recording) -> (Stack, u8) {
    let runtime_of = |frame: &Frame| {
        let mut runtimes = recording.runtimes.values();
        runtimes.find(|runtime| frame.module.as_deref() == Some(&runtime.path)).map(|runtime| runtime.id)
    };
    let last =
        stack.iter().enumerate().rev().find_map(|(position, frame)| Some((position + 1, runtime_of(frame)?)));
    let (start, runtime) = last.unwrap_or_default();
    (stack[start..].into(), runtime)
}

fn advice(finding: &Finding, upstream: &str) -> String {
    let way_round = match finding.kind {
        Kind::Runtime => {
            "call it less often, or now and then destroy and remake what you call it on".to_owned()
        }
        kind => format!("reuse one {} instead of making new ones", noun(kind)),
    };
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
    match finding.kind {
        Kind::Runtime => format!(
            "{} makes no handle, yet {runtime} took VRAM {} under it and kept it: {size}{devices}, {each} each time",
            finding.call.as_deref().unwrap_or("This call"),
            counted(repetitions, "time"),
        ),
        kind => format!(
            "You released {} and the runtime did not: {runtime} kept {size}{devices}, {each} for each",
            counted(repetitions, noun(kind)),
        ),
    }
}
