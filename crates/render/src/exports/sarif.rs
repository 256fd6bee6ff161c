//! SARIF 2.1.0, for code scanning: a result for each `id` at each culprit's line.

use std::collections::HashMap;
use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::text;
use hipleak_analysis::Sum;
use hipleak_report::Standing;
use hipleak_report::wording::{command_line, counted, escape, frame_name, listed};
use hipleak_report::{Finding, Frame, Report, culprit_frame};
use hipleak_symbols::without_dots;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

const RULES: [(&str, &str); 7] = [
    ("leak", "GPU memory or a handle was never released"),
    ("held", "GPU memory or a handle was live in a process that did not exit normally"),
    ("dangling", "A view, texture or surface outlived its parent"),
    ("misuse", "A handle was released wrongly, or used after its release"),
    ("retained", "The runtime piled up VRAM under a repeated call"),
    ("growth", "What a site keeps rose through most of the run"),
    ("max-peak", "A process had more memory live than --max-peak allows"),
];
const MAX_COMMANDS: usize = 5;
const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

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
            "rules": RULES.map(|(id, text)| json!({"id": id, "shortDescription": {"text": text}})),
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
    let peaks = report.gate.exceeded_peaks().iter().map(|peak| {
        json!({
            "ruleId": "max-peak",
            "level": "error",
            "message": message(&text::exceeded_peak(peak, report)),
            "locations": [checkout.program(report, Some(peak.process))],
        })
    });
    out.collect_seq(groups(report).iter().map(|group| result(group, report, &checkout)).chain(peaks))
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

fn result(group: &[&Finding], report: &Report, checkout: &Checkout) -> Value {
    let finding = group[0];
    let Sum { count, bytes, .. } = Sum::of(group.iter().copied());
    let location = match culprit_frame(&finding.stack).map(|frame| checkout.frame(frame)) {
        Some(location) if location.get("physicalLocation").is_some() => location,
        _ => checkout.program(report, finding.occurrences.first().map(|occurrence| occurrence.process)),
    };
    let related = finding.related.iter().map(|related| (json!(related.role), &related.call, &related.stack));
    let stacks = [(json!(finding.finding_type), &finding.call, &finding.stack)].into_iter().chain(related);
    let mut stacks: Vec<_> =
        stacks.map(|(role, call, stack)| checkout.stack(&role, call.as_deref(), stack)).collect();
    stacks.dedup();
    let mut result = json!({
        "ruleId": finding.finding_type,
        "level": if finding.fails { "error" } else if finding.is_open() { "warning" } else { "note" },
        "message": message(&describe(group, report)),
        "locations": [location],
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
    let mut names: Vec<_> = processes
        .map(|process| process.test.clone().unwrap_or_else(|| command_line(&process.command)))
        .collect();
    names.sort();
    names.dedup();
    if names.len() > MAX_COMMANDS {
        let more = names.split_off(MAX_COMMANDS).len();
        names.push(format!("{more} more"));
    }
    let seen = (!names.is_empty()).then(|| format!("Seen in {}.", listed(names)));
    [Some(finding.summary.clone()), more, finding.advice.clone(), seen]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

/// In a SARIF message, braces make a placeholder and `[text](target)` a link.
fn message(text: &str) -> Value {
    json!({"text": escape(text).replace('{', "{{").replace('}', "}}").replace("](", "\\] (")})
}

/// Code scanning wants paths from the root of the checkout.
struct Checkout {
    root: Option<PathBuf>,
}

impl Checkout {
    fn here() -> Checkout {
        let root_of = |folder: PathBuf| {
            folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&folder).to_owned()
        };
        Checkout { root: env::current_dir().ok().map(root_of) }
    }

    fn artifact(&self, path: &str) -> Value {
        let path = without_dots(Path::new(path));
        let path = self.root.as_ref().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(&path);
        let uri = utf8_percent_encode(&path.to_string_lossy(), NOT_IN_A_PATH).to_string();
        if path.is_absolute() {
            json!({"uri": format!("file://{uri}")})
        } else {
            json!({"uri": uri, "uriBaseId": "%SRCROOT%"})
        }
    }

    fn frame(&self, frame: &Frame) -> Value {
        let name = frame_name(frame);
        let mut location =
            json!({"message": message(&name), "logicalLocations": [{"fullyQualifiedName": name}]});
        if let Some(path) = frame.file.as_ref().or(frame.module.as_ref()) {
            location["physicalLocation"] = json!({"artifactLocation": self.artifact(path)});
        }
        if let (Some(_), Some(line @ 1..)) = (&frame.file, frame.line) {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
        location
    }

    fn stack(&self, role: &Value, call: Option<&str>, stack: &[Frame]) -> Value {
        let frames: Vec<_> = stack.iter().map(|frame| json!({"location": self.frame(frame)})).collect();
        let title: Vec<_> = [role.as_str(), call].into_iter().flatten().collect();
        json!({"message": message(&title.join(": ")), "frames": frames})
    }

    /// For a result with no place in the source, since code scanning refuses one with no location.
    fn program(&self, report: &Report, process: Option<usize>) -> Value {
        let program = process.and_then(|process| report.processes.get(process)?.command.first());
        json!({"physicalLocation": {"artifactLocation": self.artifact(program.map_or("unknown", String::as_str))}})
    }
}
