//! Ways to load HIP beyond those of `test-apps/hostile`.

use std::fs;
use std::path::PathBuf;

use hipleak_e2e::{Expected, Folder, Outcome, Runtime, leak, python, repository};

fn copies_of(hip: Runtime, count: usize, folder: &Folder) -> Vec<PathBuf> {
    let library = fs::read(hip.library()).unwrap();
    (0..count).map(|copy| folder.write(&format!("libbundled-{copy}f3a9c.so"), &library)).collect()
}

/// What `survival/copies` leaks, all at one site.
fn leaks_of(copies: u64) -> Expected {
    leak("device").count(copies).bytes((1001..1001 + copies).sum())
}

#[track_caller]
fn assert_gap(outcome: &Outcome, text: &str) {
    let report = outcome.report();
    assert_ne!(report["verdict"], "clean", "{report}");
    assert!(report["incomplete"].to_string().contains(text), "no {text:?} among the gaps: {report}");
}

#[test]
fn a_runtime_bundled_under_another_name() {
    for hip in Runtime::all() {
        let folder = Folder::default();
        let app = hip.app("survival/copies").arg("dlopen").args(copies_of(hip, 1, &folder));
        let outcome = app.env("LD_LIBRARY_PATH", hip.library().parent().unwrap()).preloaded();
        let report = outcome.assert_code(0).report();
        report.assert_findings(&[leaks_of(1)]);
        assert!(report.process()["runtimes"][0]["path"].as_str().unwrap().contains("libbundled"));
    }
}

#[test]
fn two_copies_of_the_real_runtime() {
    let (hip, folder) = (Runtime::any(), Folder::default());
    let app = hip.app("survival/copies").arg("dlopen").arg(hip.library()).args(copies_of(hip, 1, &folder));
    let report =
        app.env("LD_LIBRARY_PATH", hip.library().parent().unwrap()).preloaded().assert_code(0).report();
    report.assert_findings(&[leaks_of(2)]);
    assert_eq!(report.process()["runtimes"].as_array().unwrap().len(), 2);
}

#[test]
fn four_copies_are_tracked_and_a_fifth_is_a_gap() {
    let folder = Folder::default();
    let copies = copies_of(Runtime::Mock, 5, &folder);
    let app = Runtime::Mock.app("survival/copies").arg("dlopen");
    app.clone().args(&copies[..4]).preloaded().report().assert_findings(&[leaks_of(4)]);
    let five = app.args(&copies).preloaded();
    five.assert_code(0).report().assert_only(&[leaks_of(4)]);
    assert_gap(&five, "libbundled-4f3a9c.so");
}

#[test]
fn a_runtime_that_is_really_unloaded_and_opened_again() {
    let outcome = Runtime::Mock.app("hostile/reopen").preloaded();
    let report = outcome.assert_stdout_has("HIP was unloaded").assert_code(0).report();
    report.assert_findings(&[leak("device").bytes(1121), leak("device").bytes(1122)]);
}

#[test]
fn a_runtime_that_cannot_be_hooked_makes_the_run_incomplete() {
    let hip = Runtime::Mock;
    for (app, how) in [("survival/copies", "dlmopen"), ("survival/copies_profiled", "dlopen")] {
        let app = hip.app(app).arg(how).arg(hip.library());
        assert_gap(app.clone().flags(["--allow-no-hip"]).run().assert_code(24), "libamdhip64");
        assert_gap(app.preloaded().assert_code(0).assert_stderr_has("libamdhip64"), "libamdhip64");
    }
}

#[test]
fn a_runtime_under_dlmopen_is_a_gap_though_it_is_closed_before_the_exit() {
    let app = Runtime::Mock.app("survival/copies").arg("dlmopen").arg(Runtime::Mock.library());
    assert_gap(app.env("CLOSE", "1").flags(["--allow-no-hip"]).run().assert_code(24), "dlmopen");
}

#[test]
fn amds_python_bindings() {
    let Some(python) = python() else { return };
    for hip in Runtime::all() {
        // The bindings look in ROCM_PATH/lib.
        let rocm = Folder::default();
        fs::create_dir(rocm.join("lib")).unwrap();
        std::os::unix::fs::symlink(hip.library(), rocm.join("lib/libamdhip64.so")).unwrap();
        let client = hip.command(&python).arg(repository().join("test-apps/survival/hip_python.py"));
        let client = client.env("ROCM_PATH", &*rocm).env("LD_LIBRARY_PATH", hip.library().parent().unwrap());
        let report = client.preloaded().assert_code(0).assert_stdout_has("copied back: True").report();
        report.assert_findings(&[leak("device").count(1).bytes(1 << 20), leak("event").count(1)]);
        assert_eq!((report.created("device"), report.created("stream")), (2, 1));
    }
}
