//! Which calls caused the VRAM that is not the program's handles.

use std::cmp::Reverse;

use hipleak_recording::{Amount, FailureRecord, Part, PartRecord, Recording, RuntimeId};
use hipleak_report::wording::{bytes, site_name};
use hipleak_report::{Balance, DeviceSummary, Frame, PartHolding, Stack, site_key};

use super::Case;
use super::usage::merged;

const MAX_HOLDERS: usize = 64;
/// Less than this is not worth a word.
const MIN_WAKING_BYTES: u64 = 32 << 20;
/// The program's own share of a GPU that it barely uses.
const BARELY: u64 = 16;

pub fn describe_peaks(case: &mut Case) {
    let recording = case.recording;
    for (slot, gpu) in recording.driver_devices.slots().take(super::usage::MAX_DEVICES) {
        let is_its = |summary: &DeviceSummary| Some(summary.device) == gpu.device();
        let Some(position) = case.process.devices.iter().position(is_its) else { continue };
        let Some(mut accounting) = case.process.devices[position].accounting.take() else { continue };
        let shares = recording.driver_parts.records().filter(|share| share.gpu == slot);
        accounting.holders =
            holdings(case, shares.map(|share| (share, share.at_peak(gpu))).collect(), &accounting.peak);

        let (used, cost) = (case.process.devices[position].peak_bytes, accounting.peak.driver_bytes);
        accounting.barely_used = cost >= MIN_WAKING_BYTES
            && used <= cost / BARELY
            && used < case.process.peak_bytes / BARELY
            && accounting.peak.libraries.is_empty()
            && accounting.peak.pool_reserve_bytes == 0
            && gpu.scratch_allocations == 0;
        if let Some(waker) = accounting.holders.first().filter(|_| accounting.barely_used) {
            let is_hsa = waker.call.as_deref().is_some_and(|call| call.starts_with("hsa_"));
            let variable = if is_hsa { "ROCR_VISIBLE_DEVICES" } else { "HIP_VISIBLE_DEVICES" };
            case.remarks.push(format!(
                "{} woke device {} and hardly used it: {} in {} cost {} there. If that was not meant, select the \
                 process's own GPU in that thread first, or hide the others with {variable}.",
                case.process.program(),
                gpu.device,
                waker.call.as_deref().unwrap_or("a call"),
                site_name(&waker.stack),
                bytes(waker.bytes)
            ));
        }
        case.process.devices[position].accounting = Some(accounting);
    }
}

pub fn at_failure(case: &mut Case, failure: &FailureRecord) -> (Option<Balance>, Vec<PartHolding>) {
    let recording = case.recording;
    let mut gpus = recording.driver_devices.records();
    let gpu = gpus.find(|gpu| gpu.device == i32::from(failure.device) && failure.driver.balance.total > 0);
    let Some(gpu) = gpu else { return (None, Vec::new()) };
    let balance = super::accounting::balance(&failure.driver.balance, gpu, recording);
    let shares = failure.driver.shares.iter();
    let shares = shares.filter_map(|held| Some((recording.driver_parts.follow(held.part)?, held.live)));
    let holders = holdings(case, shares.collect(), &balance);
    (Some(balance), holders)
}

/// Largest first, with equal sites merged.
fn holdings(case: &mut Case, mut shares: Vec<(&PartRecord, Amount)>, balance: &Balance) -> Vec<PartHolding> {
    shares.retain(|(_, held)| held.bytes.cast_signed() > 0);
    shares.sort_by_key(|(_, held)| Reverse(held.bytes));
    // One call may be using what another added to a pool, so each gets its part of what is idle.
    let reserves = shares.iter().filter(|(share, _)| share.part() == Some(Part::PoolReserve));
    let added: u128 = reserves.map(|(_, held)| u128::from(held.bytes)).sum();
    let idle = u128::from(balance.pool_reserve_bytes).min(added);
    let named = shares.into_iter().take(MAX_HOLDERS).filter_map(|(share, Amount { count, bytes })| {
        let (part, bytes) = match share.part()? {
            Part::PoolReserve => (Part::PoolReserve, (u128::from(bytes) * idle / added) as u64),
            Part::Scratch if balance.scratch_bytes.is_none() => (Part::Runtime, bytes),
            part => (part, bytes),
        };
        let (stack, _) = outside_runtime(&case.stacks.get(share.place.stack()), case.recording);
        (bytes > 0).then(|| PartHolding { part, call: case.call(share.place), count, bytes, stack })
    });
    let mut holdings = merged(
        named.collect(),
        |holding: &PartHolding| (holding.part, holding.call.clone(), site_key(&holding.stack)),
        |total, other| {
            total.count = total.count.saturating_add(other.count);
            total.bytes = total.bytes.saturating_add(other.bytes);
        },
    );
    holdings.sort_by_key(|holding| Reverse(holding.bytes));
    holdings
}

/// The stack from the runtime's caller outward, and that runtime's id.
pub fn outside_runtime(stack: &[Frame], recording: &Recording) -> (Stack, RuntimeId) {
    let runtime_of = |frame: &Frame| {
        let mut runtimes = recording.runtimes.values();
        runtimes.find(|runtime| frame.module.as_deref() == Some(&runtime.path)).map(|runtime| runtime.id)
    };
    let last =
        stack.iter().enumerate().rev().find_map(|(position, frame)| Some((position + 1, runtime_of(frame)?)));
    let (start, runtime) = last.unwrap_or_default();
    (stack[start..].into(), runtime)
}
