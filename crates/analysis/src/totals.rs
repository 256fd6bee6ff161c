//! The sums that head a judged report, the same in every format.

use hipleak_report::{DeviceSummary, Finding, FindingType, ProcessSummary, Report};
use serde::Serialize;

/// Of the findings, only those count that are neither suppressed nor in the baseline.
#[derive(Default, Serialize)]
pub struct Totals {
    /// What the program still had at the end.
    pub lost: Sum,
    pub retained: Sum,
    pub failing_handles: u64,
    pub created: u64,
    pub longest_ns: u64,
    /// The highest of any device in any process.
    pub peak: Option<Peak>,
    /// The same for the driver's figure, but only where the program's says little beside it.
    pub driver_peak: Option<Peak>,
}

#[derive(Serialize)]
pub struct Peak {
    pub bytes: u64,
    pub device: u32,
    pub total_bytes: Option<u64>,
}

/// Whether most of the driver's peak is not the program's.
pub fn driver_dominates(driver_bytes: u64, programs_bytes: u64) -> bool {
    driver_bytes > programs_bytes.saturating_mul(2)
}

impl Peak {
    fn of(report: &Report, bytes: fn(&DeviceSummary) -> u64) -> Option<Peak> {
        let devices = report.processes.iter().flat_map(|process| &process.devices);
        let highest = devices.rev().max_by_key(|device| bytes(device))?;
        Some(Peak { bytes: bytes(highest), device: highest.device, total_bytes: highest.total_bytes })
    }
}

#[derive(Default, Serialize)]
pub struct Sum {
    pub sites: u64,
    pub count: u64,
    pub bytes: u64,
}

impl Totals {
    pub fn created_by(process: &ProcessSummary) -> u64 {
        sum(process.created.values())
    }

    pub fn of(report: &Report) -> Totals {
        let open = || report.findings.iter().filter(|finding| finding.is_open());
        let failing = open().filter(|finding| finding.fails).flat_map(Finding::leaves);
        let peak = Peak::of(report, |device| device.peak_bytes);
        let programs_bytes = peak.as_ref().map_or(0, |peak| peak.bytes);
        let driver_peak = Peak::of(report, DeviceSummary::driver_peak_bytes);
        Totals {
            peak,
            driver_peak: driver_peak.filter(|peak| driver_dominates(peak.bytes, programs_bytes)),
            lost: Sum::of(open().filter(|finding| finding.is_lost()).flat_map(Finding::leaves)),
            retained: Sum::of(open().filter(|finding| finding.finding_type == FindingType::Retained)),
            failing_handles: sum(
                failing.flat_map(|finding| finding.children.values().chain([&finding.count]))
            ),
            created: sum(report.processes.iter().flat_map(|process| process.created.values())),
            longest_ns: report.processes.iter().map(|process| process.duration_ns).max().unwrap_or(0),
        }
    }
}

impl Sum {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Sum {
        findings.into_iter().fold(Sum::default(), |sum, finding| Sum {
            sites: sum.sites + 1,
            count: sum.count.saturating_add(finding.count),
            bytes: sum.bytes.saturating_add(finding.bytes),
        })
    }
}

fn sum<'a>(counts: impl Iterator<Item = &'a u64>) -> u64 {
    counts.copied().fold(0, u64::saturating_add)
}
