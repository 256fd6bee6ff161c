//! Python frames in the report, against the interpreter's own view of each stack.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hipleak_e2e::{Finding, MIB, Program, Runtime, build, leak, python, repository, tool};
use serde_json::{Value, json};

const DEFAULT_DEPTH: usize = 128;
const VERSIONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];

fn interpreter(version: &str) -> Option<PathBuf> {
    tool(&format!("python{version}/bin/python"))
}

/// conda-forge's builds, and the distribution's.
fn interpreters() -> impl Iterator<Item = PathBuf> {
    VERSIONS.into_iter().filter_map(interpreter).chain(python())
}

fn script(runtime: Runtime, python: &Path, name: &str) -> Program {
    runtime.command(python).arg(repository().join("test-apps/unwind").join(name))
}

fn frames_script(python: &Path) -> Program {
    let hip = Runtime::Mock;
    script(hip, python, "frames.py").args([hip.library(), hip.build("unwind/plugin_small.so")])
}

/// As `frames.py` prints them.
fn frames(finding: Finding) -> Vec<Value> {
    let describe = |frame: &Value| match frame["interpreted"].as_bool() {
        Some(true) => json!([frame["function"], frame["file"], frame["line"]]),
        _ => json!([frame["function"]]),
    };
    finding["stack"].as_array().unwrap().iter().map(describe).collect()
}

fn python_lines(finding: Finding) -> Vec<(String, u64)> {
    let line = |frame: &Value| Some((frame[0].as_str()?.to_owned(), frame[2].as_u64()?));
    frames(finding).iter().filter_map(line).collect()
}

fn lines(expected: &[(&str, u64)]) -> Vec<(String, u64)> {
    expected.iter().map(|&(function, line)| (function.to_owned(), line)).collect()
}

#[test]
fn every_version_shows_pythons_own_stack_with_native_frames_in_place() {
    for python in interpreters() {
        let outcome = frames_script(&python).run();
        outcome.assert_code(23);
        let mut expected = BTreeMap::<u64, (u64, Vec<Value>)>::new();
        for line in outcome.stdout.lines() {
            let (size, stack) = serde_json::from_str(line).unwrap();
            expected.entry(size).or_insert((0, stack)).0 += 1;
        }
        let report = outcome.report();
        for (size, (count, stack)) in &expected {
            let mut found = frames(report.find(&leak("device").count(*count).bytes(count * size)));
            // ctypes' own frames count against the depth, though they are folded away.
            if stack.len() > DEFAULT_DEPTH {
                assert!((DEFAULT_DEPTH - 10..=DEFAULT_DEPTH).contains(&found.len()));
                found.extend_from_slice(&stack[found.len()..]);
            }
            assert_eq!(&found, stack, "{}, size {size}", python.display());
        }
        assert_eq!((report.findings().len(), expected.len()), (21, 21));
    }
}

#[test]
fn a_free_threaded_interpreter_gives_native_frames_only() {
    let Some(python) = interpreter("3.14t") else { return };
    let outcome = frames_script(&python).run();
    let report = outcome.assert_code(23).report();
    assert_eq!(report["incomplete"], json!([]));
    assert_eq!(
        report.findings().iter().map(|finding| finding.count()).sum::<u64>(),
        outcome.stdout.lines().count() as u64
    );
    for finding in report.findings() {
        assert!(python_lines(finding).is_empty() && finding.functions().contains(&"ffi_call"), "{report}");
    }
}

#[test]
fn shutdown_with_daemon_threads_is_safe_and_names_late_finalisers() {
    for python in interpreters() {
        let outcome = script(Runtime::Mock, &python, "shutdown.py").arg(Runtime::Mock.library()).run();
        let report = outcome.assert_code(23).report();
        let late = python_lines(report.find(&leak("device").bytes(77)));
        assert!(matches!(&late[..], [(function, 29)] if function.ends_with("__del__")), "{late:?}");
    }
}

#[test]
fn two_lines_through_amds_binding_are_two_sites() {
    let Some(python) = python() else { return };
    let hip = Runtime::any();
    let library = hip.library();
    let prefix = library.ancestors().nth(2).unwrap();
    let report = script(hip, &python, "binding.py").env("ROCM_PATH", prefix).run().report();
    report.assert_findings(&[leak("device").bytes(1000), leak("device").bytes(2000)]);
    for (bytes, line) in [(1000, 13), (2000, 14)] {
        let finding = report.find(&leak("device").bytes(bytes));
        assert_eq!(python_lines(finding), lines(&[("allocate", 7), ("load_model", line), ("<module>", 18)]));
        assert!(finding["stack"][0]["module"].as_str().unwrap().contains("/rocm/bindings/"), "{report}");
    }
}

#[test]
fn an_older_cupys_pool_is_seen_from_inside_and_without_it_an_array_is_a_handle() {
    let (Some(python), Some(hip)) = (python(), Runtime::hip5()) else { return };
    let program = script(hip, &python, "cupy_pool.py")
        .env("HSA_OVERRIDE_GFX_VERSION", "9.0.8")
        .env("LD_LIBRARY_PATH", build("cupy-stubs"));

    let outcome = program.clone().arg("pooled").flags(["--no-default-suppressions", "--all"]).run();
    outcome.report().assert_clean();
    outcome.assert_stderr_has("8 MiB  1 array from warm_up at cupy_pool.py:");
    outcome.assert_stderr_has("7 MiB  CuPy's memory pool, cached");

    let report = program.arg("direct").run().report();
    report.assert_findings(&[leak("device").bytes(MIB).field("fails", true)]);
    let direct = report.findings()[0];
    assert!(direct.functions().contains(&"lose_array"), "{report}");
    assert!(direct["advice"].as_str().unwrap().starts_with("Something keeps each array"), "{report}");
}
