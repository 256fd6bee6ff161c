//! Scratch memory in both timeline formats, against the driver's ledger.

use hipleak_e2e::Runtime;
use serde_json::json;

use crate::{hipleak, perfetto, query, traced};

#[test]
fn the_scratch_scenarios_events_are_in_both_formats() {
    let Some(hip) = Runtime::hip6() else { return };
    let outcome = traced(hip.app("vram/scratch").arg("primary_then_use_once"), "run.pftrace");
    hipleak(&outcome.folder, "report out --output run.db").assert_code(0);
    let report = outcome.report();
    let accounting = &report.process()["devices"][0]["accounting"];
    let peak = &accounting["scratch"]["peak_bytes"];

    let queries = [
        perfetto::ERRORS,
        "SELECT ts, dur, extract_arg(arg_set_id, 'debug.allocation_size'), extract_arg(arg_set_id, 'debug.flags'), \
         extract_arg(arg_set_id, 'debug.queue') \
         FROM slice WHERE category = 'rocm_scratch_memory' AND name = 'SCRATCH_MEMORY_ALLOC' ORDER BY ts",
        // The program has one block from before its first launch until after its last.
        "SELECT count(*) FROM slice AS scratch, slice AS block \
         WHERE scratch.name = 'SCRATCH_MEMORY_ALLOC' AND block.category = 'hipleak_handle' \
         AND block.ts < scratch.ts AND scratch.ts + scratch.dur < block.ts + block.dur",
        &perfetto::counter("GPU Scratch Memory [0]"),
        &perfetto::counter("Driver''s bytes on device 0"),
    ];
    let Some([errors, slices, inside, counter, driver]) = query(&outcome.folder, "run.pftrace", queries)
    else {
        return;
    };
    assert_eq!((errors, inside), (json!([]), json!([[2]])));
    let [primary, use_once] = [&slices[0], &slices[1]];
    assert_eq!([&primary[3], &use_once[3]], [0, 1], "{slices}");
    assert!(0 < primary[2].as_i64().unwrap() && primary[2].as_i64() < use_once[2].as_i64(), "{slices}");
    assert_eq!([&use_once[2], &counter[0][0]], [peak, peak]);
    assert_eq!(driver, json!([[outcome.ledger().peak_vram(), outcome.ledger().final_vram()]]));

    let queries = [
        "SELECT start, duration, size, alloc_flags, queue_id FROM scratch_memory WHERE operation = 'ALLOC'",
        "SELECT DISTINCT category, agent_type, agent_name, operation FROM scratch_memory ORDER BY 4",
        "SELECT count(*) FROM scratch_memory WHERE NOT (0 < start AND start < end AND tid > 0 AND guid != '') \
         OR operation = 'ALLOC' AND size = 0",
    ];
    let Some([rows, operations, invalid]) = query(&outcome.folder, "run.db", queries) else { return };
    assert_eq!(rows, slices);
    let operation = |name| json!(["rocm_scratch_memory", "GPU", "HIP device 0", name]);
    assert_eq!((operations, invalid), (json!([operation("ALLOC"), operation("FREE")]), json!([[0]])));
}
