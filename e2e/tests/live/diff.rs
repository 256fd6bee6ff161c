use hipleak_e2e::{Folder, MIB, Mode, Report, Runtime, finding, leak};
use serde_json::json;

use crate::server::Server;

fn diff(folder: &Folder, old: &str, new: &str) -> Report {
    folder.hipleak(["diff", old, new, "--format", "json"]).assert_code(0).report()
}

#[test]
fn it_shows_what_was_made_between_two_snapshots_and_is_still_live() {
    let mut server = Server::preloaded();
    server.tell(&["weights 2", "cache 4"]).snapshot("a.rec");
    // The new blocks take the addresses of the old ones, and the site's total stays.
    server.tell(&["evict 4", "cache 6", "evict 2", "events 3"]).snapshot("b.rec");
    let folder = server.tell(&["weights 1"]).folder();

    let between = diff(&folder, "a.rec", "b.rec");
    let total = json!({"count": 4, "bytes": 4 * MIB});
    between.assert_only(&[
        finding("held", "event").count(3).site("time_request"),
        finding("held", "device").count(4).bytes(4 * MIB).field("old", total.clone()).field("new", total),
    ]);
    assert_eq!((&between["mode"], between.findings()[0].site()), (&json!("same_run"), "time_request"));
    let text = folder.hipleak(["diff", "a.rec", "b.rec"]);
    text.assert_stdout_has("1. +3 events")
        .assert_stdout_has("server.cpp:")
        .assert_stdout_has("replaced older ones");

    diff(&folder, "b.rec", "b.rec").assert_only(&[]);
    folder.hipleak(["diff", "b.rec", "a.rec"]).assert_code(2).assert_stderr_has("OLD is later than NEW");
    folder.hipleak(["diff", ".", "b.rec"]).assert_code(2).assert_stderr_has("more than one state");
    diff(&folder, "b.rec", "out").assert_only(&[finding("held", "device").count(1).site("load_weights")]);
    server.finish();
    diff(&folder, "b.rec", "out").assert_only(&[leak("device").count(1).site("load_weights")]);
}

#[test]
fn a_worker_that_started_in_between_counts_in_full() {
    let mut server = Server::preloaded();
    server.tell(&["weights 1", "worker 2"]).snapshot("a.rec");
    server.tell(&["worker 3"]).snapshot("b.rec");
    let old = json!({"count": 2, "bytes": 2 * MIB});
    diff(&server.folder(), "a.rec", "b.rec")
        .assert_only(&[finding("held", "device").count(3).field("old", old)]);
}

#[test]
fn two_runs_are_compared_by_id() {
    let folder = Folder::default();
    let runs = [("old", ["weights 1", "cache 2", "events 2"]), ("new", ["weights 1", "cache 5", "wait 0"])];
    for (name, commands) in runs {
        let mut server = Server::start(Runtime::any(), Mode::Preloaded, &folder);
        server.tell(&commands);
        server.finish();
        std::fs::rename(folder.join("out"), folder.join(name)).unwrap();
        folder.hipleak(["report", name, "--output", &format!("{name}.json")]).assert_code(0);
    }
    for (old, new) in [("old", "new"), ("old.json", "new"), ("old.json", "new.json")] {
        let diff = diff(&folder, old, new);
        diff.assert_only(&[leak("device").count(3).bytes(3 * MIB).site("cache_result")]);
        assert_eq!(diff["mode"], "by_id");
        assert_eq!((&diff["reduced"][0]["kind"], &diff["reduced"][0]["count"]), (&json!("event"), &json!(2)));
    }
    let text = folder.hipleak(["diff", "old", "new"]);
    text.assert_stdout_has("from 2 (2 MiB) to 5 (5 MiB)").assert_stdout_has("Gone: leak in time_request");

    std::fs::create_dir(folder.join("empty")).unwrap();
    folder.hipleak(["diff", "old", "empty"]).assert_stdout_has("Incomplete: NEW: no HIP call was seen");
    folder.write("notes.txt", "hello");
    for bad in ["notes.txt", "missing"] {
        folder.hipleak(["diff", "old", bad]).assert_code(2).assert_stderr_has(bad);
    }
}
