//! The sums that head a judged report, the same in every format.

use hipleak_report::{Finding, FindingType, ProcessSummary, Report};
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
        Totals {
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
