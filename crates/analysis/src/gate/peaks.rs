//! The limits on what one process may have on one device at once.

use std::cmp::Reverse;

use hipleak_report::{DeviceSummary, Peak, PeakLimit, ProcessSummary};

pub fn of_handles(limit: u64, processes: &[ProcessSummary]) -> PeakLimit {
    check(limit, processes, |device| device.peak_bytes)
}

/// Where the driver's figure is missing, it is at least what the program asked for.
pub fn of_driver(limit: u64, processes: &[ProcessSummary]) -> PeakLimit {
    check(limit, processes, |device| match &device.accounting {
        Some(accounting) if accounting.partial.is_none() => accounting.peak.driver_bytes,
        Some(accounting) => accounting.peak.driver_bytes.max(device.peak_bytes),
        None => device.peak_bytes,
    })
}

/// A limit that could not be checked has not been kept.
pub fn doubt(processes: &[ProcessSummary]) -> Option<String> {
    let is_unknown = |process: &&ProcessSummary| {
        let mut accountings =
            process.devices.iter().filter_map(|device| device.accounting.as_ref()).peekable();
        match accountings.peek() {
            None => process.peak_bytes > 0,
            Some(_) => accountings.any(|accounting| accounting.partial.is_some()),
        }
    };
    Some(format!(
        "--max-driver-peak cannot be checked, since the driver's figure for {} is unknown or partial. Use --max-peak \
         on such a machine.",
        processes.iter().find(is_unknown)?.label()
    ))
}

fn check(limit: u64, processes: &[ProcessSummary], peak: impl Fn(&DeviceSummary) -> u64) -> PeakLimit {
    let mut exceeded = Vec::new();
    for (process, summary) in processes.iter().enumerate() {
        let devices = summary.devices.iter().map(|device| (Some(device.device), peak(device)));
        let peaks = devices.chain(summary.devices.is_empty().then_some((None, summary.peak_bytes)));
        let over = peaks.filter(|&(_, bytes)| bytes > limit);
        exceeded.extend(over.map(|(device, bytes)| Peak { process, device, bytes }));
    }
    exceeded.sort_by_key(|peak| Reverse(peak.bytes));
    PeakLimit { limit, exceeded }
}
