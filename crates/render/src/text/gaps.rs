//! What we did not see, and what else the user should know.

use std::collections::HashMap;
use std::io;

use anstyle::Style;
use hipleak_report::Report;

use super::page::{DOUBTFUL, Page, STRONG};
use super::{TextOptions, counted};

const MAX_SHOWN: usize = 10;

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let remarks = if options.all { report.remarks.clone() } else { condensed(&report.remarks) };
    write_list((STRONG, "Note: "), &remarks, options.all, page)?;
    write_list((DOUBTFUL, "Incomplete: "), &report.incomplete, options.all, page)
}

/// What is said of many files alike is said once.
pub fn condensed(remarks: &[String]) -> Vec<String> {
    let mut places = HashMap::new();
    let mut told: Vec<(&String, u64)> = Vec::new();
    for remark in remarks {
        let said =
            remark.split_once(' ').filter(|_| remark.starts_with('/')).map_or(&**remark, |(_, said)| said);
        let place = *places.entry(said).or_insert(told.len());
        match told.get_mut(place) {
            Some((_, others)) => *others += 1,
            None => told.push((remark, 0)),
        }
    }
    let sentence = |(remark, others): (&String, u64)| match others {
        0 => remark.clone(),
        _ => format!("{remark}. The same goes for {}, which --all names.", counted(others, "more file")),
    };
    told.into_iter().map(sentence).collect()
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
