use hipleak_e2e::{Folder, Outcome, Program, Runtime, python, repository};

fn with_package(args: &[&str]) -> Option<Program> {
    let hip = Runtime::any();
    let program = hip.command(python()?).args(args).env("HIP_LIBRARY", hip.library());
    Some(program.env("PYTHONPATH", repository().join("python")).env("PYTHONDONTWRITEBYTECODE", "1"))
}

fn pytest(file: &str) -> Option<Program> {
    let args = ["-m", "pytest", "-p", "hipleak.pytest_plugin", "-p", "no:cacheprovider", "-rfE"];
    let program = with_package(&args)?.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    Some(program.arg(repository().join("test-apps/live/python").join(file)))
}

/// The tests that the short summary lists with this word.
fn listed<'a>(outcome: &'a Outcome, word: &str) -> Vec<&'a str> {
    let lines = outcome.stdout.lines().filter(|line| line.starts_with(word));
    lines.filter_map(|line| line.split_once("::")?.1.split(' ').next()).collect()
}

const LEAKERS: [&str; 5] = [
    "test_leaks",
    "test_leaks_in_a_fixture",
    "test_leaks_before_a_wider_fixture",
    "test_leaks_in_a_subtest",
    "test_leaks_where_a_failure_was_expected",
];

#[test]
fn the_package_passes_its_own_tests() {
    let Some(pytest) = pytest("test_package.py") else { return };
    pytest.arg("--no-hipleak").preloaded().assert_code(0).assert_stdout_has("9 passed");
}

#[test]
fn without_the_library_the_package_only_warns() {
    let script = "import hipleak as h
with h.no_leaks(), h.scope('a'):
    print(h.is_loaded(), h.mark('b'), h.end_warmup(), h.ignore(1), h.check().status.name)";
    let (Some(python), Some(pytest)) = (with_package(&["-c", script]), pytest("test_suite.py")) else {
        return;
    };
    python
        .bare()
        .assert_code(0)
        .assert_stdout_has("False 0 0 False ABSENT")
        .assert_stderr_has("<string>:2: UncheckedWarning");
    assert!(!pytest.bare().assert_code(0).stdout.contains("hipleak:"));
    pytest.arg("--hipleak").bare().assert_code(4).assert_stderr_has("is not loaded");
}

#[test]
fn the_plugin_fails_the_very_tests_that_leak() {
    let Some(pytest) = pytest("test_suite.py") else { return };
    let outcome = pytest.run();
    assert_eq!(listed(&outcome, "FAILED"), LEAKERS, "{outcome}");
    outcome.assert_code(1).assert_stdout_has("5 failed, 7 passed, 2 skipped");
    outcome.assert_stdout_has("1 device block (7 KiB)").assert_stdout_has("hipleak: 11 checked, 5 leaked");
    outcome.assert_stderr_has("test_suite.py::test_unchecked");
}

#[test]
fn the_plugin_honours_the_baseline() {
    let Some(pytest) = pytest("test_suite.py") else { return };
    let (folder, known) = (Folder::default(), "test_leaks_in_a_fixture");
    let only = |tests: &str| pytest.clone().args(["-k", tests]).in_folder(&folder);
    only(known).flags(["--write-baseline", "known"]).run().assert_code(1);
    let outcome = only(&format!("{known} or test_leaks_in_a_subtest")).flags(["--baseline", "known"]).run();
    assert_eq!(listed(&outcome, "FAILED"), ["test_leaks_in_a_subtest"], "{outcome}");
}

#[test]
fn where_another_plugin_runs_the_tests_a_leak_is_an_error() {
    let Some(pytest) = pytest("test_suite.py") else { return };
    let folder = Folder::default();
    folder.write("rerunner.py", "def pytest_runtest_protocol(): return None\n");
    let outcome = pytest.args(["-p", "rerunner"]).in_folder(&folder).preloaded();
    assert_eq!(listed(outcome.assert_code(1), "ERROR"), LEAKERS, "{outcome}");
}

#[test]
fn a_suite_that_was_not_fully_seen_does_not_pass() {
    let Some(pytest) = pytest("test_suite.py") else { return };
    let with_gap = pytest.clone().args(["-k", "test_with_a_gap"]).env("MAKE_A_GAP", "1").preloaded();
    with_gap
        .assert_code(24)
        .assert_stdout_has("1 incomplete")
        .assert_stdout_has("forked after HIP had started");
    pytest
        .args(["-k", "test_without_hip", "--hipleak"])
        .preloaded()
        .assert_code(24)
        .assert_stdout_has("no HIP call");
}
