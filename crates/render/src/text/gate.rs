//! What the gate's settings did to the findings.

use std::io;

use anstyle::Style;
use hipleak_report::Report;
use hipleak_report::{Comparison, Excess, Outcome, RuleUse, Tally};

use super::page::{BAD, GOOD, PLAIN, Page, STRONG};
use super::{TextOptions, bytes, command_line, counted, listed, number};

const MAX_SHOWN: usize = 10;
const INDENT: usize = 3;

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let gate = &report.gate;
    write_suppressions(gate, options.all, page)?;
    if let Some(comparison) = &gate.baseline {
        write_baseline(comparison, options.all, page)?;
    }
    if gate.config.is_some() || gate.max_bytes.is_some() || gate.peak_limits().next().is_some() {
        page.block()?;
    }
    if let Some(config) = &gate.config {
        page.styled(0, &[(STRONG, "Settings: "), (PLAIN, config)])?;
    }
    if let Some(limit) = gate.max_bytes {
        let (style, relation) = if limit.bytes > limit.limit { (BAD, "over") } else { (GOOD, "within") };
        let text = format!("{} is {relation} --max-bytes {}.", exact(limit.bytes), exact(limit.limit));
        page.styled(0, &[(style, "Leaked: "), (PLAIN, &text)])?;
    }
    for (flag, limit) in gate.peak_limits().filter(|(_, limit)| limit.exceeded.is_empty()) {
        let text = format!("every process stayed within --{flag} {}.", exact(limit.limit));
        page.styled(0, &[(GOOD, "Peak: "), (PLAIN, &text)])?;
    }
    let peaks = gate.exceeded_peaks().map(|peak| exceeded_peak(peak, report));
    write_list(0, (BAD, "Peak: "), peaks, options.all, page)
}

/// A sentence about one of the report's [`Outcome::exceeded_peaks`].
pub fn exceeded_peak(Excess { flag, limit, peak }: Excess, report: &Report) -> String {
    let device = peak.device.map(|device| format!(" on device {device}")).unwrap_or_default();
    let process = &report.processes[peak.process];
    let command = command_line(&process.command);
    format!(
        "{}{device} is over --{flag} {}, in pid {}: {command}",
        exact(peak.bytes),
        exact(limit),
        process.pid
    )
}

/// Rounding could make a size look equal to the limit that it is over.
fn exact(size: u64) -> String {
    let rounded = bytes(size);
    if hipleak_analysis::gate::parse_size(&rounded).is_ok_and(|shown| shown == size) {
        return rounded;
    }
    format!("{rounded} ({} bytes)", number(size))
}

fn write_suppressions(gate: &Outcome, all: bool, page: &mut Page) -> io::Result<()> {
    if gate.suppressions.is_empty() && gate.default_sets.is_empty() {
        return Ok(());
    }
    if gate.suppressions.is_empty() && !all {
        page.block()?;
        let names = listed(gate.default_sets.iter().map(|set| set.name.clone()));
        return page.paragraph(0, (STRONG, "Suppressed by default: "), &format!("the caches of {names}."));
    }
    page.block()?;
    page.styled(0, &[(STRONG, "Suppressions:")])?;
    for set in &gate.default_sets {
        page.line(INDENT, &format!("{}'s caches (a default set) {}", set.name, hid(set.suppressed)))?;
    }
    let (used, unused): (Vec<_>, Vec<_>) =
        gate.suppressions.iter().partition(|rule| rule.suppressed.findings > 0);
    for RuleUse { file, line, rule, suppressed } in used {
        page.line(INDENT, &format!("{file}:{line} {}: {rule}", hid(*suppressed)))?;
    }
    let unused = unused
        .iter()
        .map(|RuleUse { file, line, rule, .. }| format!("{file}:{line} matched nothing: {rule}"));
    write_list(INDENT, (PLAIN, ""), unused, all, page)
}

fn hid(tally: Tally) -> String {
    let size = if tally.bytes > 0 { format!(", {}", bytes(tally.bytes)) } else { String::new() };
    format!("hid {} (count {}{size})", counted(tally.findings, "finding"), number(tally.count))
}

fn write_baseline(comparison: &Comparison, all: bool, page: &mut Page) -> io::Result<()> {
    let Comparison { file, known, new, grown, fixed, outdated } = comparison;
    let counts = format!(
        "{} new, {} grown, {} known, {} fixed or not reached",
        new.len(),
        grown.len(),
        known.len(),
        fixed.len()
    );
    page.block()?;
    page.styled(0, &[(STRONG, &format!("Baseline {file}: ")), (PLAIN, &counts)])?;
    if *outdated {
        let text = "It is of version 1, which knows no sizes and lets new leaks pass for known ones. \
            Write it anew with --write-baseline.";
        page.paragraph(INDENT, (PLAIN, ""), text)?;
    }
    let grown = grown.iter().map(|grown| {
        let now = &grown.now;
        let (before, after) = match grown.baseline_bytes {
            Some(before) if now.count <= grown.baseline_count => (bytes(before), bytes(now.bytes)),
            _ => (grown.baseline_count.to_string(), now.count.to_string()),
        };
        format!("{} from {before} to {after} in one process: {}", now.id, now.description)
    });
    write_list(INDENT, (BAD, "grown "), grown, all, page)?;
    let fixed = fixed.iter().map(|entry| format!("{} {}", entry.id, entry.description));
    write_list(INDENT, (GOOD, "fixed "), fixed, all, page)?;
    let known = known.iter().filter(|_| all).map(|entry| format!("{} {}", entry.id, entry.description));
    write_list(INDENT, (PLAIN, "known "), known, all, page)
}

fn write_list(
    indent: usize,
    label: (Style, &str),
    mut lines: impl Iterator<Item = String>,
    all: bool,
    page: &mut Page,
) -> io::Result<()> {
    for line in lines.by_ref().take(if all { usize::MAX } else { MAX_SHOWN }) {
        page.styled(indent, &[label, (PLAIN, &line)])?;
    }
    match lines.count() {
        0 => Ok(()),
        more => page.line(indent, &format!("… and {more} more, which --all shows.")),
    }
}
