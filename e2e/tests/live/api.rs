use hipleak_e2e::{Folder, KIB, MIB, Outcome, Program, Runtime, finding, leak};
use serde_json::{Value, json};

const INCOMPLETE: i64 = -1;
const NO_HIP: i64 = -2;
const ABSENT: i64 = -3;

fn scenario(name: &str) -> Program {
    Runtime::any().app("live/api").arg(name)
}

fn figures<const N: usize>(outcome: &Outcome, names: [&str; N]) -> [i64; N] {
    names.map(|name| outcome.figure(name))
}

fn labels(process: &Value) -> Vec<&str> {
    process["marks"].as_array().unwrap().iter().map(|mark| mark["label"].as_str().unwrap()).collect()
}

#[test]
fn the_header_works_however_it_is_built_and_does_nothing_without_the_library() {
    let hip = Runtime::any();
    let programs = ["client", "client_nopie", "client_old", "client_old_nopie"]
        .map(|name| hip.app(&format!("live/{name}")));
    let plugins =
        ["live/client.so", "live/client_old.so"].map(|name| hip.app("live/client_host").arg(hip.build(name)));
    let answers = |outcome: &Outcome| figures(outcome, ["loaded", "ignored", "since_start", "since_warmup"]);
    for client in programs.iter().chain(&plugins) {
        let bare = client.bare();
        assert_eq!((answers(bare.assert_code(0)), bare.stderr.as_str()), ([0, 0, ABSENT, ABSENT], ""));
        let watched = client.run();
        assert_eq!(answers(&watched), [1, 1, 1, 0], "{watched}");
        let report = watched.assert_code(23).report();
        report.assert_findings(&[leak("device").bytes(1000).field("scopes", json!(["client"]))]);
        assert_eq!(labels(report.process()), ["start", "end of warm-up"]);
    }
    assert_eq!(answers(&hip.app("live/client_disabled").run()), [0, 0, ABSENT, ABSENT]);
}

#[test]
fn a_check_counts_what_was_made_since_its_mark_and_is_still_live() {
    for hip in Runtime::all() {
        let outcome = hip.app("live/api").arg("checks").run();
        let results = figures(&outcome, ["balanced", "leaked", "first_half", "future", "released"]);
        assert_eq!(results, [0, 2, 1, INCOMPLETE, 0], "{outcome}");
        outcome
            .assert_stderr_has("leak in checks at api.cpp:")
            .assert_stderr_has("serve_request  ")
            .assert_stderr_has("time_request  ");
        outcome.report().assert_clean();
    }
}

#[test]
fn a_check_obeys_suppressions_and_needs_little_stack() {
    assert_eq!(scenario("small_stack").preloaded().figure("leaked"), 1);
    let folder = Folder::default();
    folder.write("known.supp", "leak:load_weights\n");
    let app = scenario("small_stack").in_folder(&folder);
    assert_eq!(app.clone().env("HIPLEAK_OPTIONS", "suppressions=known.supp").preloaded().figure("leaked"), 0);
    assert_eq!(app.clone().env("HIPLEAK_OPTIONS", "suppressions=missing").preloaded().figure("leaked"), 1);
    assert_eq!(app.flags(["--suppressions", "known.supp"]).run().assert_code(0).figure("leaked"), 0);
}

#[test]
fn threads_may_use_it_at_once() {
    let outcome = scenario("threads").run();
    assert_eq!(outcome.assert_code(0).figure("after"), 0);
}

#[test]
fn a_check_that_could_not_see_everything_says_so() {
    let outcome = scenario("forks").run();
    assert_eq!(figures(&outcome, ["child", "parent"]), [INCOMPLETE; 2], "{outcome}");
    outcome.assert_code(24).assert_stderr_has("forked after HIP had started");
}

#[test]
fn a_process_without_hip_leaves_no_file() {
    let outcome = scenario("no_hip").env("HIPLEAK_OPTIONS", "output=out/").preloaded();
    assert_eq!(figures(outcome.assert_code(0), ["ignored", "result"]), [0, NO_HIP]);
    assert_eq!(std::fs::read_dir(&*outcome.folder).unwrap().count(), 0);
    scenario("no_hip").run().assert_code(24);
}

#[test]
fn scopes_nest_and_belong_to_their_thread() {
    let outcome = scenario("scopes").run();
    outcome.report().assert_findings(&[
        leak("device").site("serve_request").field("scopes", json!(["request"])),
        leak("device").site("load_weights").field("scopes", json!(["model \x1b[31m\u{fffd}"])),
        leak("event").field("scopes", json!([])),
    ]);
    assert!(!outcome.stderr.contains('\x1b'));
}

#[test]
fn endless_marks_and_labels_keep_the_recording_small() {
    let outcome = scenario("many_labels").env("HIPLEAK_OPTIONS", "output=out/").preloaded();
    assert!(outcome.recordings()[0].metadata().unwrap().len() < 512 * KIB);
    let report = outcome.report();
    let labels = labels(report.assert_clean().process());
    assert!((128..=256).contains(&labels.len()) && labels.contains(&"checkpoint"), "{labels:?}");
    assert_eq!((labels[0], labels[labels.len() - 1]), ("step 0", "step 199680"));
    let marks = report.process()["marks"].as_array().unwrap();
    let times: Vec<_> = marks.iter().map(|mark| mark["time_ns"].as_u64().unwrap()).collect();
    assert!(
        times.is_sorted()
            && (1..=report.process()["duration_ns"].as_u64().unwrap()).contains(&times[times.len() - 1])
    );
}

#[test]
fn the_end_of_warm_up_hides_no_leak() {
    let outcome = scenario("warm_up").run();
    outcome.assert_code(23).assert_stderr_has("Made during warm-up only.").report().assert_findings(&[
        leak("device").site("load_weights").count(1).field("warmup_count", 1),
        leak("device").site("serve_request").count(5).field("warmup_count", 2),
    ]);
}

#[test]
fn growth_is_judged_after_the_warm_up() {
    scenario("climb_plainly").run().report().assert_findings(&[finding("growth", "device").count(200)]);
    scenario("climb_in_warm_up").run().report().assert_clean();
    scenario("climb_after_warm_up").run().report().assert_findings(&[finding("growth", "device")]);
}

#[test]
fn ignoring_is_for_one_handle_and_not_for_its_address() {
    let outcome = scenario("ignore").run();
    let results = figures(&outcome, ["interior", "again", "event", "null", "ignored", "released"]);
    assert_eq!(results, [1, 1, 1, 0, 0, 0], "{outcome}");
    let report = outcome.assert_stderr_has("to ignore 2 live handles (1 MiB)").report();
    report.assert_findings(&[leak("device").count(1).site("serve_request")]);
    assert_eq!((report.created("device"), &report.process()["peak_bytes"]), (3, &json!(MIB + 4 * KIB)));
}

#[test]
fn ignored_handles_are_no_growth() {
    scenario("climb_ignored_at_once").run().report().assert_clean();
    scenario("climb_ignored_late").run().report().assert_clean();
    scenario("climb_half_ignored").run().report().assert_findings(&[finding("growth", "device").count(100)]);
}
