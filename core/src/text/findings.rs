//! The findings, those with one `id` together.

use std::io;

use super::page::{BAD, DOUBTFUL, FAINT, GOOD, PLAIN, Page, STRONG};
use super::{TextOptions, bytes, counted, listed, occurrences, site_name, stack};
use crate::classify::wording::noun;
use crate::report::{Finding, FindingType, Related, Report, Role};

pub const MAX_SHOWN: usize = 10;
const MAX_SITES: usize = 3;
const INDENT: usize = 3;
const FRAME_INDENT: usize = 7;

/// The findings to show, by `id`.
pub fn groups(report: &Report) -> Vec<Vec<&Finding>> {
    let shown: Vec<_> = report.findings.iter().filter(|finding| !finding.suppressed).collect();
    shown.chunk_by(|one, other| one.id == other.id).map(<[_]>::to_vec).collect()
}

/// Whether `--all` would show more findings.
pub fn is_abridged(groups: &[Vec<&Finding>]) -> bool {
    groups.len() > MAX_SHOWN || groups.iter().any(|group| group.len() > MAX_SITES)
}

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let groups = groups(report);
    let (shown, hidden) =
        groups.split_at(if options.all { groups.len() } else { groups.len().min(MAX_SHOWN) });
    for (number, group) in (1..).zip(shown) {
        page.block()?;
        write_group(number, group, report, options.all, page)?;
    }
    if !hidden.is_empty() {
        page.block()?;
        page.line(0, &left_out(&hidden.concat(), "more finding"))?;
    }
    Ok(())
}

fn left_out(findings: &[&Finding], noun: &str) -> String {
    let total = findings.iter().fold(0u64, |total, finding| total.saturating_add(finding.bytes));
    let size = if total > 0 { format!(" ({})", bytes(total)) } else { String::new() };
    format!("… and {}{size}, which --all shows.", counted(findings.len() as u64, noun))
}

fn write_group(
    number: usize,
    group: &[&Finding],
    report: &Report,
    all: bool,
    page: &mut Page,
) -> io::Result<()> {
    let first = group[0];
    let style = if group.iter().any(|finding| finding.fails) { BAD } else { DOUBTFUL };
    let sites = if group.len() > 1 { format!(", {} sites", group.len()) } else { String::new() };
    page.styled(
        0,
        &[
            (style, &format!("{number}. {}", first.finding_type)),
            (STRONG, &format!(" in {}", site_name(&first.stack))),
            (FAINT, &format!("  [id {}{sites}]", first.id)),
        ],
    )?;
    let (shown, hidden) = group.split_at(if all { group.len() } else { group.len().min(MAX_SITES) });
    for finding in shown {
        write_site(finding, all, page)?;
    }
    if !hidden.is_empty() {
        page.line(INDENT, &left_out(hidden, "more site"))?;
    }
    occurrences::write(group, report, INDENT, all, page)?;
    let mut given: Vec<&str> = Vec::new();
    for advice in shown.iter().filter_map(|finding| finding.advice.as_deref()) {
        if !given.contains(&advice) {
            page.paragraph(INDENT, (GOOD, "Fix: "), advice)?;
            given.push(advice);
        }
    }
    Ok(())
}

fn write_site(finding: &Finding, all: bool, page: &mut Page) -> io::Result<()> {
    page.paragraph(INDENT, (PLAIN, ""), &finding.summary)?;
    if !finding.scopes.is_empty() {
        let scopes = listed(finding.scopes.iter().map(|scope| format!("\"{scope}\"")));
        page.paragraph(INDENT, (PLAIN, "In scope "), &scopes)?;
    }
    let heading = if finding.finding_type == FindingType::Misuse { "The offending call" } else { "Made" };
    let heading = match (&finding.call, finding.finding_type) {
        (Some(call), FindingType::Misuse) => format!("{heading} to {call}:"),
        (call, _) => by_call(heading, call.as_deref()),
    };
    page.line(INDENT, &heading)?;
    stack::write(&finding.stack, FRAME_INDENT, all, page)?;
    for related in &finding.related {
        page.line(INDENT, &related_heading(finding, related))?;
        stack::write(&related.stack, FRAME_INDENT, all, page)?;
    }
    Ok(())
}

fn related_heading(finding: &Finding, related: &Related) -> String {
    let parent = finding.parent_kind.map_or("parent", noun);
    let event = match related.role {
        Role::Created => "It was made".to_owned(),
        Role::Released => "It was released".to_owned(),
        Role::ParentCreated => format!("The {parent} was made"),
        Role::ParentReleased => format!("The {parent} was released"),
        Role::Reset => "The device was reset".to_owned(),
        Role::ChildCreated => "Made from it".to_owned(),
    };
    by_call(&event, related.call.as_deref())
}

fn by_call(event: &str, call: Option<&str>) -> String {
    call.map_or_else(|| format!("{event}:"), |call| format!("{event} by {call}:"))
}
