use std::fs;
use std::os::unix::fs::FileExt;

use hipleak_e2e::{Folder, MIB, Mode, Report, Runtime, finding, leak};

use crate::server::Server;

fn events_made_under(report: &Report, callers: &[&str]) -> u64 {
    let findings = report
        .findings()
        .into_iter()
        .filter(|finding| finding["kind"] == "event" && finding["type"] == "held");
    findings.filter(|finding| callers.contains(&finding.functions()[1])).map(|finding| finding.count()).sum()
}

#[test]
fn it_has_what_the_process_holds_and_the_process_goes_on() {
    for hip in Runtime::all() {
        let mut server = Server::start(hip, Mode::Preloaded, &Folder::default());
        let report = server.tell(&["weights 2", "cache 5", "evict 2"]).snapshot("a.rec");
        report.assert_verdict("incomplete").assert_only(&[
            finding("held", "device").count(2).bytes(16 * MIB).site("load_weights"),
            finding("held", "device").count(3).bytes(3 * MIB).site("cache_result"),
        ]);
        assert_eq!(report["remarks"].to_string().matches("too busy").count(), 0);

        let folder = server.tell(&["evict 3"]).folder();
        folder.hipleak(["check", "a.rec"]).assert_code(24).assert_stdout_has("3 device blocks");
        folder.hipleak(["check", "a.rec", "--allow-held"]).assert_code(0);
        server.finish().assert_code(0);
        let at_exit = folder.hipleak(["report", "out", "--format", "json"]).report();
        at_exit.assert_findings(&[leak("device").count(2).site("load_weights")]);
    }
}

#[test]
fn it_needs_nothing_of_the_process() {
    let mut server = Server::preloaded();
    server.tell(&["cache 2"]).0.signal(libc::SIGSTOP);
    server.snapshot("a.rec").assert_only(&[finding("held", "device").count(2)]);
}

#[test]
fn one_file_holds_every_descendant() {
    let mut server = Server::start(Runtime::any(), Mode::Run, &Folder::default());
    let report = server.tell(&["weights 1", "fork 1", "worker 2", "worker 3"]).snapshot("tree.rec");
    assert_eq!(report["processes"].as_array().unwrap().len(), 3, "{report}");
    let cached = report.find(&finding("held", "device").count(5).site("cache_result"));
    assert_eq!(cached["occurrences"].as_array().unwrap().len(), 2);
    let folder = server.folder();
    folder.hipleak(["check", "tree.rec", "--allow-held"]).assert_code(0);

    // Wherever it is cut, the rest must not pass for the whole.
    let whole = fs::read(folder.join("tree.rec")).unwrap();
    let second = 24 + whole[24..].windows(8).position(|word| word == b"HIPLEAK\0").unwrap();
    for length in [12, 100, second, second + 300, whole.len() - 1] {
        folder.write("cut.rec", &whole[..length]);
        folder
            .hipleak(["check", "cut.rec", "--allow-held"])
            .assert_code(2)
            .assert_stderr_has("cut.rec")
            .assert_stderr_has("truncated");
    }
}

#[test]
fn a_descendant_without_hipleak_is_a_gap() {
    let mut server = Server::preloaded();
    server
        .tell(&["weights 1", "unwatched 1"])
        .try_snapshot("a.rec")
        .assert_code(0)
        .assert_stderr_has("is missing");
    let checked = server.folder().hipleak(["check", "a.rec", "--allow-held"]);
    checked.assert_code(24).assert_stdout_has("has loaded HIP without hipleak");
}

/// Whether an instant can be caught is up to the scheduler. Either kind of snapshot must be true.
#[test]
fn it_is_consistent_while_the_process_allocates_without_pause() {
    for ring in [50, 20_000] {
        let mut server = Server::preloaded();
        server.tell(&["weights 1", "events 7", &format!("churn {ring}")]);
        for _ in 0..if ring == 50 { 5 } else { 1 } {
            let report = server.snapshot("a.rec");
            report.find(&finding("held", "device").count(1));
            assert_eq!(report.process()["devices"][0]["live_bytes"], 8 * MIB);
            let churned = events_made_under(&report, &["fill_left", "fill_right"]);
            let is_instant = !report["remarks"].to_string().contains("too busy");
            assert!(churned <= ring && (churned >= ring - 1 || !is_instant), "{report}");
            assert_eq!(events_made_under(&report, &["obey"]), 7, "{report}");
        }
    }
}

/// The header is made to say that a change never ends, and that the last two handles came after it.
#[test]
fn without_an_instant_it_has_the_older_handles_and_totals_to_match() {
    const CHANGES: u64 = 24;
    const LAST_ID: u64 = 72;
    let mut server = Server::preloaded();
    server.tell(&["weights 1", "cache 5"]).snapshot("whole.rec");
    let folder = server.folder();
    let path = folder.files().into_iter().find(|path| path.starts_with(folder.join("out"))).unwrap();
    let recording = fs::File::options().write(true).open(path).unwrap();
    recording.write_all_at(&1u64.to_le_bytes(), CHANGES).unwrap();
    recording.write_all_at(&4u64.to_le_bytes(), LAST_ID).unwrap();

    let report = server.snapshot("part.rec");
    report.assert_only(&[finding("held", "device").count(1), finding("held", "device").count(3)]);
    assert_eq!(report.process()["devices"][0]["live_bytes"], 11 * MIB);
    assert!(report["remarks"].to_string().contains("too busy"), "{report}");
    folder.hipleak(["diff", "part.rec", "whole.rec"]).assert_stdout_has("+2 device blocks");
}

#[test]
fn what_cannot_be_saved_is_refused_with_the_cause() {
    let mut server = Server::preloaded();
    let folder = server.tell(&["wait 0"]).folder();
    server.try_snapshot("a.rec").assert_code(2).assert_stderr_has("have not called HIP yet");
    let recording = server.tell(&["cache 1"]).folder().files().remove(0);
    server.try_snapshot(recording.to_str().unwrap()).assert_code(2).assert_stderr_has("name another file");
    let pid = server.pid();
    server.finish();
    folder
        .hipleak(["snapshot", &pid, "--output", "a.rec"])
        .assert_code(2)
        .assert_stderr_has("no running process");

    let mut bare = Server::start(Runtime::any(), Mode::Bare, &folder);
    bare.tell(&["cache 1"]).try_snapshot("a.rec").assert_code(2).assert_stderr_has("hipleak run");
    assert!(!folder.join("a.rec").exists());
}
