//! The findings, those with one `id` together.

use std::collections::HashSet;
use std::io;

use hipleak_analysis::Sum;
use hipleak_analysis::classify::blocks::noun_of;
use hipleak_analysis::classify::wording::noun;
use hipleak_report::{Finding, FindingType, Frame, Related, Report, Role, culprit_frame};

use super::heading::Headings;
use super::page::{GOOD, PLAIN, Page, STRONG};
use super::{TextOptions, bytes, counted, keepers, listed, occurrences, site_name, stack};

const MAX_SHOWN: usize = 10;
/// Of one `id`, however many others compete for the room.
const MIN_SITES_SHOWN: usize = 3;
const INDENT: usize = 3;
const FRAME_INDENT: usize = 7;

/// The findings of one `id` and culprit.
pub type Group<'a> = Vec<&'a Finding>;

/// The findings to show, those that fail first.
pub fn groups(report: &Report) -> Vec<Group<'_>> {
    let shown: Vec<_> = report.findings.iter().filter(|finding| finding.is_open()).collect();
    let mut groups =
        Vec::from_iter(shown.chunk_by(|one, other| one.cause() == other.cause()).map(<[_]>::to_vec));
    groups.sort_by_key(|group| !fails(group));
    groups
}

/// Whether `--all` would show more findings.
pub fn is_abridged(groups: &[Group]) -> bool {
    let limit = site_limit(groups);
    groups.len() > MAX_SHOWN || groups.iter().any(|group| group.len() > limit)
}

fn site_limit(groups: &[Group]) -> usize {
    let sites: usize = groups.iter().map(Vec::len).sum();
    if sites <= MAX_SHOWN { sites } else { MIN_SITES_SHOWN }
}

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let (groups, all) = (groups(report), options.all);
    let site_limit = if all { usize::MAX } else { site_limit(&groups) };
    let (shown, hidden) = groups.split_at(if all { groups.len() } else { groups.len().min(MAX_SHOWN) });
    let headings = Headings::among(shown);
    for (number, group) in (1..).zip(shown) {
        page.block()?;
        headings.write(&format!("{number}. "), group, page)?;
        write_group(group, site_limit, report, all, page)?;
    }
    if !hidden.is_empty() {
        page.block()?;
        page.line(0, &left_out(hidden.len(), "more finding", &hidden.concat()))?;
    }
    let Some(hint) = missing_lines(shown.iter().map(|group| group[0]), report) else { return Ok(()) };
    page.block()?;
    page.styled(0, &[(STRONG, "Note: "), (PLAIN, &hint)])
}

pub fn fails(group: &[&Finding]) -> bool {
    group.iter().any(|finding| finding.fails)
}

/// All that stands below the heading.
pub fn write_group(
    group: &[&Finding],
    site_limit: usize,
    report: &Report,
    all: bool,
    page: &mut Page,
) -> io::Result<()> {
    let (sites, more_sites) = group.split_at(group.len().min(site_limit));
    write_site(sites[0], None, all, page)?;
    for finding in &sites[1..] {
        let name = site_name(&finding.stack);
        let is_same_line = name == site_name(&sites[0].stack);
        let heading = if is_same_line { "Also by another path:".into() } else { format!("Also in {name}:") };
        page.styled(INDENT, &[(STRONG, &heading)])?;
        write_site(finding, Some(sites[0]), all, page)?;
    }
    if !more_sites.is_empty() {
        page.line(INDENT, &left_out(more_sites.len(), "more site", more_sites))?;
    }
    occurrences::write(group, report, INDENT, all, page)?;
    write_advice(sites, page)?;
    keepers::offer(keepers::command_for_finding(sites[0], report), INDENT, page)
}

/// None where they have no bytes.
pub fn total_size<'a>(findings: impl IntoIterator<Item = &'a &'a Finding>) -> Option<String> {
    let total = Sum::of(findings.into_iter().copied()).bytes;
    (total > 0).then(|| bytes(total))
}

fn left_out(count: usize, noun: &str, findings: &[&Finding]) -> String {
    let size = total_size(findings).map(|size| format!(" ({size})")).unwrap_or_default();
    format!("… and {}{size}, which --all shows.", counted(count as u64, noun))
}

/// A later site of an `id` leaves out what it shares with the `first`.
fn write_site(finding: &Finding, first: Option<&Finding>, all: bool, page: &mut Page) -> io::Result<()> {
    page.paragraph(INDENT, (PLAIN, ""), &finding.summary)?;
    keepers::write(&finding.keepers, INDENT, page)?;
    match finding.warmup_count {
        0 => {}
        early if early >= finding.count => page.line(INDENT, "Made during warm-up only.")?,
        early => page.line(INDENT, &format!("{} made during warm-up.", counted(early, "handle")))?,
    }
    // Tests have a list of their own.
    let scopes = finding.scopes.iter().filter(|&scope| finding.tests.iter().all(|test| test.name != *scope));
    let scopes = listed(scopes.map(|scope| format!("\"{scope}\"")));
    if !scopes.is_empty() {
        page.paragraph(INDENT, (PLAIN, "In scope "), &scopes)?;
    }
    if first.is_none() {
        let heading = match (&finding.call, finding.finding_type) {
            (Some(call), FindingType::Misuse) => format!("The call to {call}:"),
            (call, _) => by_call("Made", call.as_deref()),
        };
        page.line(INDENT, &heading)?;
    }
    let above: &[Frame] = first.map_or(&[], |first| &first.stack);
    stack::write_below(&finding.stack, above, FRAME_INDENT, all, page)?;
    for related in &finding.related {
        if all || !first.is_some_and(|first| first.related.contains(related)) {
            page.line(INDENT, &related_heading(finding, related))?;
            stack::write_below(&related.stack, &finding.stack, FRAME_INDENT, all, page)?;
        }
    }
    for part in finding.parts.iter().filter(|_| all) {
        let size = total_size([&part]).map(|size| format!(" ({size})")).unwrap_or_default();
        let event = format!("Its {}{size}, made", counted(part.count, noun_of(part)));
        page.line(INDENT, &by_call(&event, part.call.as_deref()))?;
        stack::write_below(&part.stack, &finding.stack, FRAME_INDENT, false, page)?;
    }
    Ok(())
}

fn write_advice(sites: &[&Finding], page: &mut Page) -> io::Result<()> {
    let mut given = HashSet::new();
    for advice in sites.iter().filter_map(|finding| finding.advice.as_deref()) {
        if given.insert(advice) {
            page.paragraph(INDENT, (GOOD, "Fix: "), advice)?;
        }
    }
    Ok(())
}

/// How to get lines for these findings. A module that was rebuilt or is missing has a remark of its own.
pub fn missing_lines<'a>(findings: impl Iterator<Item = &'a Finding>, report: &Report) -> Option<String> {
    let is_explained = |module: &str| report.remarks.iter().any(|remark| remark.contains(module));
    let lineless = (findings.filter_map(|finding| culprit_frame(&finding.stack)))
        .filter(|frame| frame.file.is_none() && (!frame.library || frame.function.is_none()));
    let mut named = HashSet::new();
    let modules: Vec<_> = lineless
        .filter(|frame| frame.module.as_deref().is_some_and(|path| named.insert(path) && !is_explained(path)))
        .filter_map(|frame| frame.module_name().map(String::from))
        .take(MAX_SHOWN)
        .collect();
    (!modules.is_empty()).then(|| {
        format!("To see lines, build {} with -g, or give debug files with --debug-dir.", listed(modules))
    })
}

pub fn related_heading(finding: &Finding, related: &Related) -> String {
    let parent = finding.parent_kind.map_or("parent", noun);
    let event = match related.role {
        Role::Created if finding.finding_type == FindingType::Growth => {
            return "One of the sites:".to_owned();
        }
        Role::Created => "It was made".to_owned(),
        Role::Released if finding.finding_type == FindingType::Retained => "Released".to_owned(),
        Role::Released => "It had been released".to_owned(),
        Role::ParentCreated => format!("The {parent} was made"),
        Role::ParentReleased => format!("The {parent} was released"),
        Role::Reset => "The device was reset".to_owned(),
        Role::ContextEnded => "The context was ended".to_owned(),
        Role::ReleasedLate => "Released too late".to_owned(),
        Role::ChildCreated => "Made from it".to_owned(),
        Role::Launched => "Its graph was launched".to_owned(),
        Role::Exported => "Exported".to_owned(),
        Role::ReleaseFailed => "A release was tried, in vain,".to_owned(),
        Role::ReleaseFellShort => "Released only in part".to_owned(),
        Role::PartCreated => "Added to".to_owned(),
    };
    by_call(&event, related.call.as_deref())
}

fn by_call(event: &str, call: Option<&str>) -> String {
    call.map_or_else(|| format!("{event}:"), |call| format!("{event} by {call}:"))
}
