//! The arrays inside CuPy's and JAX's pools.

use hipleak_e2e::{Finding, KIB, MIB, Outcome, Program, Runtime, culprit_line, marked_line, repository};
use serde_json::Value;

fn script(name: &str, arguments: &[&str]) -> Program {
    Runtime::hip7().script(&format!("frameworks/{name}")).args(arguments)
}

#[track_caller]
fn assert_grows(finding: &Finding, allocator: &str, line: u64, bytes_per_step: u64) {
    assert_eq!([&finding["type"], &finding["kind"], &finding["allocator"]], ["growth", "block", allocator]);
    assert_eq!((culprit_line(finding), &finding["fails"]), (line, &Value::Bool(true)));
    let pace = finding["growth"]["bytes_per_step"].as_f64().unwrap() / bytes_per_step as f64;
    assert!((0.99..1.01).contains(&pace), "{pace}");
    assert!(!finding["advice"].to_string().contains("hip"), "{}", finding["advice"]);
}

/// Runs the tests in the order of the file, or the other way round.
fn assert_just_the_leaks_fail(file: &str, is_reversed: bool) -> Outcome {
    let path = repository().join("test-apps/frameworks").join(file);
    let text = std::fs::read_to_string(&path).unwrap();
    let mut tests: Vec<_> =
        text.lines().filter_map(|line| Some(line.strip_prefix("def ")?.split_once('(')?.0)).collect();
    tests.retain(|name| name.starts_with("test_"));
    if is_reversed {
        tests.reverse();
    }
    let pytest = Runtime::hip7()
        .command("python3")
        .args("-B -m pytest -p hipleak.pytest_plugin -p no:cacheprovider".split(' '));
    let pytest = pytest.args(tests.iter().map(|test| format!("{}::{test}", path.display())));
    let outcome =
        pytest.env("PYTHONPATH", repository().join("python")).env("HIPLEAK_OPTIONS", "quiet=1").preloaded();
    let failed =
        outcome.stdout.lines().filter(|line| line.starts_with("FAILED") || line.starts_with("ERROR"));
    let failed: Vec<_> = failed.filter_map(|line| line.split_once("::")?.1.split(' ').next()).collect();
    let checked = format!("{} checked, {} leaked\n", tests.len(), failed.len());
    tests.retain(|test| test.starts_with("test_leak"));
    assert_eq!(failed, tests, "{outcome}");
    outcome.assert_stdout_has(&checked);
    outcome
}

#[test]
fn healthy_cupy_passes_and_is_counted_as_cupy_counts() {
    let outcome = script("cupy_train.py", &["counted", "60"]).run();
    outcome.assert_code(0).assert_counted_alike(&["trained", "kept", "emptied"]);
    // Its own profiler still works.
    outcome.assert_stdout_has("count_in_every_way (5.00MB");
}

#[test]
fn a_small_array_that_cupy_keeps_at_each_step_is_found_at_its_line() {
    let outcome = script("cupy_train.py", &["small", "60"]).run();
    assert_grows(
        &outcome.assert_code(23).report().only_open(),
        "cupy",
        marked_line("cupy_train.py", "# kept: small"),
        KIB,
    );
    assert_eq!(outcome.report().only_open()["growth"]["limit_bytes"], 512 * MIB);
}

#[test]
fn a_pool_that_has_enough_bytes_in_small_pieces_is_fragmented() {
    let outcome = script("cupy_fragments.py", &[]).run();
    let report = outcome.assert_stderr_has("only fragmented").report();
    let failure = &report.process()["out_of_memory"][0];
    let figures =
        [&failure["requested_bytes"], &failure["pool"]["in_use_bytes"], &failure["pool"]["reserved_bytes"]];
    assert_eq!(figures, [8 * MIB, 32 * MIB, 64 * MIB]);
    let lines = ["# fails", "# holds"].map(|comment| marked_line("cupy_fragments.py", comment));
    assert_eq!([culprit_line(failure), culprit_line(&failure["holders"][0])], lines);
}

#[test]
fn of_cupys_tests_just_the_leaky_ones_fail() {
    assert_just_the_leaks_fail("test_cupy.py", false);
    let outcome = assert_just_the_leaks_fail("test_cupy.py", true);
    outcome.assert_stdout_has("Held by: trainer.history (a list of 1)");
}

/// With its pool on, and then off.
fn assert_an_unknown_build_is_judged_from_outside(framework: &str, switch: &str) {
    let run =
        |pool| script("unknown.py", &[framework, pool]).env("PYTHONPATH", repository().join("python")).run();
    let outcome = run("on");
    outcome.assert_code(0).assert_stdout_has("healthy INCOMPLETE").assert_stdout_has("leaky INCOMPLETE");
    outcome.assert_stderr_has("only the outside").assert_stderr_has(switch);
    run("off").assert_code(0).assert_stdout_has("healthy CLEAN").assert_stdout_has("leaky LEAKED");
}

#[test]
fn an_unknown_cupy_is_judged_from_outside() {
    assert_an_unknown_build_is_judged_from_outside("cupy", "set_allocator(None)");
}

#[test]
fn a_stripped_jax_is_judged_from_outside() {
    assert_an_unknown_build_is_judged_from_outside("jax", "XLA_PYTHON_CLIENT_ALLOCATOR=platform");
}

#[test]
fn healthy_jax_passes_and_is_counted_as_jax_counts() {
    script("jax_train.py", &["counted", "60"])
        .run()
        .assert_code(0)
        .assert_counted_alike(&["trained", "kept", "emptied"]);
}

#[test]
fn an_array_that_jax_keeps_until_it_runs_out_is_found_at_its_line() {
    // The first step then compiles, which takes far more calls than the rest of the loop.
    let program = script("jax_train.py", &["big", "1000"]).env("JAX_ENABLE_COMPILATION_CACHE", "false");
    let outcome = program.env("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.012").run();
    let (report, line) = (outcome.report(), marked_line("jax_train.py", "# kept: big"));
    // Buffers that are in flight may be climbing too when the memory runs out.
    let findings = report.findings();
    let kept = findings.iter().find(|finding| finding["kind"] == "block" && culprit_line(finding) == line);
    let kept = kept.expect("a finding at that line");
    assert_grows(kept, "xla", line, MIB);
    let failure = &report.process()["out_of_memory"][0];
    let [limit, reserved] = [&kept["growth"]["limit_bytes"], &failure["pool"]["reserved_bytes"]];
    assert!(limit.as_u64().unwrap().abs_diff(reserved.as_u64().unwrap()) <= 2 * MIB, "{limit} {reserved}");
    let holders = failure["holders"].as_array().unwrap();
    assert!(
        failure["fatal"] == true && holders.iter().take(2).any(|holder| culprit_line(holder) == line),
        "{outcome}"
    );
}

#[test]
fn of_jaxs_tests_just_the_leaky_ones_fail() {
    assert_just_the_leaks_fail("test_jax.py", false);
}
