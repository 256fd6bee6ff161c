use std::fs;

use hipleak_e2e::{MIB, Runtime};
use serde_json::json;

use crate::{hipleak, query, renderer, traced};

pub const ERRORS: &str =
    "SELECT name, value FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0";

/// `SELECT columns` of the handles' slices, whose arguments are columns too.
fn handles(columns: &str, rest: &str) -> String {
    let arguments = ["id", "kind", "address", "bytes", "site", "fate", "parent", "end_call"]
        .map(|name| format!("extract_arg(arg_set_id, 'debug.{name}') AS {name}"));
    format!(
        "SELECT {columns} FROM (SELECT ts, dur, depth, name, {} FROM slice WHERE category = 'hipleak_handle') {rest}",
        arguments.join(", ")
    )
}

/// The highest and the last value of a counter.
pub fn counter(name: &str) -> String {
    format!(
        "WITH samples AS (SELECT ts, cast(value AS INT) AS value FROM counter \
         JOIN process_counter_track AS track ON track.id = track_id WHERE name = '{name}') \
         SELECT max(value), (SELECT value FROM samples ORDER BY ts DESC LIMIT 1) FROM samples"
    )
}

/// The clock of rocprofv3's traces.
fn boot_time_ns() -> i64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

#[test]
fn streams_that_share_addresses_are_slices_of_their_own() {
    let app = Runtime::any().app("scenarios/streams");
    let before_ns = boot_time_ns();
    let outcome = traced(app, "run.pftrace");
    let after_ns = boot_time_ns();
    let queries = [
        ERRORS,
        &handles(
            "count(*), count(DISTINCT id), count(DISTINCT address), max(depth)",
            "WHERE kind = 'stream'",
        ),
        &handles("substr(site, 1, 7), fate, count(*)", "WHERE dur > 0 AND name = site GROUP BY 1, 2"),
        &counter("Live handles of kind stream"),
        &handles("min(ts), max(ts + dur)", ""),
        "SELECT pid FROM process WHERE name = 'streams'",
    ];
    let Some([errors, streams, sites, live, span, pid]) = query(&outcome.folder, "run.pftrace", queries)
    else {
        return;
    };
    assert_eq!(errors, json!([]));
    assert_eq!(streams, json!([[22, 22, outcome.figure("addresses"), 0]]));
    assert_eq!(
        sites,
        json!([
            ["in_bulk", "released", 8],
            ["in_pair", "never released", 1],
            ["in_pair", "released", 5],
            ["in_turn", "released", 8]
        ])
    );
    assert_eq!(live, json!([[4, 1]]));
    assert_eq!(pid, json!([[outcome.report().process()["pid"]]]));
    assert!(before_ns < span[0][0].as_i64().unwrap() && span[0][1].as_i64().unwrap() < after_ns, "{span}");
}

#[test]
fn counters_agree_with_the_report() {
    let Some(hip) = Runtime::hip6() else { return };
    let outcome = traced(hip.app("scenarios/pools").args(["never_freed", "default"]), "run.pftrace");
    let report = outcome.report();
    let (device, pool) = (&report.process()["devices"][0], &report.process()["pools"][0]);
    let names = ["Live bytes on device 0", "Live bytes of kind device", "Live bytes in pool 1"].map(counter);
    let Some([on_device, of_kind, in_pool]) =
        query(&outcome.folder, "run.pftrace", names.each_ref().map(String::as_str))
    else {
        return;
    };
    assert_eq!(on_device, json!([[device["peak_bytes"], device["live_bytes"]]]));
    assert_eq!(of_kind, on_device);
    assert_eq!(in_pool, json!([[pool["high_water_bytes"], pool["used_bytes"]]]));
}

#[test]
fn a_pinned_parent_ends_and_its_bytes_stay() {
    let Some(hip) = Runtime::hip6() else { return };
    let app = hip.app("scenarios/mipmaps").arg("level0").env("NULLGPU_MIPMAPS", "1");
    let outcome = traced(app, "run.pftrace");
    let pinned = &outcome.report()["findings"][0]["bytes"];
    let queries = [
        &*handles("kind, fate, end_call, count(*), count(parent)", "GROUP BY 1, 2, 3"),
        &counter("Live bytes of kind mipmap"),
    ];
    let Some([lives, bytes]) = query(&outcome.folder, "run.pftrace", queries) else { return };
    assert_eq!(
        lives,
        json!([
            ["mipmap", "released", "hipFreeMipmappedArray", 51, 0],
            ["view", "never released", null, 50, 50],
            ["view", "released", "hipFreeArray", 1, 1]
        ])
    );
    assert_eq!(bytes, json!([[pinned, pinned]]));
}

#[test]
fn without_a_trace_it_has_what_was_live_and_says_so() {
    let outcome = Runtime::any().app("scenarios/streams").flags(["--report", "run.pftrace"]).run();
    outcome.assert_stderr_has("recorded without --trace");
    let queries = [ERRORS, &handles("kind, fate", ""), "SELECT name FROM slice WHERE category = 'hipleak'"];
    let Some([errors, lives, note]) = query(&outcome.folder, "run.pftrace", queries) else { return };
    assert_eq!(errors, json!([]));
    assert_eq!(lives, json!([["stream", "never released"]]));
    assert!(note[0][0].as_str().unwrap().contains("without --trace"), "{note}");
}

#[test]
fn processes_and_whole_traces_can_share_a_file() {
    let app = Runtime::any().app("scenarios/streams");
    let (first, other) = (traced(app.clone(), "run.pftrace"), traced(app, "run.pftrace"));
    // The copy has the pid of the first, as a rank on another host may.
    fs::copy(&first.recordings()[0], first.folder.join("out/copy.rec")).unwrap();
    hipleak(&first.folder, "report out --output two.pftrace").assert_code(0);
    let traces = [first.folder.join("two.pftrace"), other.folder.join("run.pftrace")];
    first.folder.write("three.pftrace", traces.map(|path| fs::read(path).unwrap()).concat());
    let queries = [ERRORS, &handles("count(*), count(site), max(depth)", "WHERE dur > 0")];
    let Some([errors, lives]) = query(&first.folder, "three.pftrace", queries) else { return };
    assert_eq!((errors, lives), (json!([]), json!([[66, 66, 0]])));
}

#[test]
fn marks_and_failed_allocations_are_instants_among_the_handles() {
    let Some(app) = renderer() else { return };
    let outcome = traced(app, "run.pftrace");
    let queries = [
        "SELECT name, extract_arg(arg_set_id, 'debug.requested_bytes') FROM slice WHERE dur = 0 \
         AND category IN ('hipleak_mark', 'hipleak_out_of_memory') ORDER BY ts LIMIT 2 OFFSET 1",
        &handles(
            "count(*)",
            "WHERE kind = 'event' AND ts < (SELECT ts FROM slice WHERE name = 'second shot')",
        ),
    ];
    let Some([moments, frames]) = query(&outcome.folder, "run.pftrace", queries) else { return };
    assert_eq!(moments, json!([["second shot", null], ["Out of memory", 400 * MIB]]));
    // Each frame makes one event. A mark's time is up to a scheduler tick early.
    assert!((90..=96).contains(&frames[0][0].as_i64().unwrap()), "{frames}");
}
