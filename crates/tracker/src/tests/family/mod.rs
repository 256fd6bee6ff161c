//! A seeded family of workloads that do and do not grow. `docs/growth.md` has these tests' tables.
//!
//! The rule's thresholds are chosen on `tuning`. Never change one to suit `held_out`: its rates say
//! what to expect of shapes that the rule was not made for.

mod held_out;
mod run;
mod tuning;

use std::fmt::Write;

use self::run::Run;

const SEEDS: u64 = 50;

type Shape = (&'static str, fn(&mut Run));

/// How many runs gave a finding, and how many failed the gate.
#[derive(Clone, Copy, Default)]
struct Tally {
    found: u64,
    failed: u64,
}

/// Returns the total, and the rows of the manual's table.
fn measure(shapes: &[Shape]) -> (Tally, String) {
    let (mut total, mut rows) = (Tally::default(), String::new());
    for (position, (name, shape)) in (0..).zip(shapes) {
        let before = total;
        for seed in position * SEEDS..(position + 1) * SEEDS {
            let mut run = Run::new(seed);
            shape(&mut run);
            let report = run.finish();
            total.found += u64::from(!report.findings.is_empty());
            total.failed += u64::from(report.findings.iter().any(|finding| finding.fails));
        }
        writeln!(rows, "| {name} | {} | {} |", total.found - before.found, total.failed - before.failed)
            .unwrap();
    }
    (total, rows)
}

fn assert_found(shapes: &[Shape]) -> String {
    let (total, rows) = measure(shapes);
    assert!(100 * total.found >= 98 * SEEDS * shapes.len() as u64, "{rows}");
    rows
}

fn assert_quiet(shapes: &[Shape]) -> String {
    let (total, rows) = measure(shapes);
    assert!(total.failed == 0 && 100 * total.found <= 2 * SEEDS * shapes.len() as u64, "{rows}");
    rows
}

fn assert_documented(rows: &str) {
    let manual = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/performance.md"));
    assert!(manual.contains(rows), "docs/performance.md should have:\n{rows}");
}

#[test]
fn tuning_climbs_are_found() {
    println!("{}", assert_found(&tuning::GROWING));
}

#[test]
fn healthy_tuning_shapes_are_quiet() {
    println!("{}", assert_quiet(&tuning::HEALTHY));
}

#[test]
fn held_out_climbs_are_found() {
    assert_documented(&assert_found(&held_out::GROWING));
}

#[test]
fn healthy_held_out_shapes_are_quiet() {
    assert_documented(&assert_quiet(&held_out::HEALTHY));
}
