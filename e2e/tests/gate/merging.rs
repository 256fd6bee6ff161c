//! One report of many processes.

use std::fs;

use hipleak_e2e::{Folder, KIB, Program, hipleak_path, leak};

use crate::{app, check, hipleak, record, record_into, report};

#[test]
fn a_finding_lists_the_commands_and_tests_in_which_it_occurred() {
    let folder = Folder::default();
    for (test, words) in [("adds", "bias"), ("scales", "peak bias bias"), ("copies", "peak")] {
        record_into(&folder, "recordings", app(words).env("HIPLEAK_TEST", test));
    }
    report(&folder, "").assert_findings(&[leak("device").count(3).bytes(12 * KIB)]);
    let outcome = check(&folder, "");
    outcome.assert_stdout_has("In 2 of 3 processes: ").assert_stdout_has("findings peak bias bias\n");
    outcome.assert_stdout_has("Tests: adds\n          scales\n");
    outcome.assert_stdout_has("in 3 processes.");
}

#[test]
fn the_stored_reports_of_shards_merge_as_their_recordings_do() {
    let folder = Folder::default();
    for (shard, words) in [("a", "bias stream"), ("b", "bias weights _exit"), ("c", "bias twice")] {
        record_into(&folder, shard, app(words));
        hipleak(&folder, &format!("report {shard} --output {shard}.json")).assert_code(0);
    }
    let merged = |paths| hipleak(&folder, &format!("report {paths} --format json")).report();
    let expected = merged("a b c");
    expected.find(&leak("device").count(2));
    assert_eq!(*merged("a.json b.json c"), *expected);
}

#[test]
fn hundreds_of_recordings_need_few_descriptors() {
    let folder = record(&["bias"]);
    let recording = folder.files().remove(0);
    for copy in 1..300 {
        fs::hard_link(&recording, folder.join(format!("recordings/{copy}.rec"))).unwrap();
    }
    let limited = Program::new("sh").args(["-c", r#"ulimit -n 32; exec "$0" check recordings"#]);
    let outcome = limited.arg(hipleak_path()).in_folder(&folder).bare();
    outcome
        .assert_code(23)
        .assert_stdout_has("300 device blocks")
        .assert_stdout_has("In 300 of 300 processes");
}

#[test]
fn a_shard_that_saw_no_hip_is_not_lost_among_the_others() {
    let folder = record(&["peak"]);
    let unseen = |flags: &str| hipleak(&folder, &format!("run --output out {flags} -- true"));
    unseen("--allow-no-hip --report allowed.json").assert_code(0);
    check(&folder, "out allowed.json").assert_code(0);
    unseen("--report unseen.json").assert_code(24);
    for (shard, named) in [("unseen.json", "in unseen.json"), ("out", "in out/run-")] {
        check(&folder, &format!("{shard} --report merged.json")).assert_code(24).assert_stdout_has(named);
        hipleak(&folder, "check merged.json").assert_code(24);
        hipleak(&folder, "check merged.json --allow-no-hip").assert_code(0);
    }
}
