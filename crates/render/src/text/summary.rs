//! The last lines: the verdict, what it covers, and the next command worth running.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anstyle::Style;

use hipleak_analysis::Totals;
use hipleak_report::{FindingType, Report, Verdict};

use super::page::{BAD, DOUBTFUL, GOOD, PLAIN, Page, STRONG};
use super::{TextOptions, counted, findings, listed, number};

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let groups = findings::groups(report);
    let (style, verdict) = styled_verdict(report);
    page.block()?;
    let details = format!(": {}", verdict_details(report));
    page.styled(0, &[(STRONG, "hipleak: "), (style, verdict), (PLAIN, &details)])?;
    let flags = if !options.all && findings::is_abridged(&groups) {
        "--all"
    } else if !groups.is_empty() {
        "--output hipleak.html"
    } else {
        return Ok(());
    };
    match &options.report_command {
        Some(command) => page.styled(0, &[(STRONG, "Next: "), (PLAIN, &format!("{command} {flags}"))]),
        None => Ok(()),
    }
}

fn styled_verdict(report: &Report) -> (Style, &'static str) {
    let word = verdict_word(report);
    (
        if report.verdict == Verdict::Findings {
            BAD
        } else if word == "clean" {
            GOOD
        } else {
            DOUBTFUL
        },
        word,
    )
}

/// To people, "clean" says that there is nothing to read.
pub fn verdict_word(report: &Report) -> &'static str {
    let has_news = report.findings.iter().any(|finding| finding.is_open()) || !mishaps(report).is_empty();
    match report.verdict {
        Verdict::Clean if has_news => "passed",
        Verdict::Clean => "clean",
        Verdict::Findings => "failed",
        Verdict::Incomplete => "incomplete",
    }
}

/// The sentence that follows the verdict.
pub fn verdict_details(report: &Report) -> String {
    let groups = findings::groups(report);
    let peak = if report.gate.exceeded_peaks().next().is_none() { "" } else { "a peak over the limit, and " };
    match report.processes.is_empty() && groups.is_empty() {
        true => format!("no process that used HIP was seen{}.", mishaps(report)),
        false => format!(
            "{peak}{} in {}{}{}.",
            tally(report, &groups),
            coverage(report),
            accepted(report),
            mishaps(report)
        ),
    }
}

/// What went wrong with the watched programs themselves.
fn mishaps(report: &Report) -> String {
    let ran_out = report.ran_out_of_memory().then(|| "it ran out of memory".to_owned());
    ran_out.into_iter().chain(report.mishap()).map(|clause| format!("; {clause}")).collect()
}

/// As in `3 findings (2 leak, 1 misuse) of 4 MiB`. It counts as the text numbers them: by `id`.
fn tally(report: &Report, groups: &[findings::Group]) -> String {
    if groups.is_empty() {
        let created = Totals::of(report).created;
        let findings = if known(report) == 0 { "no findings" } else { "no new findings" };
        return format!("{findings} among {}", counted(created, "handle"));
    }
    let mut types = BTreeMap::<FindingType, u64>::new();
    for group in groups {
        *types.entry(group[0].finding_type).or_default() += 1;
    }
    let types: Vec<_> = types.iter().map(|(name, &count)| format!("{} {name}", number(count))).collect();
    // What grew was a site's at its peak, and may have been freed since.
    let lost = groups.iter().flatten().filter(|finding| finding.finding_type != FindingType::Growth);
    let size = findings::total_size(lost).map(|size| format!(" of {size}")).unwrap_or_default();
    format!("{} ({}){size}", counted(groups.len() as u64, "finding"), types.join(", "))
}

/// How many entries of the baseline the run has.
fn known(report: &Report) -> usize {
    report.gate.baseline.as_ref().map_or(0, |comparison| comparison.known.len())
}

/// As in `; 2 suppressed and 1 in the baseline`, or nothing. Libraries' caches are no news.
fn accepted(report: &Report) -> String {
    let is_default = |by: &String| report.gate.default_sets.iter().any(|set| set.name == *by);
    let suppressed = (report.findings.iter())
        .filter(|finding| finding.suppressed && !finding.suppressed_by.as_ref().is_some_and(is_default));
    let suppressed = suppressed.map(|finding| &finding.id).collect::<BTreeSet<_>>().len();
    let parts = [(suppressed, "suppressed"), (known(report), "in the baseline")].into_iter();
    let parts = parts.filter(|&(count, _)| count > 0);
    let parts = listed(parts.map(|(count, fate)| format!("{} {fate}", number(count as u64))));
    if parts.is_empty() { parts } else { format!("; {parts}") }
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
    let hosts: BTreeSet<_> =
        processes.iter().map(|process| &process.host).filter(|host| !host.is_empty()).collect();
    let parts =
        [(runs.len(), "run"), (processes.len(), "process"), (ranks.len(), "rank"), (hosts.len(), "host")];
    listed(parts.into_iter().filter(|&(amount, _)| amount > 1).map(|(amount, noun)| count(amount, noun)))
}
