//! What keeps memory alive in Python, or the command that would tell.

use std::io;

use hipleak_report::{Frame, Keepers, ProcessSummary, culprit_frame};

use super::command_line;
use super::page::{PLAIN, Page, STRONG};

pub fn write(keepers: &Keepers, indent: usize, page: &mut Page) -> io::Result<()> {
    keepers
        .sentences()
        .iter()
        .try_for_each(|sentence| page.paragraph(indent, (STRONG, "Held by: "), sentence))
}

/// Says nothing unless Python made the memory, and the process was never searched.
pub fn offer(stack: &[Frame], process: &ProcessSummary, indent: usize, page: &mut Page) -> io::Result<()> {
    if process.searches > 0 || !culprit_frame(stack).is_some_and(|frame| frame.interpreted) {
        return Ok(());
    }
    let command = format!("hipleak run --holders -- {}", command_line(&process.command));
    page.styled(indent, &[(STRONG, "To see what holds them: "), (PLAIN, &command)])
}

pub fn write_collector_note(note: Option<&str>, indent: usize, page: &mut Page) -> io::Result<()> {
    note.map_or(Ok(()), |note| page.paragraph(indent, (PLAIN, ""), note))
}
