//! A seeded family of workloads that do and do not grow.
//!
//! The rule's thresholds are chosen on the `tuning` half. The rates on the `held_out` half say what to
//! expect of shapes that the rule was not made for. So a shape that has led to a change of the rule
//! moves to the first half, and a new one takes its place.

mod held_out_growing;
mod held_out_healthy;
mod run;
mod tuning_growing;
mod tuning_healthy;

use self::run::Run;

const SEEDS: u64 = 20;

type Shape = (&'static str, fn(&mut Run));

/// How many runs there were, how many gave a finding, and how many failed the gate.
fn measure(shapes: &[Shape]) -> [u64; 3] {
    let mut total = [0; 3];
    for (position, (name, shape)) in (0..).zip(shapes) {
        let [_, found_before, failed_before] = total;
        for seed in position * SEEDS..(position + 1) * SEEDS {
            let mut run = Run::new(seed);
            shape(&mut run);
            let findings = run.finish().findings;
            total[0] += 1;
            total[1] += u64::from(!findings.is_empty());
            total[2] += u64::from(findings.iter().any(|finding| finding.fails));
        }
        println!("{:3} found {:3} failed: {name}", total[1] - found_before, total[2] - failed_before);
    }
    total
}

fn assert_published(label: &str, shapes: &[Shape]) {
    let [runs, found, failed] = measure(shapes);
    let row = format!("| {} {label} | {runs} | {found} | {failed} |", shapes.len());
    let manual = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/performance.md"));
    assert!(manual.contains(&row), "docs/performance.md should have:\n{row}");
}

#[test]
fn tuning_climbs_are_found() {
    let [runs, found, _] = measure(&tuning_growing::SHAPES);
    assert!(100 * found >= 98 * runs, "{found} of {runs}");
}

#[test]
fn healthy_tuning_shapes_never_fail_and_are_seldom_shown() {
    let [runs, found, failed] = measure(&tuning_healthy::SHAPES);
    // The two shapes that collect results are meant to be shown.
    let most = 2 * SEEDS + runs / 50;
    assert!(failed == 0 && found <= most, "{found} of {runs} were shown, and {failed} failed");
}

#[test]
fn held_out_climbs_are_found_as_published() {
    assert_published("held-out shapes that grow", &held_out_growing::SHAPES);
}

#[test]
fn healthy_held_out_shapes_are_as_quiet_as_published() {
    assert_published("healthy held-out shapes", &held_out_healthy::SHAPES);
}
