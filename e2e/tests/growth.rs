//! Growth, peaks and failed allocations on the real runtime. The rule's error rates are tested on
//! made-up events, beside the tracker.

use hipleak_e2e::{KIB, MIB, Mode, Outcome, Runtime, finding};
use serde_json::{Value, json};

fn shape(name: &str) -> Outcome {
    Runtime::any().app("growth/shapes").arg(name).run()
}

#[test]
fn a_steady_climb_fails_though_everything_is_freed() {
    for (name, count, pace) in [
        ("quick", 100, "4 KiB a step, for 100 steps; the device is full in about"),
        ("launching", 100, "4 KiB a step, for 100 steps"),
        ("slow_leak", 29, "4 KiB every 40 steps"),
        ("between_waits", 60, "4 KiB a step, for 60 steps"),
        ("last_tenth", 100, "4 KiB a step, for 100 steps"),
        ("then_evaluate", 200, "4 KiB a step, for 200 steps"),
        ("marked_steps", 600, "12 KiB a step"),
        ("threads", 1600, "kept growing"),
    ] {
        let outcome = shape(name);
        let report = outcome.assert_code(23).report();
        report.assert_findings(&[finding("growth", "device").site("take_block").count(count)]);
        let found = report.findings()[0].0;
        assert!(found["summary"].as_str().unwrap().contains(pace), "{report}");
        assert_eq!(found["growth"]["sustained"], true);
    }
}

#[test]
fn the_pace_of_a_leak_is_that_of_all_its_sites() {
    let outcome = Runtime::any().app("field/event_per_launch").run();
    assert_eq!(outcome.report().only_open()["growth"]["count_per_step"], 2.0);
}

#[test]
fn any_other_climb_is_shown_and_passes() {
    let growth = || finding("growth", "device").site("take_block");
    for (name, expected) in [
        ("five_epochs", growth().count(5)),
        ("read_back", growth().count(100)),
        ("larger_block", growth().count(1).bytes(200 * 64 * KIB)),
        ("spread", growth().count(200).bytes(200 * 4 * KIB)),
    ] {
        let outcome = shape(name);
        outcome.assert_code(0).assert_stderr_has("hipleak: passed").report().assert_findings(&[expected]);
        outcome.folder.hipleak(["check", "report.json", "--fail-on", "growth"]).assert_code(23);
    }
}

#[test]
fn a_rule_a_baseline_or_fail_on_accepts_a_sustained_climb() {
    for (name, flags) in [("quick", ""), ("stopped", "--allow-held")] {
        let outcome = shape(name);
        let check = |more: &str| {
            outcome.folder.hipleak(format!("check report.json {flags} {more}").split_whitespace())
        };
        outcome.folder.write("growth.supp", "growth:take_block");
        outcome.folder.write("leak.supp", "leak:take_block");
        check("").assert_code(23);
        check("--suppressions leak.supp").assert_code(23);
        check("--fail-on leak,Sustained").assert_code(23);
        check("--fail-on leak,dangling,misuse,retained").assert_code(0);
        check("--suppressions growth.supp").assert_code(0);
        check("--write-baseline accepted");
        outcome.folder.write("shorter_run", outcome.folder.read("accepted").replace(" 100 ", " 50 "));
        check("--baseline shorter_run").assert_code(0);
    }
}

#[test]
fn a_climb_that_fills_the_device_is_sustained_however_short() {
    for hip in Runtime::on_null_gpu() {
        let outcome = hip.app("growth/shapes").arg("until_full").env("NULLGPU_VRAM_MB", "256").run();
        let report = outcome.assert_code(23).report();
        report.assert_findings(&[finding("growth", "device").site("until_full")]);
        assert!(
            report.findings()[0].0["summary"].as_str().unwrap().ends_with("until memory ran out."),
            "{report}"
        );
    }
}

#[test]
fn loads_and_what_levels_off_are_silent() {
    let app = Runtime::any().app("growth/shapes");
    let shapes = ["load", "second_model", "cache", "late_cache", "sawtooth", "phases", "burst"];
    for running in shapes.map(|shape| app.clone().arg(shape).spawn(Mode::Run)) {
        running.wait().assert_code(0).report().assert_findings(&[]);
    }
    // On a machine that is slow enough, it may be shown.
    shape("array").assert_code(0);
}

fn holders(list: &Value) -> Vec<Value> {
    let holders = list.as_array().unwrap().iter();
    holders.map(|held| json!([held["stack"][0]["function"], held["count"], held["bytes"]])).collect()
}

#[test]
fn a_failed_allocation_is_told_once_with_who_held_the_memory() {
    for hip in Runtime::on_null_gpu() {
        let outcome = hip.app("growth/out_of_memory").env("NULLGPU_VRAM_MB", "256").run();
        outcome.assert_code(0).assert_stderr_has("1,000 times");
        assert_eq!(outcome.stderr.matches("Out of memory").count(), 1, "{outcome}");
        let report = outcome.report();
        let expected = [json!(["load_weights", 4, 128 * MIB]), json!(["cache_batch", 6, 48 * MIB])];
        let (device, failures) = (&report.process()["devices"][0], &report.process()["out_of_memory"]);
        assert_eq!(device["peak_bytes"], 176 * MIB);
        assert_eq!(holders(&device["peak_holders"]), expected);
        let [failure] = failures.as_array().unwrap().as_slice() else { panic!("{failures}") };
        assert_eq!([&failure["count"], &failure["requested_bytes"]], [1000, 128 * MIB]);
        assert_eq!(failure["stack"][0]["function"], "forward_pass");
        assert_eq!(holders(&failure["holders"]), expected);
    }
}

#[test]
fn a_bare_preload_tells_of_a_failed_allocation_only_if_the_program_fails() {
    let Some(hip) = Runtime::hip5() else { return };
    let app = hip.app("growth/out_of_memory").env("NULLGPU_VRAM_MB", "256");
    let recovered = app.preloaded();
    assert!(!recovered.stderr.contains("hipleak") && recovered.recordings().is_empty(), "{recovered}");
    app.arg("1").preloaded().assert_code(1).assert_stderr_has("Out of memory in forward_pass");
}
