//! The driver's ledger, against the null GPU's own: the accounting, `retained`, and scratch memory.

mod accounting;
mod losses;
mod retained;
mod scratch;
mod sites;
mod timeline;

use std::collections::BTreeMap;

use hipleak_e2e::{Outcome, Program, Report, Runtime};
use serde_json::Value;

const PARTS: [&str; 6] = [
    "handles_bytes",
    "rounding_bytes",
    "pool_reserve_bytes",
    "scratch_bytes",
    "runtime_bytes",
    "unexplained_bytes",
];

/// `command` is an app's name and its arguments.
fn app(hip: Runtime, command: &str) -> Program {
    let mut words = command.split(' ');
    hip.app(words.next().expect("an app")).args(words).env("NULLGPU_LEDGER", "ledger.txt")
}

/// Each GPU's peak and last balance, by the null GPU.
fn ledger(outcome: &Outcome) -> BTreeMap<u64, (u64, u64)> {
    let mut gpus = BTreeMap::<u64, (u64, u64)>::new();
    for line in outcome.folder.read("ledger.txt").lines().filter(|line| line.contains(" kind=vram ")) {
        let field = |name: &str| {
            line.split(' ').find_map(|word| word.strip_prefix(name)?.parse::<u64>().ok()).expect("a number")
        };
        let (peak, now) = gpus.entry(field("gpu=")).or_default();
        match line.split(' ').next() {
            Some("alloc") => *now += field("size="),
            Some("free") => *now -= field("size="),
            _ => {}
        }
        *peak = (*peak).max(*now);
    }
    gpus
}

/// Each device's peak and end, by hipleak.
fn totals(report: &Report) -> BTreeMap<u64, (u64, u64)> {
    let devices = report.process()["devices"].as_array().expect("devices").iter();
    let total = |device: &Value, moment: &str| device["accounting"][moment]["driver_bytes"].as_u64();
    let totals =
        |device: &Value| Some((device["device"].as_u64()?, (total(device, "peak")?, total(device, "end")?)));
    devices.filter_map(totals).collect()
}

/// That of device 0.
fn accounting(report: &Report) -> &Value {
    &report.process()["devices"][0]["accounting"]
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn numbers(series: &Value) -> Vec<u64> {
    series.as_array().expect("a series").iter().map(number).collect()
}

/// The totals are the ledger's to the byte, the parts add up to them, and nothing is unexplained.
#[track_caller]
fn accounted(outcome: &Outcome) -> Report {
    let report = outcome.report();
    assert_eq!(totals(&report), ledger(outcome), "{report}");
    for device in report.process()["devices"].as_array().expect("devices") {
        for balance in ["peak", "end"].map(|moment| &device["accounting"][moment]) {
            let libraries =
                balance["libraries"].as_array().into_iter().flatten().map(|share| &share["bytes"]);
            let parts = PARTS.iter().map(|&part| &balance[part]).chain(libraries);
            assert_eq!(balance["driver_bytes"], parts.filter_map(Value::as_u64).sum::<u64>(), "{balance}");
            assert_eq!(balance["unexplained_bytes"], 0, "{report}");
        }
    }
    report
}
