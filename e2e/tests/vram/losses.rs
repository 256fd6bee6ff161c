//! VRAM that is lost in each line of the accounting. The null GPU's ledger says how much.

use hipleak_e2e::{Expected, MIB, Outcome, Program, Report, Runtime, finding, leak, library_path, misuse};

use crate::{accounted, accounting, app, ledger, number, totals};

fn losses(hip: Runtime, scenario: &str) -> Program {
    // The default mode of 7.2.4 has a loss of its own.
    app(hip, "vram/losses").arg(scenario).env("HSA_ENABLE_IPC_MODE_LEGACY", "1")
}

/// The one finding has what the driver lost, and the fixed form has none.
#[track_caller]
fn assert_loses(program: Program, expected: Expected, bytes: u64) -> Report {
    let (outcome, fixed) = (program.run(), program.arg("fixed").run());
    accounted(&fixed).assert_clean();
    assert_eq!(ledger(&outcome)[&0].1 - ledger(&fixed)[&0].1, bytes, "{outcome}");
    let report = accounted(outcome.assert_code(23));
    report.assert_findings(&[expected.bytes(bytes)]);
    report
}

#[test]
fn a_reserve_that_is_never_reused_is_retained() {
    let Some(hip) = Runtime::since_hip6() else { return };
    if hip != Runtime::Hip7 {
        accounted(&losses(hip, "workspace_per_replay").run()).assert_clean();
        return;
    }
    let expected =
        finding("retained", "device").site("multiply").related("launched", "replay_step").count(150);
    let report = assert_loses(losses(hip, "workspace_per_replay"), expected, 4800 * MIB);
    let retention = &report.findings()[0].0["retention"];
    assert!(retention["repetitions"] == 150 && retention["part"] == "pool_reserve", "{retention}");
}

#[test]
fn what_graphs_never_reuse_is_retained_whatever_its_sizes() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = losses(hip, "graph_per_shape").run();
    let report = accounted(&outcome);
    if hip != Runtime::Hip7 {
        report.assert_clean();
        return;
    }
    let expected = finding("retained", "device").site("multiply").related("launched", "replay_step");
    report.assert_findings(&[expected.count(40).bytes(ledger(&outcome)[&0].1)]);
}

#[test]
fn a_block_that_another_line_reuses_is_not_retained() {
    let Some(hip) = Runtime::since_hip6() else { return };
    // Its outputs are rightly `growth`.
    let program = app(hip, "vram/workloads workspace_becomes_output").flags(["--fail-on", "leak,retained"]);
    let report = accounted(program.run().assert_code(0));
    assert!(number(&accounting(&report)["peak"]["pool_reserve_bytes"]) > 512 * MIB, "{report}");
}

#[test]
fn a_reserve_that_the_program_asked_for_is_no_finding() {
    let Some(hip) = Runtime::since_hip6() else { return };
    for workload in ["varied_reserve", "reserve_for_each_stream"] {
        let report = accounted(&app(hip, "vram/workloads").arg(workload).run());
        report.assert_clean();
        // The one heap of HIP 7 needs no such pile.
        assert!(
            hip == Runtime::Hip7 || number(&accounting(&report)["peak"]["pool_reserve_bytes"]) > 512 * MIB,
            "{report}"
        );
    }
}

#[test]
fn what_a_failed_call_keeps_is_retained() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "field/refused_async_allocation").run();
    let report = accounted(&outcome);
    let [failure] = &report.process()["out_of_memory"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(failure["count"] == 1 && failure["kind"] == "device", "{failure}");
    if hip != Runtime::Hip7 {
        report.assert_clean();
        return;
    }
    // This runtime then aborts, with or without hipleak.
    let kept = number(&accounting(&report)["end"]["pool_reserve_bytes"]);
    report.assert_only(&[finding("retained", "runtime").site("try_async_buffer").bytes(kept)]);
    assert!(kept > 5900 * MIB && report.findings()[0]["retention"]["failed_call"] == true, "{report}");
}

#[test]
fn empty_blocks_that_are_never_reused_are_retained() {
    let Some(hip) = Runtime::since_hip6() else { return };
    for (scenario, blocks) in [("exported_fragments", 101), ("some_fragments_exported", 20)] {
        let expected =
            finding("retained", "device").site("exchange_halos").related("exported", "exchange_halos");
        let report = assert_loses(losses(hip, scenario), expected.count(blocks), blocks * 2 * MIB);
        assert_eq!(report.findings()[0]["retention"]["part"], "rounding");
    }
}

#[test]
fn an_export_that_keeps_memory_is_shown() {
    let Some(hip @ Runtime::Hip7) = Runtime::since_hip6() else { return };
    let expected = finding("retained", "vmm_handle").related("exported", "register_with_network").count(60);
    let report = assert_loses(losses(hip, "exported_range"), expected, 1440 * MIB);
    // The program has closed each descriptor.
    assert!(report.findings()[0]["advice"].to_string().contains("inside the runtime"), "{report}");
}

#[test]
fn a_block_that_the_runtime_keeps_after_its_export_for_ipc_is_retained() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "hsa/sharing").arg("cache").arg("fixed").run();
    if hip == Runtime::Hip7 {
        let expected = finding("retained", "device").site("make_batch").related("exported", "produce");
        let report = outcome.assert_code(23).report();
        report.assert_findings(&[expected.bytes(outcome.figure("pinned") as u64)]);
        let exporter =
            &report["processes"][number(&report["findings"][0]["occurrences"][0]["process"]) as usize];
        let heading = outcome.stderr.lines().find(|line| line.starts_with("VRAM on device 0"));
        assert!(heading.is_some_and(|line| line.contains(&format!("pid {})", exporter["pid"]))), "{outcome}");
    } else {
        outcome.assert_code(0);
    }
}

#[test]
fn a_descriptor_that_stays_open_keeps_its_memory() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let expected = finding("retained", "vmm_handle").related("exported", "share_with_peer").count(30);
    let report = assert_loses(losses(hip, "descriptor_left_open"), expected, 960 * MIB);
    assert!(report.findings()[0]["advice"].to_string().contains("Close the file descriptor"), "{report}");
}

#[test]
fn one_unmap_over_many_mappings_ends_them_only_from_hip_7() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let program = losses(hip, "one_unmap_for_many_chunks");
    if hip == Runtime::Hip7 {
        let outcome = program.run();
        accounted(&outcome).assert_clean();
        assert_eq!(ledger(&outcome)[&0].1, 0);
        return;
    }
    let expected =
        leak("vmm_mapping").related("release_fell_short", "drop_pool").related("release_failed", "drop_pool");
    assert_loses(program, expected, 3200 * MIB);
}

#[test]
fn a_free_that_failed_is_shown() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = losses(hip, "free_that_fails").run();
    accounted(&outcome)
        .assert_findings(&[leak("device").bytes(8 * MIB).related("release_failed", "free_in_capture")]);
    outcome.assert_stderr_has("hipFree returned an error");
}

#[test]
fn a_reset_frees_physical_memory() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = losses(hip, "reset_frees_physical_memory").run();
    let report = accounted(&outcome);
    assert_eq!(report.process()["peak_bytes"], ledger(&outcome)[&0].0, "{report}");
    let late = misuse("vmm_handle").related("released", "reset_frees_physical_memory");
    report.assert_findings(&[late]);
}

#[test]
fn a_gpu_that_is_chosen_by_its_uuid_is_accounted_for() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = losses(hip, "pool_leak").env("ROCR_VISIBLE_DEVICES", "GPU-0000006e756c6c01").run();
    let report = outcome.report();
    assert_eq!(totals(&report), [(0, ledger(&outcome)[&1])].into(), "{outcome}");
    report.assert_findings(&[leak("device").count(3).bytes(768 * MIB)]);
    assert_eq!(accounting(&report)["peak"]["handles_bytes"], 768 * MIB);
}

fn on_other_hsa(hip: Runtime, build: &str, program: Program) -> (Outcome, Report) {
    let program = program.env("OTHER_HSA", build).preload(hip.build("vram/other_hsa.so"));
    let outcome = program.preload(library_path()).env("HIPLEAK_OPTIONS", "output=./").bare();
    let report = outcome.assert_code(0).folder.hipleak(["report", "--format", "json", "."]).report();
    (outcome, report)
}

#[test]
fn a_block_that_lives_on_in_drm_is_followed() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let (outcome, report) = on_other_hsa(hip, "drm", losses(hip, "physical_memory"));
    assert_eq!(totals(&report), ledger(&outcome), "{report}");
    report.assert_findings(&[leak("vmm_handle").count(1).field("driver_bytes", 256 * MIB)]);
    assert!(
        accounting(&report)["peak"]["handles_bytes"] == 768 * MIB && accounting(&report)["partial"].is_null()
    );
}

#[test]
fn memory_that_passes_us_by_makes_the_accounting_partial() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let (outcome, report) = on_other_hsa(hip, "unseen", app(hip, "vram/workloads every_part"));
    assert!(accounting(report.assert_clean())["partial"].is_string(), "{report}");
    let checked = outcome.folder.hipleak(["check", ".", "--max-driver-peak", "1G"]);
    checked.assert_code(24).assert_stdout_has("partial");
}
