//! The last lines: the verdict, what it covers, and the next command worth running.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::page::{BAD, DOUBTFUL, GOOD, PLAIN, Page, STRONG};
use super::{TextOptions, bytes, counted, findings, listed, number};
use crate::report::{Finding, FindingType, Report, Verdict};

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let groups = findings::groups(report);
    let shown = groups.concat();
    let (style, verdict) = match report.verdict {
        Verdict::Clean => (GOOD, "clean"),
        Verdict::Findings => (BAD, "failed"),
        Verdict::Incomplete => (DOUBTFUL, "incomplete"),
    };
    page.block()?;
    let details = format!(": {} in {}.", tally(report, &shown), coverage(report));
    page.styled(0, &[(STRONG, "hipleak: "), (style, verdict), (PLAIN, &details)])?;
    let flags = if !options.all && findings::is_abridged(&groups) {
        "--all"
    } else if shown.iter().any(|finding| finding.fails) && report.processes.len() > 1 {
        "--write-baseline hipleak.baseline"
    } else if !shown.is_empty() {
        "--output hipleak.html"
    } else {
        return Ok(());
    };
    match &options.report_command {
        Some(command) => page.styled(0, &[(STRONG, "Next: "), (PLAIN, &format!("{command} {flags}"))]),
        None => Ok(()),
    }
}

/// As in `3 findings (2 leak, 1 misuse; 4 MiB)`.
fn tally(report: &Report, shown: &[&Finding]) -> String {
    if shown.is_empty() {
        let created = report.processes.iter().flat_map(|process| process.created.values());
        let created = created.fold(0u64, |total, &count| total.saturating_add(count));
        let findings = if report.findings.is_empty() { "no findings" } else { "no new findings" };
        return format!("{findings} among {}", counted(created, "handle"));
    }
    let mut types = BTreeMap::<FindingType, u64>::new();
    for finding in shown {
        *types.entry(finding.finding_type).or_default() += 1;
    }
    let types: Vec<_> = types.iter().map(|(name, &count)| format!("{} {name}", number(count))).collect();
    // What grew was a site's at its peak, and may have been freed since.
    let lost = shown.iter().filter(|finding| finding.finding_type != FindingType::Growth);
    let size = match lost.fold(0u64, |total, finding| total.saturating_add(finding.bytes)) {
        0 => String::new(),
        total => format!("; {}", bytes(total)),
    };
    format!("{} ({}{size})", counted(shown.len() as u64, "finding"), types.join(", "))
}

/// As in `2 runs, 8 processes, 4 ranks and 2 hosts`.
fn coverage(report: &Report) -> String {
    let processes = &report.processes;
    let count = |amount: usize, noun: &str| counted(amount as u64, noun);
    if processes.len() < 2 {
        return count(processes.len(), "process");
    }
    let runs: BTreeSet<_> = processes.iter().map(|process| &process.run).collect();
    let ranks: BTreeSet<_> = processes.iter().filter_map(|process| process.rank).collect();
    let hosts: BTreeSet<_> = processes.iter().map(|process| &process.host).collect();
    let mut parts = vec![count(runs.len(), "run"), count(processes.len(), "process")];
    parts.extend((!ranks.is_empty()).then(|| count(ranks.len(), "rank")));
    parts.push(count(hosts.len(), "host"));
    listed(parts)
}
