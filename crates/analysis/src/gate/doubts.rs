//! Why a run in which nothing fails may still have proved nothing.

use hipleak_report::wording::counted;
use hipleak_report::{FailedCommand, FindingType, ProcessSummary, Report};

use super::Gate;

const NO_HIP_CAUSES: &str = "Likely causes: the tests were skipped or found no GPU; the launcher dropped \
    LD_PRELOAD or HIPLEAK_OPTIONS (sudo, a container, another host); HIP is linked statically. Pass \
    --allow-no-hip if this is expected.";
const ACCEPT_KILLED: &str = "Pass --allow-held if this is expected.";

impl Gate {
    pub(super) fn doubts(&self, report: &Report) -> Vec<String> {
        let no_hip = no_hip(report).filter(|_| !self.allow_no_hip);
        let failed =
            report.failed_commands.iter().filter(|command| !(self.allow_held && command.was_killed()));
        let cut_short = if self.allow_held { Vec::new() } else { cut_short(report) };
        no_hip.into_iter().chain(failed.map(failed_command)).chain(cut_short).collect()
    }
}

fn no_hip(report: &Report) -> Option<String> {
    let what = match (report.runs_without_hip.first(), report.runs_without_hip.len()) {
        (None, _) if report.made_handles() => return None,
        (None, _) if report.processes.is_empty() => " was seen".to_owned(),
        (None, _) => " made a handle".to_owned(),
        (Some(run), 1) => format!(" made a handle in {run}"),
        (Some(run), all) => format!(" made a handle in {all} runs, such as {run}"),
    };
    Some(format!("{}{what}. {NO_HIP_CAUSES}", Report::NO_HIP))
}

fn failed_command(command: &FailedCommand) -> String {
    let advice = if command.was_killed() { ACCEPT_KILLED } else { "" };
    let sentence =
        format!("{} {}, so it may not have reached every leak. {advice}", command.label(), command.fate());
    sentence.trim_end().to_owned()
}

/// A sentence for each process that did not get to release what it held, or to do all its work.
fn cut_short(report: &Report) -> Vec<String> {
    let mut held = std::collections::BTreeMap::<usize, u64>::new();
    let findings = report.findings.iter().filter(|finding| !finding.suppressed);
    let mut has_unplaced = false;
    for finding in findings.filter(|finding| finding.finding_type == FindingType::Held) {
        has_unplaced |= finding.occurrences.is_empty();
        for share in &finding.occurrences {
            let count = held.entry(share.process).or_default();
            *count = count.saturating_add(share.count);
        }
    }
    // The sentence about its command says as much.
    let is_told = |process: &ProcessSummary| {
        let is_command = || report.failed_commands.iter().any(|failed| failed.command == process.command);
        process.current_test().is_none() && is_command()
    };
    let sentence = |(number, process): (usize, &ProcessSummary)| match held.get(&number) {
        Some(&count) => Some(holding(&process.label(), &counted(count, "handle"))),
        None => (process.was_killed() && !is_told(process)).then(|| {
            let label = process.label();
            format!("{label} crashed or was killed, so it may not have reached every leak. {ACCEPT_KILLED}")
        }),
    };
    let named = report.processes.iter().enumerate().filter_map(sentence);
    named.chain(has_unplaced.then(|| holding("A process", "handles"))).collect()
}

fn holding(process: &str, handles: &str) -> String {
    format!(
        "{process} held {handles} and did not run its exit handlers (a signal, _exit or exec, or it is still \
         running), so that may or may not be a leak. Pass --allow-held to accept it, or add held to --fail-on."
    )
}
