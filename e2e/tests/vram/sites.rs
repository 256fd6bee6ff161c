//! The calls that caused the runtime's memory, at the peak and when the driver refuses more.

use hipleak_e2e::{MIB, Runtime};
use serde_json::Value;

use crate::{accounted, accounting, app, number};

fn function(holder: &Value) -> &str {
    holder["stack"][number(&holder["culprit"]) as usize]["function"].as_str().expect("a name")
}

fn story(holder: &Value) -> [&str; 3] {
    [holder["part"].as_str().expect("a part"), holder["call"].as_str().expect("a call"), function(holder)]
}

#[test]
fn the_holders_of_the_drivers_peak_add_up_to_its_lines() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "vram/workloads every_part").flags(["--all"]).run();
    let report = accounted(&outcome);
    let (peak, holders) = (&accounting(&report)["peak"], accounting(&report)["holders"].as_array().unwrap());
    assert_eq!(story(&holders[0]), ["scratch", "hipStreamCreate", "every_part"]);
    assert_eq!(story(&holders[1]), ["pool_reserve", "hipMallocAsync", "every_part"]);
    for part in ["scratch", "pool_reserve", "runtime"] {
        let of_part = holders.iter().filter(|holder| holder["part"] == part);
        assert_eq!(
            peak[format!("{part}_bytes")],
            of_part.map(|holder| number(&holder["bytes"])).sum::<u64>()
        );
    }
    outcome.assert_stderr_has("140 MiB  scratch from hipStreamCreate in every_part at workloads.cpp:");
}

#[test]
fn scratch_is_blamed_on_the_launch_that_needed_it() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let report = accounted(&app(hip, "vram/scratch among_others").run());
    assert_eq!(story(&accounting(&report)["holders"][0]), ["scratch", "hipLaunchKernel", "render"]);
}

#[test]
fn a_gpu_that_is_woken_for_nothing_is_pointed_out() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let program = app(hip, "vram/losses loader_on_default_device");
    let report = accounted(&program.run());
    let remark = report.assert_clean()["remarks"].to_string();
    assert!(
        remark.contains("woke device 0")
            && remark.contains("in load_batches")
            && remark.contains("cost 140 MiB")
    );
    assert_eq!(remark.matches("woke").count(), 1, "{remark}");
    assert!(!program.arg("fixed").run().stderr.contains("woke"));
}

#[test]
fn scratch_that_is_refused_is_a_failure_and_is_not_held() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "vram/scratch starved").env("NULLGPU_VRAM_MB", "1024").run();
    let report = accounted(&outcome);
    let [failure] = &report.process()["out_of_memory"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(
        failure["kind"] == "scratch" && failure["fatal"] == true && function(failure) == "render",
        "{report}"
    );
    let refusals = outcome.folder.read("ledger.txt");
    let first = refusals.lines().find(|line| line.starts_with("refuse")).expect("a refusal");
    assert!(first.contains(&format!(" size={} ", failure["requested_bytes"])), "{first}\n{report}");
    assert!(first.ends_with(&format!(" vram={}", failure["driver"]["driver_bytes"])), "{first}\n{report}");
    assert_eq!(function(&failure["holders"][0]), "prepare_scene");
    assert_eq!(story(&failure["driver_holders"][0]), ["pool_reserve", "hipMallocAsync", "prepare_scene"]);
    assert!(number(&failure["driver_holders"][0]["bytes"]) >= 192 * MIB);
    assert_eq!(accounting(&report)["scratch"]["peak_bytes"], 0);
}
