use std::fs;

use hipleak_e2e::Runtime;
use serde_json::json;

use crate::{hipleak, query, traced};

fn columns(view: &str) -> String {
    format!("SELECT group_concat(name, ' ') FROM pragma_table_info('{view}')")
}

#[test]
fn it_has_the_schema_that_amds_reader_looks_for() {
    let folder = traced(Runtime::any().app("scenarios/streams"), "run.db").folder;
    let queries = [
        "PRAGMA integrity_check",
        "SELECT value FROM rocpd_metadata WHERE tag IN ('schema_version', 'uuid', 'guid') ORDER BY id",
        "SELECT count(*) FROM sqlite_master AS tables, sqlite_master AS views, rocpd_metadata \
         WHERE tag = 'uuid' AND tables.type = 'table' AND views.type = 'view' AND tables.name = views.name || value",
        &columns("memory_allocations"),
        &columns("scratch_memory"),
        "SELECT count(*), count(DISTINCT id), count(\"end\") FROM hipleak_handles WHERE kind = 'stream'",
    ];
    let Some([integrity, metadata, tables, allocations, scratch, streams]) =
        query(&folder, "run.db", queries)
    else {
        return;
    };
    assert_eq!(integrity, json!([["ok"]]));
    let guid = metadata[2][0].as_str().unwrap();
    assert_eq!(guid.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    assert_eq!(metadata, json!([["3"], [format!("_{}", guid.replace('-', "_"))], [guid]]));
    assert_eq!(tables, json!([[20]]));
    assert_eq!(
        allocations[0][0],
        "id guid category nid pid tid start end duration type level agent_name agent_abs_index agent_log_index \
         agent_type_index agent_type address size queue_id queue_name stream_id stream_name stack_id \
         parent_stack_id corr_id"
    );
    assert_eq!(
        scratch[0][0],
        "id guid nid pid operation agent_name agent_abs_index agent_log_index agent_type_index agent_type \
         queue_id tid alloc_flags start end duration size address correlation_id stack_id parent_stack_id \
         corr_id category event_extdata"
    );
    assert_eq!(streams, json!([[22, 22, 21]]));
}

/// The blocks that no later row frees, found by address as one would in a database of rocprofv3's.
const UNFREED: &str = "SELECT agent_type_index, sum(size) FROM memory_allocations AS made \
    WHERE type = 'ALLOC' AND agent_type = 'GPU' AND NOT EXISTS (SELECT 1 FROM memory_allocations AS freed \
    WHERE freed.type = 'FREE' AND freed.address = made.address AND freed.start > made.start) GROUP BY 1";

#[test]
fn sql_finds_the_leak_that_the_report_has() {
    let Some(hip) = Runtime::hip6() else { return };
    let app = hip.app("scenarios/leaks").arg("two_devices");
    let outcome = traced(app, "run.db");
    let report = outcome.report();
    let queries = [
        UNFREED,
        "SELECT count(*) FROM memory_allocations WHERE NOT (0 < start AND start < end AND tid > 0 \
         AND category = 'MEMORY_ALLOCATION' AND level = 'REAL' AND (size > 0) = (type = 'ALLOC'))",
        "SELECT pid, count(*), count(DISTINCT tid) > 1 FROM memory_allocations WHERE type = 'ALLOC'",
        "SELECT DISTINCT pid FROM rocpd_memory_allocate",
    ];
    let Some([unfreed, invalid, allocations, row_id]) = query(&outcome.folder, "run.db", queries) else {
        return;
    };
    let (devices, pid) = (&report.process()["devices"], &report.process()["pid"]);
    assert_eq!(unfreed, json!([[0, devices[0]["live_bytes"]], [1, devices[1]["live_bytes"]]]));
    assert_eq!(invalid, json!([[0]]));
    assert_eq!(allocations, json!([[pid, report.created("device") + report.created("pinned"), 1]]));
    assert_eq!(row_id, json!([[pid]]));
}

#[test]
fn every_block_of_a_clean_run_is_freed_in_each_process() {
    let outcome = traced(Runtime::any().app("scenarios/kinds").args(["memory", "fixed"]), "run.db");
    // The copy has the pid of the first, as a rank on another host may.
    fs::copy(&outcome.recordings()[0], outcome.folder.join("out/copy.rec")).unwrap();
    hipleak(&outcome.folder, "report out --output two.db").assert_code(0);
    let queries = [
        UNFREED,
        "SELECT count(*), count(DISTINCT pid) FROM processes",
        "SELECT agent_type, sum(type = 'ALLOC') = sum(type = 'FREE') FROM memory_allocations GROUP BY 1",
    ];
    let Some([unfreed, processes, agents]) = query(&outcome.folder, "two.db", queries) else { return };
    assert_eq!((unfreed, processes), (json!([]), json!([[2, 1]])));
    assert_eq!(agents, json!([["CPU", 1], ["GPU", 1]]));
}

#[test]
fn without_a_trace_it_has_what_was_live_and_says_so() {
    let outcome = Runtime::any().app("scenarios/leaks").arg("threads").flags(["--report", "run.db"]).run();
    let queries = [UNFREED, "SELECT value FROM rocpd_metadata WHERE tag = 'hipleak_coverage'"];
    let Some([unfreed, note]) = query(&outcome.folder, "run.db", queries) else { return };
    assert_eq!(unfreed, json!([[0, outcome.report().process()["devices"][0]["live_bytes"]]]));
    assert!(note[0][0].as_str().unwrap().contains("without --trace"), "{note}");
}
