//! The report as the page's script wants it, in the text report's words. `script/data.d.ts` has its types.

use std::collections::{HashMap, HashSet};

use hipleak_analysis::Totals;
use hipleak_analysis::breakdown::StackShare;
use hipleak_analysis::classify::blocks::noun_of;
use hipleak_report::wording::{command_line, counted, escape};
use hipleak_report::{Finding, Frame, ProcessSummary, Report, culprit};
use hipleak_symbols::SymbolOptions;
use serde::Serialize;
use serde_json::{Value, json};

use super::sources::SourceFiles;
use super::stacks::{StackTable, Tables};
use super::{chain, devices, verdict};
use crate::text;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    verdict: Value,
    totals: Totals,
    first_device: usize,
    findings: Vec<Value>,
    processes: Vec<Value>,
    /// Most findings share theirs with others.
    advice: Vec<String>,
    #[serde(flatten)]
    tables: Tables,
}

struct Builder<'a> {
    report: &'a Report,
    stacks: StackTable<'a>,
    advice_numbers: HashMap<&'a str, usize>,
    advice: Vec<String>,
}

pub fn of(report: &Report, source: Option<&SymbolOptions>) -> Data {
    let stacks = StackTable::new(SourceFiles::new(source));
    let mut builder = Builder { report, stacks, advice_numbers: HashMap::new(), advice: Vec::new() };
    let mut findings = Vec::from_iter(&report.findings);
    findings.sort_by_key(|finding| !finding.fails);
    let totals = Totals::of(report);
    Data {
        verdict: verdict::of(report, &findings),
        first_device: devices::most_telling(report, &totals),
        totals,
        findings: findings.into_iter().map(|finding| builder.finding(finding)).collect(),
        processes: report.processes.iter().map(|process| builder.process(process)).collect(),
        advice: builder.advice,
        tables: builder.stacks.into_tables(),
    }
}

/// Users' text, with nothing left in it that hides or reorders what follows.
pub fn shown<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Vec<String> {
    texts.into_iter().map(|text| escape(text.as_ref()).into_owned()).collect()
}

impl<'a> Builder<'a> {
    fn finding(&mut self, finding: &'a Finding) -> Value {
        let advice = finding.advice.as_deref().map(|advice| {
            *self.advice_numbers.entry(advice).or_insert_with(|| {
                self.advice.push(escape(advice).into_owned());
                self.advice.len() - 1
            })
        });
        let related = finding.related.iter().map(|related| {
            let heading = text::related_heading(finding, related);
            let site = self.stacks.site(related.call.as_deref(), &related.stack);
            json!({ "heading": escape(heading.trim_end_matches(':')), "site": site })
        });
        let related: Vec<_> = related.collect();
        let occurrences = finding.occurrences.iter().map(|one| (one.process, one.count, one.bytes));
        let handles = finding.handles.iter().map(|handle| format!("#{} {}", handle.id, handle.address));
        let tests = finding.tests.iter().map(|test| {
            json!({ "name": escape(&test.name), "label": escape(&test.label()), "mishap": test.mishap(), "count": test.count, "bytes": test.bytes })
        });
        let scopes =
            finding.scopes.iter().filter(|&scope| finding.tests.iter().all(|test| test.name != *scope));
        let parts = self.parts(&finding.parts);
        let climb = finding.growth.as_ref().filter(|growth| growth.course.len() > 1);
        json!({
            "id": escape(&finding.id),
            "type": finding.finding_type,
            "kind": escape(kind_of(finding)),
            "count": finding.count,
            "bytes": finding.bytes,
            "site": self.stacks.site(finding.call.as_deref(), &finding.stack),
            "fails": finding.fails,
            "open": finding.is_open(),
            "lost": devices::shares(StackShare::lost(finding), &mut self.stacks),
            "grew": finding.grew(),
            "suppressedBy": finding.suppressed.then(|| escape(finding.suppressed_by.as_deref().unwrap_or("a rule"))),
            "baseline": finding.baseline,
            "summary": escape(&finding.summary),
            "advice": advice,
            "related": related,
            "devices": finding.devices,
            "occurrences": occurrences.collect::<Vec<_>>(),
            "scopes": shown(scopes),
            "tests": tests.collect::<Vec<_>>(),
            "parts": parts,
            "heldBy": shown(finding.keepers.sentences()),
            "holdersCommand": text::holders_command(finding, self.report).map(|line| escape(&line).into_owned()),
            "course": climb.map(|growth| &growth.course),
            "warmupCount": finding.warmup_count,
            "handles": shown(handles),
            "chain": chain::of(finding, &mut self.stacks),
        })
    }

    fn parts(&mut self, parts: &'a [Finding]) -> Vec<Value> {
        let place = |frame: &'a Frame| Some((frame.function.as_deref()?, frame.line));
        let inner = |part: &'a Finding| &part.stack[..culprit(&part.stack).unwrap_or(0)];
        let mut sharers = HashMap::<_, usize>::new();
        for place in
            parts.iter().flat_map(|part| HashSet::<_>::from_iter(inner(part).iter().filter_map(place)))
        {
            *sharers.entry(place).or_default() += 1;
        }
        let part = |part: &'a Finding| {
            // A part is named by the outermost function that the fewest others share.
            let named = inner(part).iter().enumerate().rev();
            let named = named.filter_map(|(depth, frame)| Some((sharers[&place(frame)?], depth)));
            let telling = named.min_by_key(|&(count, _)| count).filter(|&(count, _)| count < parts.len());
            json!({
                "site": self.stacks.site(part.call.as_deref(), &part.stack),
                "telling": telling.map(|(_, depth)| depth),
                "title": counted(part.count, noun_of(part)),
                "bytes": part.bytes,
            })
        };
        parts.iter().map(part).collect()
    }

    fn process(&mut self, process: &'a ProcessSummary) -> Value {
        let marks = process.marks.iter().map(
            |mark| json!({ "label": escape(&mark.label), "time": mark.time_ns, "endsWarmup": mark.ends_warmup }),
        );
        json!({
            "label": escape(&process.label()),
            "command": escape(&command_line(&process.command)),
            "host": escape(&process.host),
            "test": process.test.as_deref().map(escape),
            "exitCode": process.exit_code,
            "signal": process.signal,
            "duration": process.duration_ns,
            "created": process.created,
            "handles": Totals::created_by(process),
            "peak": process.peak_bytes,
            "runtimes": shown(process.runtimes.iter().map(|runtime| format!("{} {}", runtime.name, runtime.version))),
            "pools": process.pools,
            "marks": marks.collect::<Vec<_>>(),
            "devices": process.devices.iter().map(|device| devices::device(process, device, &mut self.stacks)).collect::<Vec<_>>(),
            "failures": process.out_of_memory.iter().map(|failure| devices::failure(failure, &mut self.stacks)).collect::<Vec<_>>(),
        })
    }
}

/// In the user's terms, such as `tensor` or `rocFFT plan`.
fn kind_of(finding: &Finding) -> &str {
    let usual = if finding.allocator.is_some() { noun_of(finding) } else { finding.kind.into() };
    finding.object.as_ref().and_then(|object| object.noun.as_deref()).unwrap_or(usual)
}
