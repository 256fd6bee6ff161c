//! Growth, peaks and failed allocations on the real runtime. The rule itself is tested on a made-up
//! clock, beside the tracker.

use hipleak_e2e::{KIB, MIB, Mode, Runtime, finding};
use serde_json::{Value, json};

#[test]
fn climbs_are_found_though_everything_is_freed() {
    let growth = || finding("growth", "device").site("take_block");
    for (shape, expected) in [
        ("slow_leak", growth().count(34)),
        ("larger_block", growth().count(1).bytes(200 * 64 * KIB)),
        ("spread", growth().count(200).bytes(200 * 4 * KIB)),
    ] {
        let outcome = Runtime::any().app("growth/shapes").arg(shape).run();
        outcome.assert_code(0).assert_stderr_has("growth in take_block");
        let report = outcome.report();
        report.assert_findings(&[expected]);
        assert!(report.findings()[0].0["growth"]["seconds_to_full"].as_f64().unwrap() > 0.0);
        outcome.folder.hipleak(["check", "report.json", "--fail-on", "growth"]).assert_code(23);
    }
}

#[test]
fn what_levels_off_is_silent() {
    let app = Runtime::any().app("growth/shapes");
    let shapes = ["load", "cache", "sawtooth", "phases", "burst"];
    for running in shapes.map(|shape| app.clone().arg(shape).spawn(Mode::Run)) {
        running.wait().assert_code(0).report().assert_findings(&[]);
    }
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
