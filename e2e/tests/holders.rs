//! What keeps memory alive in Python, with a binding of the tests' own. `real` has CuPy and JAX.

use hipleak_e2e::{Holders, Runtime, tool};

fn on(version: &str) -> Option<Holders> {
    let (runtime, python) = (Runtime::any(), tool(&format!("python{version}/bin/python"))?);
    Some(Holders(runtime.command(python), runtime.library().display().to_string()))
}

/// Python has changed how it keeps frames, attributes and the collector's state at each of these.
#[test]
fn each_kind_of_holder_is_named_on_each_python() {
    for holders in ["3.9", "3.11", "3.14"].into_iter().filter_map(on) {
        holders.assert_each_kind(&["view"]);
    }
}

#[test]
fn a_peak_of_garbage_is_told_with_no_search() {
    for holders in ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"].into_iter().filter_map(on) {
        holders.assert_the_collector_is_named();
    }
}

#[test]
fn a_failed_check_searches_by_itself() {
    on("3.13").inspect(|holders| holders.assert_a_check_tells());
}

#[test]
fn without_the_flag_nothing_is_searched_and_the_command_is_offered() {
    let Some(holders) = on("3.12") else { return };
    for (mode, is_garbage) in [("full", true), ("kept", false), ("handler", false)] {
        let outcome = holders.script("collector.py").arg(mode).run();
        outcome.assert_stderr_has("hipleak run --holders -- ");
        let report = outcome.report();
        assert_eq!(report.process()["searches"], 0);
        assert_eq!(
            report.process()["out_of_memory"][0]["collector_note"].is_string(),
            is_garbage,
            "{outcome}"
        );
    }
}

#[test]
fn a_failure_names_what_held_the_memory_then_in_every_format() {
    let Some(holders) = on("3.12") else { return };
    let run = |mode| holders.script("collector.py").arg(mode).flags(["--holders"]).run();
    let handler = run("handler");
    handler.assert_stderr_has("Held by: <MemoryError>.__traceback__.<local scores of at_once>");
    let first_try = &handler.report().process()["out_of_memory"][1]["holders"].clone();
    assert_eq!([&first_try[0]["held_by"][0], &first_try[1]["held_by"][0]], ["scores", "model"]);

    let kept = run("kept");
    assert!(!kept.stderr.contains("--holders"), "{kept}");
    for format in ["text", "json", "junit", "sarif"] {
        let again = kept.folder.hipleak(["report", "report.json", "--format", format]);
        again.assert_stdout_has("results (a list of 15), a local of fill at collector.py:");
    }
}
