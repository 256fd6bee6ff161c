//! The frame that heads a site: past wrappers, and outside libraries.

use hipleak_e2e::{Folder, Report, Runtime, leak, python};
use serde_json::Value;

fn culprit(site: &Value) -> &str {
    let frame = &site["stack"][site["culprit"].as_u64().expect("a culprit") as usize];
    frame["function"].as_str().expect("a name")
}

fn culprits(sites: &Value) -> Vec<&str> {
    sites.as_array().expect("sites").iter().map(culprit).collect()
}

#[test]
fn every_format_is_headed_by_the_callers_of_the_wrappers() {
    let outcome = Runtime::any().app("stacks/wrapped").run();
    let report = outcome.assert_code(23).report();
    assert_eq!(culprits(&report["findings"]), ["plot", "solve", "load_mesh"]);
    let holders = &report.process()["devices"][0]["peak_holders"];
    assert_eq!(culprits(holders), ["sample", "plot", "solve", "load_mesh"]);

    let format = |name| outcome.folder.hipleak(["report", "report.json", "--format", name]).stdout;
    for site in ["plot at wrapped.cpp:32", "solve at wrapped.cpp:30", "load_mesh at wrapped.cpp:29"] {
        outcome.assert_stderr_has(&format!("leak in {site}"));
        assert!(format("junit").contains(site), "{site}");
    }
    let sarif: Value = serde_json::from_str(&format("sarif")).unwrap();
    let results = sarif["runs"][0]["results"].as_array().unwrap().iter();
    let lines = results.map(|result| &result["locations"][0]["physicalLocation"]["region"]["startLine"]);
    assert_eq!(Vec::from_iter(lines), [32, 30, 29]);
}

#[test]
fn two_failures_through_one_wrapper_are_two_and_the_last_is_fatal() {
    let outcome = Runtime::any().app("stacks/wrapped").arg("full").run();
    let report = outcome.report();
    let failures = report.process()["out_of_memory"].as_array().unwrap();
    let fates = failures.iter().map(|failure| (culprit(failure), failure["fatal"] == true));
    assert_eq!(Vec::from_iter(fates), [("in_slices", true), ("at_once", false)]);
    assert_eq!(culprits(&failures[0]["holders"]), ["plot", "solve", "load_mesh"]);
    outcome.assert_stderr_has("Out of memory in in_slices at wrapped.cpp:35 (fatal)");
}

#[test]
fn a_librarys_parts_are_one_finding_whichever_thread_made_them() {
    // The first thread may start before any HIP call, or after.
    for start in ["early", "late"] {
        let app = Runtime::any().app("libraries/codec").arg(start);
        app.clone().arg("fixed").run().report().assert_clean();
        let report = app.run().assert_code(23).report();
        let (object, lone) = (leak("device").call("codec_open").bytes(27 << 20), leak("device").bytes(4096));
        report.assert_findings(&[object.clone(), lone.clone()]);
        let (object, lone) = (report.find(&object), report.find(&lone));
        assert_eq!(object.functions(), ["codec_open", "encode", "main"]);
        let parts = object["parts"].as_array().unwrap().iter();
        let parts = parts.map(|part| format!("{} {}", part["count"], part["call"]));
        assert_eq!(Vec::from_iter(parts), ["3 \"hipMalloc\"", "3 \"hipMalloc\"", "3 \"hipStreamCreate\""]);
        assert_eq!(lone.culprit(), "look_up");
        assert!(lone["advice"].as_str().unwrap().starts_with("codec_table made this"), "{report}");
    }
}

#[test]
fn a_package_of_pip_target_is_a_library_unless_the_settings_claim_it() {
    let Some(python) = python() else { return };
    let (folder, runtime) = (Folder::default(), Runtime::any());
    std::fs::create_dir_all(folder.join("deps/solver-1.0.dist-info")).unwrap();
    folder.write("deps/solver-1.0.dist-info/RECORD", "solver.py,,\n");
    let solver = "import ctypes, sys\ndef prepare():\n    \
        ctypes.CDLL(sys.argv[1]).hipMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(64))\n";
    folder.write("deps/solver.py", solver);
    folder.write("job.py", "import solver\ndef fit():\n    solver.prepare()\nfit()\n");
    let job = runtime.command(python).arg("job.py").arg(runtime.library());
    let job = job.env("PYTHONPATH", folder.join("deps")).in_folder(&folder);
    let heads = |report: Report| culprits(&report["findings"]).join(" ");
    assert_eq!(heads(job.run().report()), "fit");
    folder.write("hipleak.toml", "own-code = [\"/deps/solver\"]\n");
    assert_eq!(heads(job.run().report()), "prepare");
}
