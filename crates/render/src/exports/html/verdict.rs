//! The top of the page: the verdict, and the findings that decided it.

use std::collections::HashSet;

use hipleak_report::wording::command_line;
use hipleak_report::{Finding, FindingType, Report, Verdict};
use serde_json::{Value, json};

use super::data::shown;
use crate::text;

const CAUSES_SHOWN: usize = 3;

/// The word that heads the page, and the class that colours it. A run that passes with news is not green.
pub fn heading(report: &Report) -> (&'static str, &'static str) {
    let open = || report.findings.iter().filter(|finding| finding.is_open());
    match (report.verdict, text::verdict_word(report)) {
        (Verdict::Findings, word) => (word, "bad"),
        (_, word @ "clean") => (word, "good"),
        (Verdict::Clean, _) if open().next().is_some() => {
            let only_grew = open().all(|finding| finding.finding_type == FindingType::Growth);
            (if only_grew { "passed, with growth" } else { "passed, with findings" }, "doubtful")
        }
        (_, word) => (word, "doubtful"),
    }
}

/// Each once, those that made no HIP call included.
pub fn commands(report: &Report) -> Vec<String> {
    let commands =
        report.processes.iter().map(|process| &process.command).chain(&report.commands_without_hip);
    let mut seen = HashSet::new();
    shown(commands.filter(|&command| seen.insert(command)).map(|command| command_line(command)))
}

/// `findings` are in the page's order.
pub fn of(report: &Report, findings: &[&Finding]) -> Value {
    let peaks = report.gate.exceeded_peaks().map(|peak| text::exceeded_peak(peak, report));
    let causes = causes(findings);
    let hint = text::missing_lines(causes.iter().map(|&position| findings[position]), report);
    let (title, tone) = heading(report);
    json!({
        "name": report.verdict,
        "title": title,
        "tone": tone,
        "commands": commands(report),
        "details": text::verdict_details(report),
        "causes": causes[..causes.len().min(CAUSES_SHOWN)],
        "otherCauses": causes.len().saturating_sub(CAUSES_SHOWN),
        "exceeded": shown(peaks),
        "gaps": shown(&report.incomplete),
        "remarks": shown(hint.into_iter().chain(text::condensed(&report.remarks))),
    })
}

/// The position of the first site of each finding that fails, or where none does, of each that is shown.
fn causes(findings: &[&Finding]) -> Vec<usize> {
    let has_failed = findings.iter().any(|finding| finding.fails);
    let mut seen = HashSet::new();
    let decides = |finding: &Finding| if has_failed { finding.fails } else { finding.is_open() };
    (0..findings.len()).filter(|&at| decides(findings[at]) && seen.insert(findings[at].cause())).collect()
}
