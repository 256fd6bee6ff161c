//! What a report says of a site that climbs. `family` has the shapes that do and do not.

use hipleak_analysis::gate::{Gate, Suppressions};
use hipleak_recording::Source as _;
use hipleak_recording::kind::Kind;
use hipleak_recording::{Effort, ScopeId};
use hipleak_report::{FindingType, Report, Verdict};

use super::{Creation, Handle, MIB, MILLISECOND, Program, SECOND};
use crate::{Hold, Provenance};

/// One more MiB each step.
fn climb(program: &Program, steps: u64, step_ns: u64, function: impl Fn(u64) -> String) -> Vec<Handle> {
    let step = |step| {
        let block = program.malloc(program.site(&function(step)), MIB);
        program.wait(step_ns);
        block
    };
    (0..steps).map(step).collect()
}

fn outline(report: &Report) -> Vec<(FindingType, u64, u64, bool)> {
    let findings = report.findings.iter();
    findings
        .map(|finding| (finding.finding_type, finding.count, finding.bytes / MIB, finding.grew()))
        .collect()
}

fn suppressing(rules: &str) -> Gate {
    Gate { suppressions: vec![Suppressions::parse("rules", rules).unwrap()], ..Gate::default() }
}

#[test]
fn growth_has_its_peak_its_rate_and_the_time_left() {
    let program = Program::new();
    program.free(climb(&program, 1024, SECOND / 2, |_| "step".into()));
    let report = program.report();
    assert_eq!(outline(&report), [(FindingType::Growth, 1024, 1024, true)]);
    assert_eq!(report.verdict, Verdict::Findings);
    let growth = report.findings[0].growth.as_ref().unwrap();
    let near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.02;
    assert!(
        near(growth.count_per_second, 2.0) && near(growth.bytes_per_second, 2.0 * MIB as f64),
        "{growth:?}"
    );
    assert!(near(growth.seconds_to_full.unwrap(), 15.0 * 512.0), "{growth:?}");
    assert!(
        report.findings[0]
            .summary
            .ends_with("by 1 MiB a step, for 1,024 steps; the device is full in about 15,000 more (2.1 h).")
    );
}

#[test]
fn steps_are_those_of_the_loop_whatever_lies_before_it_or_between_its_epochs() {
    let program = Program::new();
    let turn = |function| program.free([program.malloc(program.site(function), 64 * MIB)]);
    // The loop's own site is also used once before a long compilation.
    turn("train");
    (0..20_000).for_each(|_| program.work(Effort::Launch));
    let mut blocks = Vec::new();
    for _epoch in 0..30 {
        for _ in 0..20 {
            turn("train");
            for _layer in 0..3 {
                program.work(Effort::Launch);
                blocks.push(program.malloc(program.site("keep"), MIB));
            }
        }
        (0..2).for_each(|_| turn("evaluate"));
    }
    program.free(blocks);
    let report = program.report();
    let growth = report.findings[0].growth.as_ref().unwrap();
    assert_eq!(growth.bytes_per_step.round(), 3.0 * MIB as f64);
    assert!(growth.steps.abs_diff(600) <= 1, "{growth:?}");
}

#[test]
fn steps_are_all_counted_where_a_library_leaves_its_usual_way_in_some() {
    let program = Program::new();
    let turn = |function| program.free([program.malloc(program.site(function), 64 * MIB)]);
    let step = |number: u64| {
        turn("upload");
        if !number.is_multiple_of(4) {
            turn("usual_way");
        }
        program.malloc(program.site("keep"), MIB)
    };
    program.free((0..100).map(step).collect::<Vec<_>>());
    assert_eq!(program.report().findings[0].growth.as_ref().unwrap().steps, 100);
}

#[test]
fn a_leak_is_found_though_the_run_ends_with_requests_in_flight() {
    let (program, mut kept, mut in_flight) = (Program::new(), Vec::new(), Vec::new());
    for step in 0..400 {
        program.work(Effort::Launch);
        let list = if step % 4 == 0 { &mut kept } else { &mut in_flight };
        list.push(program.malloc(program.site("request"), MIB));
        if step % 23 == 0 && step < 370 {
            program.free(in_flight.drain(..));
        }
    }
    program.free(kept.into_iter().chain(in_flight));
    assert!(program.report().findings[0].grew());
}

#[test]
fn a_first_release_that_waits_is_part_of_the_teardown() {
    let program = Program::new();
    let mut blocks = climb(&program, 300, SECOND, |_| "step".into());
    program.free(blocks.pop());
    program.wait(110 * SECOND);
    program.free(blocks);
    assert_eq!(outline(&program.report()), [(FindingType::Growth, 300, 300, true)]);
}

#[test]
fn a_leak_that_grew_says_so_and_comes_before_a_larger_one() {
    let program = Program::new();
    program.malloc(program.site("load"), 4096 * MIB);
    climb(&program, 100, SECOND, |_| "step".into());
    let report = program.report();
    assert_eq!(outline(&report), [(FindingType::Leak, 100, 100, true), (FindingType::Leak, 1, 4096, false)]);
    assert!(report.findings[0].summary.contains("kept growing"));
}

#[test]
fn a_load_that_is_never_freed_did_not_grow() {
    let program = Program::new();
    climb(&program, 100, 10 * MILLISECOND, |_| "load".into());
    program.work(Effort::Launch);
    program.wait(60 * SECOND);
    assert_eq!(outline(&program.report()), [(FindingType::Leak, 100, 100, false)]);
}

#[test]
fn suppressing_a_cache_does_not_hide_its_climb() {
    let program = Program::new();
    climb(&program, 100, SECOND, |_| "fill_cache".into());
    let mut report = program.report();
    for _ in 0..2 {
        suppressing("leak:fill_cache").judge(&mut report);
        let open: Vec<_> = report.findings.iter().filter(|finding| finding.is_open()).collect();
        assert_eq!(
            open.iter().map(|open| (open.finding_type, open.count)).collect::<Vec<_>>(),
            [(FindingType::Growth, 100)]
        );
    }
    suppressing("leak:fill_cache\ngrowth:fill_cache").judge(&mut report);
    assert!(report.findings.iter().all(|finding| finding.suppressed));
    Gate::default().judge(&mut report);
    assert_eq!(outline(&report), [(FindingType::Leak, 100, 100, true)]);
}

#[test]
fn sites_with_one_native_caller_climb_together() {
    let program = Program::new();
    let weights = program.mallocs(program.site_through(0x2000, "load"), 50, MIB);
    let blocks = climb(&program, 200, SECOND, |step| format!("handler_{step}"));

    let mut leaky = program.report();
    assert!(leaky.findings.iter().all(|finding| finding.finding_type == FindingType::Leak));
    assert!(
        leaky.findings[0].grew()
            && !leaky.findings.iter().any(|finding| finding.count == 50 && finding.grew())
    );
    suppressing("leak:*").judge(&mut leaky);
    leaky.findings.retain(|finding| finding.is_open());
    assert_eq!(outline(&leaky), [(FindingType::Growth, 200, 200, true)]);

    program.free(blocks.into_iter().chain(weights));
    let report = program.report();
    assert_eq!(outline(&report), [(FindingType::Growth, 200, 200, true)]);
    assert_eq!(report.findings[0].stack.len(), 1);
    assert!(report.findings[0].summary.contains("200 sites"));
}

#[test]
fn the_line_that_holds_most_heads_a_shared_climb() {
    let program = Program::new();
    climb(&program, 200, SECOND, |step| match step / 10 {
        4..12 => "remember".into(),
        _ => format!("handler_{step}"),
    });
    let mut report = program.report();
    suppressing("leak:*").judge(&mut report);
    report.findings.retain(|finding| finding.is_open());
    assert_eq!(outline(&report), [(FindingType::Growth, 200, 200, true)]);
    assert_eq!(report.findings[0].stack[1].function.as_deref(), Some("remember"));
}

#[test]
fn running_out_of_memory_is_sustained_unless_the_program_recovers() {
    for (later_launches, verdict) in [(0, Verdict::Findings), (1000, Verdict::Clean)] {
        let program = Program::new();
        let blocks = program.mallocs(program.site("probe"), 30, 512 * MIB);
        program.run_out(program.site("probe"));
        program.free(blocks);
        (0..later_launches).for_each(|_| program.work(Effort::Launch));
        let report = program.report();
        assert_eq!(
            (outline(&report), report.verdict),
            (vec![(FindingType::Growth, 30, 15_360, true)], verdict)
        );
    }
}

#[test]
fn a_search_for_the_largest_size_passes_unless_it_keeps_its_blocks() {
    for (keeps, verdict) in [(false, Verdict::Clean), (true, Verdict::Findings)] {
        let program = Program::new();
        let mut blocks = Vec::new();
        for doublings in 0..13 {
            blocks.push(program.malloc(program.site("try_size"), MIB << doublings));
            program.work(Effort::Launch);
            if !keeps {
                program.free(blocks.pop());
            }
        }
        program.run_out(program.site("try_size"));
        program.free(blocks);
        let report = program.report();
        assert_eq!((report.findings.len(), report.verdict), (1, verdict));
    }
}

#[test]
fn a_site_climbs_across_scopes() {
    let program = Program::new();
    let step = |scope| {
        let creation = Creation { scope, ..program.creation(program.site("step"), MIB) };
        program.tracker.acquire(&program.caller, &creation).unwrap();
        program.wait(SECOND);
        creation.handle
    };
    program.free((1..=100).map(ScopeId).map(step).collect::<Vec<_>>());
    assert_eq!(outline(&program.report()), [(FindingType::Growth, 100, 100, true)]);
}

#[test]
fn views_and_the_arrays_that_they_pin_are_one_climb() {
    let program = Program::new();
    let make = |kind, function, bytes, provenance| {
        let creation = program.creation(program.site(function), bytes);
        let handle = Handle { kind, ..creation.handle };
        program.tracker.acquire(&program.caller, &Creation { handle, provenance, ..creation }).unwrap();
        handle
    };
    for _ in 0..100 {
        let mipmap = make(Kind::Mipmap, "allocate", MIB, Provenance::Alone);
        make(Kind::View, "take_level", 0, Provenance::Parent(mipmap, Hold::Pins));
        program.free([mipmap]);
        program.wait(SECOND);
    }
    let report = program.report();
    assert_eq!(outline(&report), [(FindingType::Dangling, 100, 100, true)]);
    assert!(report.findings[0].growth.as_ref().unwrap().seconds_to_full.is_some());
}

#[test]
fn a_week_takes_no_more_room_than_a_minute() {
    let size = |steps, run_ns: u64| {
        let program = Program::new();
        let site = program.site("step");
        let mut ring = program.mallocs(site, 8, MIB);
        for _ in 0..steps {
            program.free([ring.remove(0)]);
            ring.push(program.malloc(site, MIB));
            program.wait(run_ns / steps);
        }
        program.tracker.common.journal.size().unwrap()
    };
    assert_eq!(size(20_000, 7 * 86_400 * SECOND), size(200, 60 * SECOND));
}
