//! SARIF 2.1.0, for code scanning: a result for each `id` at each culprit's line.

mod checkout;
mod rules;

use std::collections::HashMap;
use std::io::{self, Write};

use self::checkout::Checkout;
use crate::text;
use hipleak_analysis::Sum;
use hipleak_report::Standing;
use hipleak_report::wording::{command_line, counted, escape, frame_name, listed, site_name};
use hipleak_report::{Finding, Frame, Report, TestShare, culprit_frame};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

const MAX_COMMANDS: usize = 5;
const MAX_PATHS: usize = 4;

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    version: &'a str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
struct Run<'a> {
    tool: Value,
    invocations: Value,
    #[serde(serialize_with = "write_results")]
    results: &'a Report,
    properties: Value,
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let gaps = report.incomplete.iter().map(|gap| json!({"level": "error", "message": message(gap)}));
    let run = Run {
        tool: json!({"driver": {
            "name": "hipleak",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": rules::all(),
        }}),
        invocations: json!([{
            "executionSuccessful": report.incomplete.is_empty(),
            "toolExecutionNotifications": gaps.collect::<Vec<_>>(),
        }]),
        results: report,
        properties: json!({"verdict": report.verdict}),
    };
    let log = Log { schema: "https://json.schemastore.org/sarif-2.1.0.json", version: "2.1.0", runs: [run] };
    serde_json::to_writer(&mut *out, &log)?;
    writeln!(out)
}

/// One at a time, since a result takes far more memory than its finding.
fn write_results<S: Serializer>(report: &Report, out: S) -> Result<S::Ok, S::Error> {
    let checkout = Checkout::here();
    let peaks = report.gate.exceeded_peaks().map(|excess| {
        json!({
            "ruleId": excess.flag,
            "level": "error",
            "message": message(&text::exceeded_peak(excess, report)),
            "locations": [checkout.program(report, Some(excess.peak.process))],
        })
    });
    let groups = groups(report);
    let results = groups.iter().zip(fingerprints(&groups)).map(|(group, fingerprint)| {
        let mut result = result(group, report, &checkout);
        result["partialFingerprints"]["primaryLocationLineHash"] = fingerprint.into();
        result
    });
    out.collect_seq(results.chain(peaks))
}

/// Findings that would be the same mark on the same line, the largest first.
fn groups(report: &Report) -> Vec<Vec<&Finding>> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    // Not every reader honours SARIF's own mark for a suppressed result.
    for finding in report.findings.iter().filter(|finding| !finding.suppressed) {
        let line = culprit_frame(&finding.stack).map(|frame| (&frame.file, frame.line));
        let key = (&finding.id, finding.finding_type, finding.fails, line);
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

/// The only ones that GitHub reads. Results with one `id` in one file are numbered by line, so that
/// an alert outlives edits.
fn fingerprints(groups: &[Vec<&Finding>]) -> Vec<String> {
    let place = |number: usize| {
        let (finding, frame) = (groups[number][0], culprit_frame(&groups[number][0].stack));
        ((&finding.id, frame.and_then(|frame| frame.file.as_ref())), frame.and_then(|frame| frame.line))
    };
    let (mut numbers, mut fingerprints) =
        (Vec::from_iter(0..groups.len()), vec![String::new(); groups.len()]);
    numbers.sort_by_cached_key(|&number| place(number));
    for alike in numbers.chunk_by(|&one, &other| place(one).0 == place(other).0) {
        for (position, &number) in (1..).zip(alike) {
            fingerprints[number] = format!("{}:{position}", groups[number][0].id);
        }
    }
    fingerprints
}

/// A stack's frames that have lines, in the order in which they were called.
fn code_flow(title: &str, call: Option<&str>, stack: &[Frame], checkout: &Checkout) -> Option<Value> {
    let steps = stack.iter().enumerate().rev().filter(|(_, frame)| has_line(frame)).map(|(depth, frame)| {
        let callee = depth.checked_sub(1).map(|inner| frame_name(&stack[inner])).or(call.map(String::from));
        let mut location = checkout.frame(frame);
        if let Some(callee) = callee {
            location["message"] = message(&format!("{} calls {callee}", frame_name(frame)));
        }
        json!({"location": location})
    });
    let steps: Vec<_> = steps.collect();
    (!steps.is_empty()).then(|| json!({"message": message(title), "threadFlows": [{"locations": steps}]}))
}

fn code_flows(group: &[&Finding], checkout: &Checkout) -> Vec<Value> {
    let own =
        group.iter().take(MAX_PATHS).map(|finding| (finding.summary.clone(), &finding.call, &finding.stack));
    let related =
        group[0].related.iter().map(|related| (event(group[0], related), &related.call, &related.stack));
    own.chain(related)
        .filter_map(|(title, call, stack)| code_flow(&title, call.as_deref(), stack, checkout))
        .collect()
}

/// The line of the call itself where that is in a wrapper, and the other calls of the story.
fn related_places(finding: &Finding) -> Vec<(String, &Frame)> {
    let innermost = finding.stack.iter().position(|frame| !frame.library);
    let wrapper = innermost.filter(|&depth| Some(depth) != hipleak_report::culprit(&finding.stack));
    let wrapper = wrapper.map(|depth| ("The call itself is".to_owned(), &finding.stack[depth]));
    let related = finding
        .related
        .iter()
        .filter_map(|related| Some((event(finding, related), culprit_frame(&related.stack)?)));
    wrapper.into_iter().chain(related).filter(|(_, frame)| has_line(frame)).collect()
}

fn event(finding: &Finding, related: &hipleak_report::Related) -> String {
    text::related_heading(finding, related).trim_end_matches(':').to_owned()
}

fn has_line(frame: &Frame) -> bool {
    frame.file.is_some() && frame.line.is_some_and(|line| line > 0)
}

fn result(group: &[&Finding], report: &Report, checkout: &Checkout) -> Value {
    let finding = group[0];
    let Sum { count, bytes, .. } = Sum::of(group.iter().copied());
    let mut location = match culprit_frame(&finding.stack).map(|frame| checkout.frame(frame)) {
        Some(location) if location.get("physicalLocation").is_some() => location,
        _ => checkout.program(report, finding.occurrences.first().map(|occurrence| occurrence.process)),
    };
    if location["physicalLocation"].get("region").is_none() {
        location["physicalLocation"]["region"] = checkout::region(1);
    }
    // GitHub shows a related location only where the message links to it.
    let (mut text, mut related_locations) = (literal(&describe(group, report)), Vec::new());
    for (id, (event, frame)) in (1..).zip(related_places(finding)) {
        let name = literal(&site_name(std::slice::from_ref(frame)).replace(['[', ']', '\\'], "_"));
        text += &format!(" {} in [{name}]({id}).", literal(&event));
        let mut location = checkout.frame(frame);
        (location["id"], location["message"]) = (json!(id), message(&event));
        related_locations.push(location);
    }
    let related = finding.related.iter().map(|related| (json!(related.role), &related.call, &related.stack));
    let stacks = [(json!(finding.finding_type), &finding.call, &finding.stack)].into_iter().chain(related);
    let mut stacks: Vec<_> =
        stacks.map(|(role, call, stack)| checkout.stack(&role, call.as_deref(), stack)).collect();
    stacks.dedup();
    let mut result = json!({
        "ruleId": finding.finding_type,
        "level": if finding.fails { "error" } else if finding.is_open() { "warning" } else { "note" },
        "message": {"text": text},
        "locations": [location],
        "relatedLocations": related_locations,
        "codeFlows": code_flows(group, checkout),
        "stacks": stacks,
        "partialFingerprints": {"hipleakId/v1": finding.id},
        "properties": {"kind": finding.kind, "count": count, "bytes": bytes},
    });
    if let Some(standing) = finding.baseline {
        result["baselineState"] = json!(match standing {
            Standing::New => "new",
            Standing::Known => "unchanged",
            Standing::Grown => "updated",
        });
    }
    result
}

fn describe(group: &[&Finding], report: &Report) -> String {
    let (finding, others) = (group[0], group.len() as u64 - 1);
    let more = (others > 0).then(|| format!("It also happens by {}.", counted(others, "other path")));
    let occurrences = group.iter().flat_map(|finding| &finding.occurrences);
    let processes = occurrences.filter_map(|occurrence| report.processes.get(occurrence.process));
    let mut names: Vec<_> = group.iter().flat_map(|finding| &finding.tests).map(TestShare::label).collect();
    if names.is_empty() {
        names.extend(
            processes.map(|process| process.test.clone().unwrap_or_else(|| command_line(&process.command))),
        );
    }
    names.sort();
    names.dedup();
    if names.len() > MAX_COMMANDS {
        let more = names.split_off(MAX_COMMANDS).len();
        names.push(format!("{more} more"));
    }
    let held_by = finding.keepers.sentences().into_iter().map(|sentence| format!("Held by: {sentence}."));
    let held_by = held_by.reduce(|all, next| format!("{all} {next}"));
    let seen = (!names.is_empty()).then(|| format!("Seen in {}.", listed(names)));
    [Some(finding.summary.clone()), held_by, more, finding.advice.clone(), seen]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

fn message(text: &str) -> Value {
    json!({"text": literal(text)})
}

/// In a SARIF message, braces make a placeholder and `[text](target)` a link.
fn literal(text: &str) -> String {
    escape(text).replace('{', "{{").replace('}', "}}").replace("](", "\\] (")
}
