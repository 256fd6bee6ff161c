//! The rule for growth, on ordinary array programs. `scripts/test-gpu` runs them all, and on each framework.

use hipleak_e2e::{Outcome, Runtime};

fn run(name: &str) -> Outcome {
    Runtime::hip7().script("growth/programs.py").args(["cupy", name]).run()
}

#[test]
fn a_second_model_and_joined_results_pass() {
    run("second_model").assert_code(0).assert_stderr_has("hipleak: clean");
    run("joined_predictions").assert_code(0).assert_stderr_has("1. growth in forward at programs.py:");
}

#[test]
fn a_server_that_is_stopped_has_its_python_line() {
    let outcome = run("keeps_until_stopped");
    outcome.assert_stderr_has("1. growth in keeps_until_stopped at programs.py:");
    assert_eq!(outcome.report().only_open()["fails"], true);
}

#[test]
fn a_deep_model_that_is_only_built_passes() {
    for library in ["cupy", "jax"] {
        let program = Runtime::hip7().script("growth/services.py").args([library, "deep_model_only_built"]);
        program.run().assert_code(0).assert_stderr_has("1. growth in deep_model_only_built");
    }
}

#[test]
fn an_evaluation_is_no_join_and_a_server_is_no_load() {
    let service = |library, name| Runtime::hip7().script("growth/services.py").args([library, name]).run();
    service("jax", "results_joined_by_tens").assert_code(0);
    service("cupy", "keeps_rows_before_an_evaluation").assert_code(23);
    service("cupy", "keeps_answers_without_a_model").assert_code(23);
}

#[test]
fn the_array_of_the_epoch_in_which_jax_compiles_is_one_of_the_five() {
    let outcome = Runtime::hip7().script("growth/programs.py").args(["jax", "keeps_each_epoch"]).run();
    let report = outcome.assert_code(0).report();
    let findings = report.findings();
    let kept = findings.iter().find(|finding| finding["summary"].to_string().contains("for 5 steps"));
    assert_eq!(kept.map(|finding| finding.count()), Some(5), "{outcome}");
}
