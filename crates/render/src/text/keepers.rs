//! What keeps memory alive in Python, or the command that would tell.

use std::io;

use hipleak_analysis::classify::blocks::is_frameworks;
use hipleak_report::{Finding, FindingType, Frame, Keepers, ProcessSummary, Report, culprit_frame};

use super::command_line;
use super::page::{PLAIN, Page, STRONG};

pub fn write(keepers: &Keepers, indent: usize, page: &mut Page) -> io::Result<()> {
    keepers
        .sentences()
        .iter()
        .try_for_each(|sentence| page.paragraph(indent, (STRONG, "Held by: "), sentence))
}

/// None unless Python made the memory, and the process was never searched.
pub fn command(stack: &[Frame], process: &ProcessSummary) -> Option<String> {
    let helps = process.searches == 0 && culprit_frame(stack).is_some_and(|frame| frame.interpreted);
    helps.then(|| format!("hipleak run --holders -- {}", command_line(&process.command)))
}

pub fn command_for_finding(finding: &Finding, report: &Report) -> Option<String> {
    let is_kept = finding.finding_type == FindingType::Growth || is_frameworks(finding);
    let share = finding.occurrences.first().filter(|_| is_kept)?;
    command(&finding.stack, report.processes.get(share.process)?)
}

pub fn offer(command: Option<String>, indent: usize, page: &mut Page) -> io::Result<()> {
    command.map_or(Ok(()), |command| {
        page.styled(indent, &[(STRONG, "To see what holds them: "), (PLAIN, &command)])
    })
}

pub fn write_collector_note(note: Option<&str>, indent: usize, page: &mut Page) -> io::Result<()> {
    note.map_or(Ok(()), |note| page.paragraph(indent, (PLAIN, ""), note))
}
