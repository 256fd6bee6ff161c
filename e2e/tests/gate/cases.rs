//! Which test of a suite leaked, and what GoogleTest's own ways do to the verdict.

use std::collections::BTreeSet;

use hipleak_e2e::{Folder, KIB, Program, Report, Runtime, leak, python, repository};

use crate::formats::read;
use crate::suite;

/// Each test that a finding names, with how it ended.
fn tests(report: &Report) -> BTreeSet<String> {
    let findings = report.findings().into_iter();
    let shares = findings.flat_map(|finding| finding.0["tests"].as_array().into_iter().flatten());
    shares.map(|share| format!("{} {}", share["name"], share["ending"]).replace('"', "")).collect()
}

#[test]
fn a_stripped_suite_names_the_leaking_cases_among_thousands() {
    let (hip, folder) = (Runtime::any(), Folder::default());
    let stripped = folder.join("suite");
    Program::new("strip").arg("-o").arg(&stripped).arg(hip.build("gate/suite")).bare().assert_code(0);
    let outcome =
        hip.command(stripped).arg("--gtest_filter=All/*:-*/4600").flags(["--report", "r.xml"]).run();
    let report = outcome.assert_code(1).report();
    assert_eq!(Vec::from_iter(tests(&report)), ["All/Sizes.Fit/2 failed", "All/Sizes.Fit/4500 passed"]);
    let scopes = serde_json::json!(["All/Sizes.Fit/2", "All/Sizes.Fit/4500"]);
    report.assert_only(&[leak("device").count(2).field("scopes", scopes)]);
    outcome
        .assert_stderr_has("Tests: All/Sizes.Fit/2 (it had failed")
        .assert_stderr_has("All/Sizes.Fit/4500\n");
    let size = outcome.recordings()[0].metadata().unwrap().len();
    assert!(size < 512 * KIB, "cases that leak nothing take room: {size} bytes");

    let Some(junit) = read(&outcome.folder, "junit", "r.xml") else { return };
    let cases = junit["cases"].as_array().unwrap().iter().filter(|case| case["status"] == "Failure");
    let names: Vec<_> = cases.map(|case| &case["name"]).skip(1).collect();
    assert_eq!(names, ["All/Sizes.Fit/2", "All/Sizes.Fit/4500"]);
}

#[test]
fn a_case_is_named_on_any_thread_in_colour_and_however_stdout_is_buffered() {
    let hip = Runtime::any();
    for launcher in ["", "stdbuf -oL", "stdbuf -o0"]
        .iter()
        .flat_map(|buffering| ["no", "yes"].map(|colour| format!("GTEST_COLOR={colour} {buffering}")))
    {
        let script =
            format!(r#"{launcher} "$0" --gtest_filter=Table.*:*.OnAThread:*.IsFreed --gtest_print_time=0"#);
        let program = hip.command("sh").args(["-c", &script]).arg(hip.build("gate/suite"));
        let outcome = program.run();
        let names = tests(&outcome.assert_code(23).report());
        let names: Vec<_> = names.iter().filter_map(|test| test.split(' ').next()).collect();
        assert_eq!(names, ["Table.IsMade", "Workspace.OnAThread"], "{launcher}");
        assert_eq!(outcome.stdout, program.bare().stdout);
    }
}

#[test]
fn a_misuse_names_its_case_however_many_follow() {
    let outcome = suite("Misuse.*:All/Sizes.Fit/1??").run();
    assert_eq!(Vec::from_iter(tests(&outcome.assert_code(23).report())), ["Misuse.FreesTwice unknown"]);
}

#[test]
fn a_suite_that_was_killed_names_the_case_that_was_running() {
    let outcome = suite("Workspace.IsFreed:Killed.*").run();
    outcome.assert_code(137).assert_stderr_has("test Killed.WhileHolding)");
    assert_eq!(Vec::from_iter(tests(&outcome.report())), ["Killed.WhileHolding unfinished"]);
}

#[test]
fn a_death_test_that_passes_leaves_the_run_clean() {
    for case in ["DeathTest.InANewProcess", "DeathTest.InAFork"] {
        let outcome = suite(case).run();
        outcome.assert_code(0).report().assert_only(&[]).assert_verdict("clean");
        assert!(outcome.report()["processes"].as_array().unwrap().len() > 1, "{outcome}");
    }
}

#[test]
fn pytest_needs_no_plugin_for_each_finding_to_name_its_own_test() {
    let (hip, Some(python)) = (Runtime::any(), python()) else { return };
    let pytest = hip.command(python).args(["-m", "pytest", "-p", "no:cacheprovider", "-k"]);
    let outcome = (pytest.arg("test_frees or test_unchecked or test_leaks_in_a_fixture"))
        .arg(repository().join("test-apps/live/python/test_suite.py"))
        .env("HIP_LIBRARY", hip.library())
        .env("PYTHONPATH", repository().join("python"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .run();
    let lines = outcome.assert_code(23).stderr.lines().filter(|line| line.contains("Tests: "));
    let mut names: Vec<_> = lines.filter_map(|line| line.rsplit("::").next()).collect();
    names.sort();
    assert_eq!(names, ["test_leaks_in_a_fixture", "test_unchecked"], "{outcome}");
}
