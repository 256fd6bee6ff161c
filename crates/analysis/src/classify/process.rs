//! What a recording says about its process as a whole.

use hipleak_recording::ranks::Rank;
use hipleak_recording::{Ending, FIRST_BESIDE_AMD, Recording, Runtime, TestCaseRecord, TestCases};
use hipleak_report::{DeviceSummary, PoolSummary, ProcessSummary, RuntimeSummary};

use super::Case;

pub fn summarize(case: &mut Case) {
    let recording = case.recording;
    case.process = ProcessSummary {
        pid: recording.process.pid,
        command: recording.process.command.clone(),
        exit_code: if let Ending::Exited(code) = recording.ending() { Some(code.into()) } else { None },
        peak_bytes: recording.devices_in_use().map(|device| device.peak_bytes).max().unwrap_or(0),
        host: recording.process.host.clone(),
        rank: Rank::of(&recording.process).map(|rank| rank.rank),
        killed: recording.ending() == Ending::Killed && !recording.process.is_death_test(),
        test: recording.process.test().map(str::to_owned),
        unfinished_test: TestCases::of(recording).unfinished().map(TestCaseRecord::name),
        duration_ns: recording.header.updated_ns,
        runtimes: recording.runtimes.values().map(|each| runtime(each, recording)).collect(),
        devices: devices(recording),
        pools: pools(recording),
        searches: recording.searches.len(),
        ..ProcessSummary::default()
    };
    for site in recording.sites.records().filter(|site| site.created > 0) {
        if let Some(kind) = site.kind() {
            let created = case.process.created.entry(kind).or_default();
            *created = created.saturating_add(site.created);
        }
    }
    for gap in recording.gaps() {
        case.add_gap(gap);
    }
    if recording.ending() == Ending::StillRunning {
        case.add_gap("it is still running, so this is only what it has done so far");
    }
    if recording.has_two_vendors() {
        let program = case.process.program();
        case.remarks.push(format!(
            "{program} used GPUs of two vendors, so NVIDIA's are numbered from {FIRST_BESIDE_AMD}."
        ));
    }
    case.remarks.extend(recording.remarks.iter().cloned());
    case.remarks
        .extend(recording.runtimes.values().filter_map(|runtime| unknown_calls_remark(runtime, recording)));
}

fn runtime(runtime: &Runtime, recording: &Recording) -> RuntimeSummary {
    RuntimeSummary {
        name: recording.api(runtime.id).name.clone(),
        path: runtime.path.clone(),
        version: runtime.version.to_string(),
        unknown_calls: runtime.unknown_calls.clone(),
    }
}

fn unknown_calls_remark(runtime: &Runtime, recording: &Recording) -> Option<String> {
    (!runtime.unknown_calls.is_empty()).then(|| {
        format!(
            "{} {} has calls that seem to create or release something and that this hipleak does not track: {}",
            recording.api(runtime.id).name,
            runtime.version,
            runtime.unknown_calls.join(", ")
        )
    })
}

fn devices(recording: &Recording) -> Vec<DeviceSummary> {
    let summaries = recording.devices_in_use().map(|device| DeviceSummary {
        device: device.ordinal(),
        total_bytes: (device.total_bytes != 0).then_some(device.total_bytes),
        live_bytes: device.live_bytes,
        peak_bytes: device.peak_bytes,
        peak_ns: device.peak_ns,
        ..DeviceSummary::default()
    });
    let mut summaries: Vec<_> = summaries.collect();
    summaries.sort_by_key(|summary| summary.device);
    summaries
}

fn pools(recording: &Recording) -> Vec<PoolSummary> {
    let summaries = recording.pools.records().map(|pool| PoolSummary {
        number: pool.number,
        device: u32::try_from(pool.device).ok(),
        default: pool.created.known().is_none(),
        destroyed: pool.destroyed.known().is_some(),
        used_bytes: pool.used_bytes,
        high_water_bytes: pool.high_water_bytes,
    });
    summaries.collect()
}
