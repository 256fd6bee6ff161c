//! A process's devices and failed allocations, as the page's script wants them.

use hipleak_analysis::Totals;
use hipleak_analysis::breakdown::{Band, Line, Lines, Samples, StackShare};
use hipleak_report::wording::{counted, escape};
use hipleak_report::{Accounting, DeviceSummary, Finding, FindingType, OutOfMemory, ProcessSummary, Report};
use serde_json::{Value, json};

use super::data::shown;
use super::stacks::StackTable;
use crate::text;

/// The position, among all processes' devices, of the one to show first.
pub fn most_telling(report: &Report, totals: &Totals) -> usize {
    let is_retained = |finding: &Finding| finding.is_open() && finding.finding_type == FindingType::Retained;
    let is_about_runtime = report.findings.iter().any(is_retained);
    let ranks = report.processes.iter().flat_map(|process| {
        process.devices.iter().map(|device| {
            let ran_out = process.out_of_memory.iter().any(|failure| failure.device == Some(device.device));
            let peak =
                if totals.driver_peak.is_some() { device.driver_peak_bytes() } else { device.peak_bytes };
            (ran_out, is_about_runtime || device.peak_bytes > 0, peak, device.peak_bytes)
        })
    });
    ranks.enumerate().min_by_key(|&(_, rank)| std::cmp::Reverse(rank)).map_or(0, |(position, _)| position)
}

pub fn device<'a>(process: &ProcessSummary, device: &'a DeviceSummary, stacks: &mut StackTable<'a>) -> Value {
    let samples = Samples::of(process, device);
    // Where there is a chart, its legend has them.
    let holders = if samples.is_none() { &device.peak_holders[..] } else { &[] };
    json!({
        "device": device.device,
        "total": device.total_bytes,
        "peak": device.peak_bytes,
        "notes": shown(&device.collector_note),
        "holders": held_by_program(Lines::of_program(holders), stacks),
        "atPeak": shares(StackShare::at_peak(device), stacks),
        "samples": samples.map(|samples| chart(samples, stacks)),
        "accounting": device.accounting.as_ref().map(|account| accounting(account, stacks)),
    })
}

pub fn shares<'a>(shares: impl Iterator<Item = StackShare<'a>>, stacks: &mut StackTable<'a>) -> Vec<Value> {
    let share = |share: StackShare<'a>| {
        let call = if share.is_rest { Some("other sites") } else { share.call };
        json!([stacks.site(call, share.stack), share.count, share.bytes])
    };
    shares.map(share).collect()
}

pub fn failure<'a>(failure: &'a OutOfMemory, stacks: &mut StackTable<'a>) -> Value {
    json!({
        "site": stacks.site(failure.call.as_deref(), &failure.stack),
        "device": failure.device,
        "words": escape(&text::describe_failure(failure, failure.count, "")),
        "live": failure.live_bytes,
        "first": failure.first_ns,
        "last": failure.last_ns,
        "fatal": failure.fatal,
        "driver": failure.driver.as_ref().map(|driver| {
            let holders = held_by_runtime(Lines::of_runtime(&failure.driver_holders), stacks);
            json!({ "bytes": driver.driver_bytes, "holders": holders })
        }),
        "notes": shown(failure.pool.iter().map(|pool| &pool.summary).chain(&failure.collector_note)),
        "holders": held_by_program(Lines::of_program(&failure.holders), stacks),
    })
}

fn held_by_program<'a>(lines: Lines<'a>, stacks: &mut StackTable<'a>) -> Vec<Value> {
    lines.0.iter().map(|line| holder(line, &counted(line.count, line.noun), stacks)).collect()
}

fn held_by_runtime<'a>(lines: Lines<'a>, stacks: &mut StackTable<'a>) -> Vec<Value> {
    let cause = |line: &Line<'a>| {
        let call = line.call.map(|call| format!(", under {call}")).unwrap_or_default();
        holder(line, &format!("{}{call}", line.noun), stacks)
    };
    lines.telling().0.iter().map(cause).collect()
}

fn holder<'a>(line: &Line<'a>, title: &str, stacks: &mut StackTable<'a>) -> Value {
    json!({
        "site": stacks.site(line.call, line.stack),
        "bytes": line.bytes,
        "title": escape(title),
        "heldBy": shown(line.keepers.sentences()),
    })
}

fn accounting<'a>(accounting: &'a Accounting, stacks: &mut StackTable<'a>) -> Value {
    let lines = accounting.lines().into_iter();
    let lines = lines
        .map(|line| json!({ "label": escape(&line.label), "peak": line.peak_bytes, "end": line.end_bytes }));
    json!({
        "peak": accounting.peak.driver_bytes,
        "end": accounting.end.driver_bytes,
        "lines": lines.collect::<Vec<_>>(),
        "scratch": accounting.scratch.as_ref().and_then(text::describe_scratch),
        "holders": held_by_runtime(Lines::of_runtime(&accounting.holders), stacks),
    })
}

fn chart<'a>(samples: Samples<'a>, stacks: &mut StackTable<'a>) -> Value {
    let band = |band: Band<'a>| {
        json!({
            "site": band.site.map(|(series, _)| stacks.site(series.call.as_deref(), &series.stack)),
            "rank": band.site.map(|(_, rank)| rank),
            "inPool": band.is_in_pool,
            "values": band.bytes,
        })
    };
    let bursts = samples.bursts.iter();
    let bursts =
        bursts.map(|burst| json!({ "from": burst.from_ns, "to": burst.to_ns, "bytes": burst.bytes }));
    json!({
        "times": samples.times_ns,
        "total": samples.total,
        "bands": Vec::from_iter(samples.bands.into_iter().map(band)),
        "reserve": samples.reserve.map(|reserve| json!({
            "title": escape(&reserve.title),
            "reserved": reserve.reserved,
            "cached": reserve.cached,
            "outside": reserve.outside,
        })),
        "driver": samples.driver,
        "bursts": Vec::from_iter(bursts),
        "peak": samples.peak,
        "driverPeak": samples.driver_peak,
    })
}
