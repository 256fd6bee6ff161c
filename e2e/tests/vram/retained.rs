use hipleak_e2e::{MIB, Outcome, Runtime, dangling, finding};

use crate::{accounted, accounting, app, ledger, number};

fn retained_calls(outcome: &Outcome) -> Vec<String> {
    let report = outcome.report();
    let retained = report.findings().into_iter().filter(|finding| finding.0["type"] == "retained");
    retained.map(|finding| finding.0["call"].as_str().expect("a call").to_owned()).collect()
}

#[test]
fn the_drivers_side_alone_catches_the_mipmap_bug() {
    let Some(hip) = Runtime::hip6() else { return };
    let without_views =
        |command| app(hip, command).env("NULLGPU_MIPMAPS", "1").env("HIPLEAK_OPTIONS", "views=0");

    let outcome = without_views("scenarios/mipmaps level0").run();
    let report = accounted(outcome.assert_code(23).assert_stderr_has("and the runtime did not"));
    let (_, kept) = ledger(&outcome)[&0];
    let retained =
        finding("retained", "mipmap").call("hipMallocMipmappedArray").site("make_mipmap").count(50);
    let retained = retained.related("released", "free_mipmap").bytes(kept);
    let retention = &report.assert_findings(&[retained]).findings()[0].0["retention"];
    assert_eq!(retention["repetitions"], 50);
    assert_eq!(retention["bytes_per_repetition"], kept / 50);
    assert_eq!(retention["runtime_version"], report.process()["runtimes"][0]["version"]);

    let retained = finding("retained", "mipmap").site("upload_pyramid").count(16).bytes(96 * MIB);
    accounted(&without_views("field/mipmap_level_view").run()).assert_findings(&[retained]);
    accounted(&without_views("field/mipmap_level_view fixed").run()).assert_clean();
}

#[test]
fn one_cause_gives_one_finding() {
    let Some(hip) = Runtime::hip6() else { return };
    let outcome = app(hip, "field/mipmap_level_view").env("NULLGPU_MIPMAPS", "1").run();
    accounted(&outcome).assert_findings(&[dangling("view").bytes(64 * MIB).field("driver_bytes", 96 * MIB)]);
}

#[test]
fn a_call_that_is_not_hooked_is_named_though_its_memory_came_back() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let report = accounted(&app(hip, "field/graph_update_per_step").run());
    report.assert_findings(&[finding("retained", "runtime").call("hipGraphExecUpdate")]);
    assert_eq!(report.findings()[0].functions(), ["refresh_graph", "main"]);
    assert_eq!(number(&accounting(&report)["end"]["driver_bytes"]), 0);
    let series = report.process()["devices"][0]["timeline"]["driver_bytes"].as_array().unwrap();
    assert!(series.iter().any(|bytes| number(bytes) > 140 * MIB), "{series:?}");
}

#[test]
fn what_the_runtime_holds_for_good_reason_is_no_finding() {
    for hip in Runtime::on_null_gpu() {
        for workload in
            ["fragments", "cached_blocks", "stream_churn", "many_graphs", "module_churn", "threads"]
        {
            // The lists that some of them fill are rightly `growth`.
            let program = app(hip, "vram/workloads").arg(workload).flags(["--fail-on", "leak,retained"]);
            accounted(program.run().assert_code(0)).assert_verdict("clean");
        }
    }
}

#[test]
fn frees_that_come_late_on_another_thread_are_no_finding() {
    // 7.2.4 can abort when such frees meet its exit, with or without hipleak.
    let Some(hip) = Runtime::hip6() else { return };
    for workload in ["late_frees", "late_frees_in_destructor"] {
        let report = accounted(&app(hip, "vram/workloads").arg(workload).run());
        let piled_up = number(&accounting(report.assert_clean())["peak"]["runtime_bytes"]);
        assert!(piled_up >= 8 * MIB, "{piled_up}");
    }
}

#[test]
fn what_is_in_flight_when_a_run_is_cut_short_is_only_a_note() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "vram/workloads cut_short").run();
    outcome.assert_stderr_has("under hipGraphInstantiate. Queued work may still have needed it");
    assert_eq!(retained_calls(&outcome), [""; 0]);
}

#[test]
fn a_run_that_is_cut_short_still_shows_a_true_pile() {
    let Some(hip) = Runtime::hip6() else { return };
    let mipmaps = app(hip, "vram/piles mipmaps_cut_short").env("NULLGPU_MIPMAPS", "1");
    assert_eq!(retained_calls(&mipmaps.env("HIPLEAK_OPTIONS", "views=0").run()), ["hipMallocMipmappedArray"]);
    assert_eq!(retained_calls(&app(hip, "vram/piles updates_cut_short").run()), ["hipGraphExecUpdate"]);
}

#[test]
fn idle_streams_do_not_hide_a_pile() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let retained = finding("retained", "runtime").call("hipGraphExecUpdate");
    accounted(app(hip, "vram/piles bystanders").run().assert_code(23)).assert_findings(&[retained]);

    // No release shows whose the pile is. On 7.2.4 it rises often enough without.
    let Some(hip) = Runtime::hip6() else { return };
    let outcome = app(hip, "vram/piles bystanders_cut_short").run();
    outcome.assert_stderr_has("under hipGraphExecUpdate. That may be set-up for 42 streams");
    assert_eq!(retained_calls(&outcome), [""; 0]);
}
