use hipleak_e2e::{KIB, MIB, Runtime, leak};
use serde_json::json;

use crate::{accounted, accounting, app, ledger, number, numbers, totals};

#[test]
fn the_totals_are_the_drivers_and_the_handles_are_the_programs() {
    let everywhere = [
        "field/overflow_scratch",
        "scenarios/kinds arrays",
        "scenarios/leaks two_devices",
        "scenarios/ownership texture_on_block",
        "scenarios/ownership reset",
        "tensor/dense_clone",
    ];
    let since_hip6 = [
        "scenarios/ownership mapping_after_release",
        "scenarios/graphs launched",
        "scenarios/pools never_freed default",
    ];
    for hip in Runtime::on_null_gpu() {
        for command in everywhere.iter().chain(since_hip6.iter().filter(|_| hip != Runtime::Hip5)) {
            let report = accounted(&app(hip, command).run());
            for device in report.process()["devices"].as_array().unwrap() {
                assert_eq!(device["accounting"]["end"]["handles_bytes"], device["live_bytes"], "{report}");
                assert_eq!(device["accounting"]["peak"]["libraries"], json!([]), "{report}");
            }
        }
    }
}

#[test]
fn each_part_has_its_own_line() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "vram/workloads every_part").run();
    let report = accounted(&outcome);
    let peak = &accounting(report.assert_clean())["peak"];
    let parts = ["handles_bytes", "rounding_bytes", "pool_reserve_bytes", "scratch_bytes"];
    // Whatever its threshold, 7.2.4 keeps only the rest of a chunk that is in use.
    let reserve = if hip == Runtime::Hip7 { 16 } else { 64 };
    assert_eq!(parts.map(|part| number(&peak[part])), [117 * MIB, MIB, reserve * MIB, 140 * MIB]);
    assert!((1..MIB).contains(&number(&peak["runtime_bytes"])), "{peak}");
    // Little more than a first queue is not worth a table.
    assert_eq!(outcome.stderr.contains("as the driver counts it"), reserve == 64, "{outcome}");
    (outcome.folder.hipleak(["report", "report.json", "--all"]))
        .assert_stdout_has("VRAM on device 0, as the driver counts it\n      at peak      at end\n")
        .assert_stdout_has(&format!("\n       {reserve} MiB         0 B  pool reserves\n"));
}

#[test]
fn a_graphs_allocations_are_not_the_runtimes_own() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let report = accounted(&app(hip, "vram/workloads graph_allocations").run());
    let peak = &accounting(report.assert_clean())["peak"];
    assert_eq!(number(&peak["handles_bytes"]) + number(&peak["pool_reserve_bytes"]), 160 * MIB, "{peak}");
}

#[test]
fn a_finding_has_the_drivers_bytes_beside_the_requested_ones() {
    for hip in Runtime::on_null_gpu() {
        let outcome = app(hip, "field/overflow_scratch").run();
        outcome.report().assert_findings(&[leak("device").bytes(18 * MIB).field("driver_bytes", 24 * MIB)]);
        outcome.assert_stderr_has("The driver spends 24 MiB on that.");
    }
}

#[test]
fn a_device_has_hips_number_whatever_is_hidden() {
    for hip in Runtime::on_null_gpu() {
        // The second names the GPU by its id, so only the program's first block tells.
        for (variable, value) in
            [("HIP_VISIBLE_DEVICES", "1"), ("ROCR_VISIBLE_DEVICES", "GPU-0000006e756c6c01")]
        {
            let outcome = app(hip, "field/overflow_scratch").env(variable, value).run();
            assert_eq!(totals(&outcome.report()), [(0, ledger(&outcome)[&1])].into(), "{outcome}");
        }
    }
}

#[test]
fn what_a_library_takes_from_hsa_counts_among_the_handles() {
    for hip in Runtime::on_null_gpu() {
        hip.build("vram/direct_user.so");
        let report = accounted(&app(hip, "vram/direct before_hip").run());
        report.assert_findings(&[leak("device")
            .bytes(6 * MIB)
            .field("driver_bytes", 6 * MIB)
            .site("take_buffer")]);
        assert_eq!(accounting(&report)["end"]["handles_bytes"], 6 * MIB);
        let outcome = app(hip, "vram/direct without_hip").preloaded();
        assert_eq!((outcome.assert_code(0).recordings(), outcome.stderr.as_str()), (Vec::new(), ""));
    }
}

#[test]
fn a_library_that_keeps_taking_has_a_leak_that_grows_and_nothing_retained() {
    for hip in Runtime::on_null_gpu() {
        hip.build("vram/direct_user.so");
        let report = accounted(app(hip, "vram/direct growing").run().assert_code(23));
        let lost = leak("device").call("hsa_amd_memory_pool_allocate").site("take_buffer");
        report.assert_findings(&[lost.count(200).bytes(200 * 256 * KIB)]);
        assert!(report["findings"][0]["growth"].is_object(), "{report}");
        let timeline = &report.process()["devices"][0]["timeline"];
        let (handles, driver) = (numbers(&timeline["bytes"]), numbers(&timeline["driver_bytes"]));
        let end = number(&accounting(&report)["end"]["driver_bytes"]);
        // Wherever in the climb the samples fall, the driver has risen as far as the handles.
        for (&held, &total) in handles.iter().zip(&driver).filter(|&(&held, _)| held > 4 * MIB) {
            assert!((total - held).abs_diff(end - 50 * MIB) < 4 * MIB, "{timeline}");
        }
        assert_eq!(handles.last(), Some(&(50 * MIB)));
        assert_eq!(driver.last(), Some(&end));
        accounted(&app(hip, "vram/direct growing fixed").run()).assert_clean();
    }
}

#[test]
fn what_comes_from_the_driver_without_hsa_is_unexplained() {
    for hip in Runtime::on_null_gpu() {
        hip.build("vram/direct_user.so");
        let outcome = app(hip, "vram/direct without_hsa").run();
        let report = outcome.report();
        assert_eq!(accounting(report.assert_clean())["end"]["unexplained_bytes"], 3 * MIB);
        assert_eq!(totals(&report), ledger(&outcome));
    }
}

#[test]
fn a_driver_that_cannot_be_watched_is_a_remark_and_no_gap() {
    for hip in Runtime::on_null_gpu() {
        let outcome = app(hip, "vram/deep_host").arg(hip.build("vram/deep_plugin.so")).run();
        let report = outcome.assert_stderr_has("Note: The GPU driver could not be watched").report();
        assert!(accounting(report.assert_findings(&[leak("device").bytes(4096)])).is_null());
    }
}

#[test]
fn the_gate_can_limit_the_drivers_peak() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "vram/workloads every_part").flags(["--max-peak", "118M"]).run();
    let (peak, _) = ledger(outcome.assert_code(0))[&0];
    let check = |limit: u64| {
        outcome.folder.hipleak(["check", "report.json", "--max-driver-peak", &limit.to_string()])
    };
    check(peak).assert_code(0);
    check(peak - 1).assert_code(23).assert_stdout_has("on device 0 is over --max-driver-peak");

    let unwatched = Runtime::Mock.app("hostile/linked").arg("77");
    let outcome = unwatched.flags(["--max-driver-peak", "1G", "--fail-on", "none"]).run();
    outcome.assert_code(24).assert_stderr_has("--max-driver-peak cannot be checked");
}
