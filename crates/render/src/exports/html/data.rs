//! The report as the page's script wants it, in the text report's words. `script/data.d.ts` has its types.

use std::collections::{HashMap, HashSet};

use crate::text;
use hipleak_analysis::Totals;
use hipleak_analysis::classify::blocks::{noun, noun_of};
use hipleak_report::wording::{command_line, counted, escape};
use hipleak_report::{
    Accounting, DeviceSummary, Finding, Holding, OutOfMemory, PartHolding, ProcessSummary, Report, Timeline,
    part_name,
};
use hipleak_symbols::SymbolOptions;
use serde::Serialize;
use serde_json::{Value, json};

use super::chain;
use super::sources::SourceFiles;
use super::stacks::{StackTable, Tables};

#[derive(Serialize)]
pub struct Data {
    verdict: Value,
    totals: Totals,
    findings: Vec<Value>,
    processes: Vec<Value>,
    /// Most findings share theirs with others.
    advice: Vec<String>,
    #[serde(flatten)]
    tables: Tables,
}

struct Builder<'a> {
    stacks: StackTable<'a>,
    advice_numbers: HashMap<&'a str, usize>,
    advice: Vec<String>,
}

pub fn of(report: &Report, source: Option<&SymbolOptions>) -> Data {
    let stacks = StackTable::new(SourceFiles::new(source));
    let mut builder = Builder { stacks, advice_numbers: HashMap::new(), advice: Vec::new() };
    Data {
        verdict: verdict(report),
        totals: Totals::of(report),
        findings: report.findings.iter().map(|finding| builder.finding(finding)).collect(),
        processes: report.processes.iter().map(|process| builder.process(process)).collect(),
        advice: builder.advice,
        tables: builder.stacks.into_tables(),
    }
}

/// Users' text, with nothing left in it that hides or reorders what follows.
fn shown<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Vec<String> {
    texts.into_iter().map(|text| escape(text.as_ref()).into_owned()).collect()
}

fn verdict(report: &Report) -> Value {
    let peaks = report.gate.exceeded_peaks().map(|peak| text::exceeded_peak(peak, report));
    let commands =
        report.processes.iter().map(|process| &process.command).chain(&report.commands_without_hip);
    let mut seen = HashSet::new();
    let commands = commands.filter(|&command| seen.insert(command)).map(|command| command_line(command));
    json!({
        "name": report.verdict,
        "word": text::verdict_word(report),
        "commands": shown(commands),
        "details": text::verdict_details(report),
        "exceeded": shown(peaks),
        "gaps": shown(&report.incomplete),
        "remarks": shown(text::condensed(&report.remarks)),
    })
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
            let site = self.stacks.site(&related.call, &related.stack);
            json!({ "heading": escape(heading.trim_end_matches(':')), "site": site })
        });
        let related: Vec<_> = related.collect();
        let occurrences = finding.occurrences.iter().map(|one| (one.process, one.count, one.bytes));
        let handles = finding.handles.iter().map(|handle| format!("#{} {}", handle.id, handle.address));
        let tests = finding.tests.iter().map(|test| {
            json!({ "name": escape(&test.name), "label": escape(&test.label()), "count": test.count, "bytes": test.bytes })
        });
        let scopes =
            finding.scopes.iter().filter(|&scope| finding.tests.iter().all(|test| test.name != *scope));
        let parts: Vec<_> = finding.parts.iter().map(|part| self.part(part)).collect();
        let climb = finding.growth.as_ref().filter(|growth| growth.course.len() > 1);
        json!({
            "id": escape(&finding.id),
            "type": finding.finding_type,
            "kind": escape(kind_of(finding)),
            "count": finding.count,
            "bytes": finding.bytes,
            "site": self.stacks.site(&finding.call, &finding.stack),
            "fails": finding.fails,
            "open": finding.is_open(),
            "lost": finding.is_lost(),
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
            "course": climb.map(|growth| &growth.course),
            "warmupCount": finding.warmup_count,
            "handles": shown(handles),
            "chain": chain::of(finding, &mut self.stacks),
        })
    }

    fn part(&mut self, part: &'a Finding) -> Value {
        let site = self.stacks.site(&part.call, &part.stack);
        json!({ "site": site, "title": counted(part.count, noun_of(part)), "bytes": part.bytes })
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
            "devices": process.devices.iter().map(|device| self.device(device)).collect::<Vec<_>>(),
            "failures": process.out_of_memory.iter().map(|failure| self.failure(failure)).collect::<Vec<_>>(),
        })
    }

    fn device(&mut self, device: &'a DeviceSummary) -> Value {
        json!({
            "device": device.device,
            "total": device.total_bytes,
            "live": device.live_bytes,
            "peak": device.peak_bytes,
            "peakTime": device.peak_ns,
            "notes": shown(&device.collector_note),
            "holders": self.holders(&device.peak_holders),
            "timeline": device.timeline.as_ref().map(|timeline| self.timeline(timeline)),
            "accounting": device.accounting.as_ref().map(|accounting| self.accounting(accounting)),
        })
    }

    fn holders(&mut self, holders: &'a [Holding]) -> Vec<Value> {
        let holder = |holder: &'a Holding| {
            let site = self.stacks.site(&holder.call, &holder.stack);
            let noun = noun(holder.kind, holder.call.as_deref(), holder.allocator.as_deref());
            json!({ "site": site, "bytes": holder.bytes, "title": counted(holder.count, noun), "heldBy": shown(holder.keepers.sentences()) })
        };
        holders.iter().map(holder).collect()
    }

    fn accounting(&mut self, accounting: &'a Accounting) -> Value {
        let lines = accounting.lines().into_iter();
        let lines = lines.map(
            |line| json!({ "label": escape(&line.label), "peak": line.peak_bytes, "end": line.end_bytes }),
        );
        json!({
            "peak": accounting.peak.driver_bytes,
            "peakTime": accounting.peak.time_ns,
            "end": accounting.end.driver_bytes,
            "lines": lines.collect::<Vec<_>>(),
            "scratch": accounting.scratch,
        "holders": self.causes(&accounting.holders),
        })
    }

    /// The calls that made the runtime take memory.
    fn causes(&mut self, holders: &'a [PartHolding]) -> Vec<Value> {
        let cause = |holder: &'a PartHolding| {
            let call = holder.call.as_ref().map(|call| format!(", under {call}")).unwrap_or_default();
            let title = format!("{}{call}", part_name(holder.part));
            json!({ "site": self.stacks.site(&holder.call, &holder.stack), "bytes": holder.bytes, "title": escape(&title) })
        };
        holders.iter().map(cause).collect()
    }

    fn timeline(&mut self, timeline: &'a Timeline) -> Value {
        let sites = timeline
            .sites
            .iter()
            .map(|one| json!({ "site": self.stacks.site(&one.call, &one.stack), "bytes": one.bytes, "peak": one.peak_bytes }));
        let pools = timeline
            .allocators
            .iter()
            .map(|pool| json!({ "title": escape(&pool.title), "reserved": pool.reserved_bytes }));
        json!({
            "start": timeline.start_ns,
            "step": timeline.bucket_ns,
            "bytes": timeline.bytes,
            "most": timeline.most_bytes,
            "driver": timeline.driver_bytes,
            "pools": pools.collect::<Vec<_>>(),
            "sites": sites.collect::<Vec<_>>(),
        })
    }

    fn failure(&mut self, failure: &'a OutOfMemory) -> Value {
        json!({
            "site": self.stacks.site(&failure.call, &failure.stack),
            "device": failure.device,
            "words": escape(&text::describe_failure(failure, failure.count, "")),
            "live": failure.live_bytes,
            "first": failure.first_ns,
            "last": failure.last_ns,
            "fatal": failure.fatal,
            "driver": failure.driver.as_ref().map(|driver| {
                json!({ "bytes": driver.driver_bytes, "holders": self.causes(&failure.driver_holders) })
            }),
            "notes": shown(failure.pool.iter().map(|pool| &pool.summary).chain(&failure.collector_note)),
            "holders": self.holders(&failure.holders),
        })
    }
}

/// In the user's terms, such as `tensor` or `rocFFT plan`.
fn kind_of(finding: &Finding) -> &str {
    let usual = if finding.allocator.is_some() { noun_of(finding) } else { finding.kind.into() };
    finding.object.as_ref().and_then(|object| object.noun.as_deref()).unwrap_or(usual)
}
