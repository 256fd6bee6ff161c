//! Where each device's VRAM went, from the driver's ledger.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hipleak_recording::{DriverBalance, DriverDeviceRecord, HandleId, Recording, Subject};
use hipleak_report::wording::bytes;
use hipleak_report::{Accounting, Balance, DeviceSummary, Finding, LibraryShare, ScratchSummary, Timeline};
use rustc_hash::FxHashMap;

use super::Case;
use super::clock::Buckets;

const PARTIAL: &str = "Some device memory did not come from the driver in a way that hipleak can follow, as under \
    HSA_USE_UDMABUF. So the accounting of VRAM is partial, and retained memory may have gone unseen.";

pub fn summarize(case: &mut Case) {
    let recording = case.recording;
    let mut devices: BTreeMap<u32, DeviceSummary> =
        case.process.devices.drain(..).map(|summary| (summary.device, summary)).collect();
    let mut hidden = 0u64;
    for gpu in recording.driver_devices.records().filter(|gpu| gpu.peak.total > 0) {
        match gpu.device() {
            Some(device) => {
                let summary = devices.entry(device).or_insert(DeviceSummary { device, ..Default::default() });
                summary.accounting = Some(accounting(gpu, recording));
            }
            None => hidden = hidden.saturating_add(gpu.peak.total),
        }
    }
    case.process.devices = devices.into_values().collect();
    case.remarks.extend(recording.driver_devices.records().find_map(partial));
    if hidden > 0 {
        let (program, size) = (case.process.program(), bytes(hidden));
        case.remarks
            .push(format!("{program} also held up to {size} on GPUs that it did not use through HIP."));
    }
}

/// What the driver spends on each handle, by its id.
pub fn costs(recording: &Recording) -> FxHashMap<HandleId, u64> {
    recording.costs.records().map(|cost| (cost.handle, cost.bytes)).collect()
}

/// What the driver held on the device at each bucket's end.
pub fn series(recording: &Recording, ordinal: u32, clock: Buckets) -> Option<Vec<u64>> {
    let gpu = recording.driver_devices.records().find(|gpu| gpu.device() == Some(ordinal))?;
    let subject = Subject::Driver(ordinal).to_word();
    let blank = super::usage::blank_history(recording)?;
    let history = recording.histories.records().find(|record| record.subject == subject).unwrap_or(&blank);
    Some(clock.last_bytes(history, gpu.now.total))
}

/// For a device on which the program has asked for no memory, though the driver holds some.
pub fn timeline(recording: &Recording, device: &DeviceSummary) -> Option<Timeline> {
    device.accounting.as_ref().filter(|accounting| !accounting.is_idle())?;
    let clock = Buckets::of(recording)?;
    Some(Timeline {
        allocators: Vec::new(),
        handles_bytes: Vec::new(),
        start_ns: clock.start_ns,
        bucket_ns: clock.bucket_ns,
        bytes: vec![0; clock.buckets],
        most_bytes: vec![0; clock.buckets],
        driver_bytes: Some(series(recording, device.device, clock)?),
        sites: Vec::new(),
    })
}

/// Worth saying only where it differs from what the program asked for.
pub fn cost_sentence(finding: &Finding) -> Option<String> {
    let cost = bytes(finding.driver_bytes.filter(|&cost| cost > 0)?);
    (cost != bytes(finding.bytes)).then(|| format!(" The driver spends {cost} on that."))
}

fn partial(gpu: &DriverDeviceRecord) -> Option<String> {
    (gpu.flags & DriverDeviceRecord::PARTIAL != 0).then(|| PARTIAL.to_owned())
}

fn knows_scratch(gpu: &DriverDeviceRecord) -> bool {
    gpu.flags & DriverDeviceRecord::SCRATCH_KNOWN != 0
}

fn accounting(gpu: &DriverDeviceRecord, recording: &Recording) -> Accounting {
    Accounting {
        peak: balance(&gpu.peak, gpu, recording),
        end: Balance { time_ns: recording.header.updated_ns, ..balance(&gpu.now, gpu, recording) },
        partial: partial(gpu),
        scratch: knows_scratch(gpu).then_some(ScratchSummary {
            current_bytes: gpu.scratch_bytes,
            peak_bytes: gpu.scratch_peak_bytes,
            allocations: gpu.scratch_allocations,
            use_once: gpu.scratch_use_once,
            frees: gpu.scratch_frees,
            reclaims: gpu.scratch_reclaims,
        }),
        ..Accounting::default()
    }
}

pub fn balance(parts: &DriverBalance, gpu: &DriverDeviceRecord, recording: &Recording) -> Balance {
    let knows_scratch = knows_scratch(gpu);
    // A process that is killed in the middle of a change may leave parts that exceed the total.
    let mut rest = parts.total;
    let mut take = |part: u64| {
        let part = part.min(rest);
        rest -= part;
        part
    };
    let (handles_bytes, pool_reserve_bytes) = (take(parts.handles), take(parts.pool_reserve));
    let scratch_bytes = knows_scratch.then(|| take(parts.scratch));
    let runtime_bytes = take(parts.runtime) + if knows_scratch { 0 } else { take(parts.scratch) };
    let shares = (0..).zip(parts.libraries).filter(|&(_, bytes)| bytes > 0).map(|(id, bytes)| LibraryShare {
        module: recording.hsa_clients.get(&id).cloned().unwrap_or_else(|| "a library".to_owned()),
        bytes: take(bytes),
    });
    let mut libraries: Vec<_> = shares.collect();
    libraries.sort_by_key(|share| Reverse(share.bytes));
    let unexplained_bytes = take(parts.unexplained);
    Balance {
        time_ns: parts.time_ns,
        driver_bytes: parts.total,
        handles_bytes,
        pools: Vec::new(),
        rounding_bytes: rest,
        pool_reserve_bytes,
        scratch_bytes,
        runtime_bytes,
        libraries,
        unexplained_bytes,
    }
}
