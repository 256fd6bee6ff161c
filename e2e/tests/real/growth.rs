//! The rule for growth, on ordinary CuPy programs. `scripts/test-gpu` runs them all, and on each framework.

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
