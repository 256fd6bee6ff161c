//! What we did not see, and what else the user should know.

use std::io;

use anstyle::Style;
use hipleak_report::Report;

use super::TextOptions;
use super::page::{DOUBTFUL, Page, STRONG};

const MAX_SHOWN: usize = 10;

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    write_list((STRONG, "Note: "), &report.remarks, options.all, page)?;
    write_list((DOUBTFUL, "Incomplete: "), &report.incomplete, options.all, page)
}

fn write_list(label: (Style, &str), sentences: &[String], all: bool, page: &mut Page) -> io::Result<()> {
    if sentences.is_empty() {
        return Ok(());
    }
    page.block()?;
    let (shown, hidden) =
        sentences.split_at(if all { sentences.len() } else { sentences.len().min(MAX_SHOWN) });
    for sentence in shown {
        // Unwrapped, so that a search of the log finds the whole sentence.
        page.styled(0, &[label, (Style::new(), sentence)])?;
    }
    match hidden.len() {
        0 => Ok(()),
        more => page.line(0, &format!("… and {more} more, which --all shows.")),
    }
}
