//! The option itself, and what both timeline formats share.

use std::fs;

use hipleak_e2e::{Finding, MIB, Runtime, leak};
use serde_json::json;

use crate::perfetto::counter;
use crate::{hipleak, query, traced};

#[test]
fn a_trace_leaves_the_findings_alone() {
    let outcome = traced(Runtime::any().app("scenarios/streams"), "run.db");
    outcome.report().assert_findings(&[leak("stream").count(1).site("in_pairs")]);
    assert!(!outcome.stderr.contains("without --trace"), "{outcome}");
}

#[test]
fn a_json_report_is_refused_and_the_old_file_stays() {
    let folder = Runtime::any().app("scenarios/streams").run().folder;
    for file in ["old.pftrace", "old.db"] {
        folder.write(file, "earlier");
        let refusal = hipleak(&folder, &format!("report report.json --output {file}"));
        refusal.assert_code(2).assert_stderr_has("needs recordings");
        assert_eq!(folder.read(file), "earlier");
    }
}

#[test]
fn huge_numbers_in_a_recording_are_no_crash() {
    let outcome = traced(Runtime::any().app("scenarios/kinds").arg("memory"), "run.db");
    let mut bytes = fs::read(&outcome.recordings()[0]).unwrap();
    let word = |bytes: &[u8], at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
    let mut chunk = 256;
    while word(&bytes, chunk) as u32 != 16 {
        chunk += 8 + ((word(&bytes, chunk) >> 32) as usize).next_multiple_of(8);
    }
    // The header's two starts, and the time, address and size of the first two events.
    let events = [chunk + 16, chunk + 16 + word(&bytes, chunk + 8) as usize];
    for (at, length) in [(48, 16), (events[0] + 8, 24), (events[1] + 8, 24)] {
        bytes[at..at + length].fill(0xff);
    }
    // As a killed process leaves it, without the checksum that would have it refused.
    bytes[88..96].fill(0);
    outcome.folder.write("damaged.rec", bytes);
    for file in ["damaged.pftrace", "damaged.db"] {
        hipleak(&outcome.folder, &format!("report damaged.rec --output {file}")).assert_code(0);
    }
}

#[test]
fn a_trace_without_room_stops_and_the_verdict_stands() {
    // The null GPU needs a larger file than this: 2 MiB, where the whole log would take 5.
    let hip = Runtime::Mock;
    let limited = hip.command("sh").args(["-c", "ulimit -f 4096 && exec \"$@\"", "sh"]);
    let churn = limited.arg(hip.build("hostile/bench")).args(["hip", "1", "hot", "1", "40000"]);
    let outcome = traced(churn, "run.db");
    outcome.report().assert_clean();
    assert_eq!(outcome.report().created("device"), 40_001);
    let queries = [
        "SELECT count(*) BETWEEN 10000 AND 16384, sum(fate = 'never released') FROM hipleak_handles",
        "SELECT value LIKE '%the trace stops early%' FROM rocpd_metadata WHERE tag = 'hipleak_coverage'",
    ];
    let Some([handles, note]) = query(&outcome.folder, "run.db", queries) else { return };
    assert_eq!((handles, note), (json!([[1, 0]]), json!([[1]])));
}

#[test]
fn a_reset_ends_what_was_never_released() {
    let outcome = traced(Runtime::any().app("scenarios/ownership").arg("reset"), "run.db");
    let report = outcome.report();
    let was_reset = |finding: &&Finding| finding.related().iter().any(|(role, _)| *role == "reset");
    let leaked: u64 = report.findings().iter().filter(was_reset).map(|finding| finding.count()).sum();
    let queries = ["SELECT end_call, count(\"end\") FROM hipleak_handles WHERE fate = 'reset' GROUP BY 1"];
    let Some([handles]) = query(&outcome.folder, "run.db", queries) else { return };
    assert_eq!(handles, json!([["hipDeviceReset", leaked]]));
}

#[test]
fn blocks_stand_in_place_of_their_segments_and_each_byte_is_there_once() {
    // One block of 4 MiB, in an arena of 32 that is never freed.
    let outcome = traced(Runtime::any().app("frameworks/arena").arg("never_freed"), "run.db");
    let queries = [
        "SELECT type, size FROM memory_allocations",
        "SELECT kind, size, substr(site, 1, 10), fate FROM hipleak_handles",
    ];
    let Some([allocations, handles]) = query(&outcome.folder, "run.db", queries) else { return };
    assert_eq!(allocations, json!([["ALLOC", 4 * MIB]]));
    assert_eq!(handles, json!([["block", 4 * MIB, "write_plot", "never released"]]));

    hipleak(&outcome.folder, "report out --output run.pftrace").assert_code(0);
    let queries = [
        "SELECT substr(name, 1, 10), extract_arg(arg_set_id, 'debug.bytes') FROM slice WHERE category = 'hipleak_handle'",
        &counter("Live bytes on device 0"),
        &counter("Bytes that allocators reserved on device 0"),
    ];
    let Some([slices, live, reserved]) = query(&outcome.folder, "run.pftrace", queries) else { return };
    assert_eq!(slices, json!([["write_plot", 4 * MIB]]));
    assert_eq!((live, reserved), (json!([[4 * MIB, 4 * MIB]]), json!([[32 * MIB, 32 * MIB]])));
}
