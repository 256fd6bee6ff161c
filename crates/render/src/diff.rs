//! A diff as text.

use std::io::{self, Write};

use hipleak_analysis::classify::wording::{noun, on_devices};
use hipleak_report::wording::{bytes, counted, duration, listed, number, site_name};

use crate::text::page::{BAD, DOUBTFUL, FAINT, GOOD, PLAIN, Page, STRONG};
use crate::text::stack;
use hipleak_analysis::diff::{Change, Diff, Mode, Total};

const MAX_SHOWN: usize = 20;
const INDENT: usize = 3;
const FRAME_INDENT: usize = 7;

pub fn render(diff: &Diff, all: bool, color: bool, out: &mut impl Write) -> io::Result<()> {
    let page = &mut Page::new(out, color);
    let limit = if all { usize::MAX } else { MAX_SHOWN };
    for (number, change) in (1..).zip(diff.findings.iter().take(limit)) {
        page.block()?;
        write_added(number, change, diff, all, page)?;
    }
    write_left_out(diff.findings.len(), limit, page)?;
    for (position, Change { finding, old, new }) in diff.reduced.iter().take(limit).enumerate() {
        if position == 0 {
            page.block()?;
        }
        let label = if new.count == 0 { "Gone: " } else { "Less: " };
        let line = format!(
            "{} in {}, from {} to {}",
            finding.finding_type,
            site_name(&finding.stack),
            amount(*old),
            amount(*new)
        );
        page.styled(0, &[(GOOD, label), (PLAIN, &line), (FAINT, &format!("  [id {}]", finding.id))])?;
    }
    write_left_out(diff.reduced.len(), limit, page)?;
    page.block()?;
    diff.remarks.iter().try_for_each(|remark| page.styled(0, &[(STRONG, "Note: "), (PLAIN, remark)]))?;
    diff.incomplete.iter().try_for_each(|gap| page.styled(0, &[(DOUBTFUL, "Incomplete: "), (PLAIN, gap)]))?;
    page.styled(0, &[(STRONG, "hipleak: "), (PLAIN, &summary(diff))])
}

fn write_left_out(count: usize, limit: usize, page: &mut Page) -> io::Result<()> {
    match count.saturating_sub(limit) {
        0 => Ok(()),
        more => page.line(0, &format!("… and {} more, which --all shows.", number(more as u64))),
    }
}

fn write_added(number: usize, change: &Change, diff: &Diff, all: bool, page: &mut Page) -> io::Result<()> {
    let Change { finding, old, new } = change;
    let has_risen = new.above(*old) != Total::default();
    let added = format!("{number}. +{}{}", counted(finding.count, noun(finding.kind)), size(finding.bytes));
    let place = format!("{} in {}", on_devices(finding), site_name(&finding.stack));
    let id = format!("  [id {}]", finding.id);
    page.styled(0, &[(if has_risen { BAD } else { STRONG }, &added), (STRONG, &place), (FAINT, &id)])?;

    let totals = format!("from {} to {}", amount(*old), amount(*new));
    page.line(
        INDENT,
        &match diff.mode {
            Mode::SameRun if has_risen => format!("What the site holds went {totals}."),
            Mode::SameRun => format!("They replaced older ones: what the site holds went {totals}."),
            Mode::ById if old.count == 0 => {
                format!("A {} finding that OLD does not have.", finding.finding_type)
            }
            Mode::ById => format!("A {} finding that went {totals}.", finding.finding_type),
        },
    )?;
    if !finding.children.is_empty() {
        let children = finding.children.iter().map(|(&kind, &count)| counted(count, noun(kind)));
        page.line(INDENT, &format!("Along with {}.", listed(children)))?;
    }
    if !finding.scopes.is_empty() {
        page.paragraph(
            INDENT,
            (PLAIN, "In scope "),
            &listed(finding.scopes.iter().map(|scope| format!("\"{scope}\""))),
        )?;
    }
    if diff.processes.len() > 1 && !finding.occurrences.is_empty() {
        let processes =
            finding.occurrences.iter().filter_map(|occurrence| diff.processes.get(occurrence.process));
        page.paragraph(INDENT, (PLAIN, "In "), &listed(processes.map(|process| process.label())))?;
    }
    if let Some(call) = &finding.call {
        page.line(INDENT, &format!("By {call}:"))?;
    }
    stack::write(&finding.stack, FRAME_INDENT, all, page)
}

fn size(size: u64) -> String {
    if size == 0 { String::new() } else { format!(" ({})", bytes(size)) }
}

fn amount(total: Total) -> String {
    number(total.count) + &size(total.bytes)
}

fn summary(diff: &Diff) -> String {
    let count = |changes: &[Change], noun| counted(changes.len() as u64, noun);
    if diff.mode == Mode::ById {
        let (added, reduced) = (count(&diff.findings, "finding"), number(diff.reduced.len() as u64));
        return format!("compared by id: {added} new or larger, {reduced} smaller or gone.");
    }
    let between = format!("made in the {} between the two", duration(diff.elapsed_ns.unwrap_or(0)));
    if diff.findings.is_empty() {
        return format!("nothing that was {between} is still live.");
    }
    let mut made = Total::default();
    diff.findings.iter().for_each(|change| made.add(Total::of(&change.finding)));
    let (handles, sites) = (counted(made.count, "handle"), count(&diff.findings, "site"));
    format!("{handles}{} at {sites}, {between} and still live.", size(made.bytes))
}
