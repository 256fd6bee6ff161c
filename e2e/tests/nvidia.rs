//! Programs for NVIDIA, on the mock driver. `scripts/test-gpu` holds the real one to the same table.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hipleak_e2e::{MIB, Program, Row, Runtime, build, hipleak_path, leak, repository, table, tools_dir};
use serde_json::json;

fn app(name: &str) -> Program {
    Program::new(build(&format!("nvidia/mock/{name}")))
}

/// `prefix` is what the app's calls have in place of a `*`.
fn check_table(api: &str, name: &str, prefix: &str) {
    let mut scenarios = BTreeMap::<String, Vec<Row>>::new();
    for row in table("nvidia").into_iter().filter(|row| row["api"] == api) {
        scenarios.entry(row["scenario"].clone()).or_default().push(row);
    }
    let app = app(name);
    for (scenario, rows) in scenarios {
        let program = app.clone().arg(&scenario);
        program.clone().arg("fixed").run().assert_code(0).report().assert_clean();
        let outcome = program.run();
        if let Ok(mib) = rows[0]["lost_mib"].parse::<u64>() {
            assert_eq!(outcome.figure("lost"), (mib * MIB).cast_signed(), "{outcome}");
        }
        let report = outcome.report();
        let rows: Vec<_> = rows.iter().filter(|row| row["type"] != "-").collect();
        for row in &rows {
            let is_it = |finding: &hipleak_e2e::Finding| {
                let text =
                    |field: &str| finding[field].as_str().map_or(finding[field].to_string(), str::to_owned);
                ["type", "kind", "count", "bytes"].iter().all(|&field| text(field) == row[field])
                    && ["-", &text("call")].contains(&&*row["call"].replace('*', prefix))
                    && text("advice").contains(&row["advice"].replace('*', prefix))
            };
            assert!(report.findings().iter().any(is_it), "no {row:?} in {outcome}");
        }
        assert_eq!(report.findings().len(), rows.len(), "{outcome}");
    }
}

#[test]
fn the_drivers_rules() {
    check_table("driver", "driver", "");
}

#[test]
fn the_drivers_rules_in_per_thread_forms() {
    check_table("driver", "per_thread", "");
}

#[test]
fn a_finding_speaks_the_programs_language() {
    for (name, prefix) in [("cuda_shared", "cuda"), ("cuda_static", "cuda"), ("hip", "hip")] {
        check_table("runtime", name, prefix);
        let report = app(name).arg("leaks").run().report();
        assert_eq!(report.find(&leak("device").bytes(64 * MIB)).functions()[..2], ["make_block", "leaks"]);
    }
}

#[test]
fn a_free_after_the_runtimes_end_is_shown() {
    let outcome = app("cuda_shared").arg("late_free").run();
    assert_eq!(outcome.assert_stderr_has("released too late").figure("status"), 4);
    let report = outcome.report();
    assert_eq!(report.find(&leak("device"))["related"][0]["call"], "cudaFree");
}

#[test]
fn the_api_and_the_live_view_see_a_block() {
    let look = format!("'{}' watch $PPID --count 1", hipleak_path().display());
    let outcome = app("hip").arg("looked_at").env("LOOK", look).run();
    outcome.assert_code(0).assert_stdout_has("device hipMalloc in").assert_stderr_has("Call hipFree");
    assert_eq!(outcome.figure("check"), 1);
}

/// So that one baseline serves both.
#[test]
fn a_leak_has_one_id_on_both_vendors() {
    let id = |program: Program| program.arg("leaks").run().report().find(&leak("event"))["id"].clone();
    assert_eq!(id(app("hip")), id(Runtime::any().app("nvidia/on_amd")));
}

#[test]
fn a_function_that_is_no_export_is_a_gap() {
    let outcome = app("cuda_static").args(["leaks", "fixed"]).env("MOCK_PRIVATE_CALL", "1").run();
    outcome.assert_code(24).assert_stderr_has("handed out a cuEventCreate");
}

#[test]
fn the_report_has_the_driver_its_peak_and_a_failed_allocation_but_no_ledger() {
    let outcome = app("driver").arg("out_of_memory").run();
    let report = outcome.report();
    let (runtime, device) = (&report.process()["runtimes"][0], &report.process()["devices"][0]);
    assert_eq!([&runtime["name"], &runtime["version"]], ["CUDA", "13.0.0"]);
    assert_eq!([&device["total_bytes"], &device["peak_bytes"]], [16 << 30, 64 * MIB]);
    assert_eq!(report.process()["out_of_memory"][0]["call"], "cuMemAlloc");
    assert_eq!(runtime["unknown_calls"], json!([]));
    assert_eq!([outcome.stderr.matches("no ledger").count(), outcome.stderr.matches("WSL").count()], [1, 0]);
}

#[test]
fn a_block_is_on_its_streams_or_contexts_gpu_and_a_reset_ends_only_that() {
    app("driver").arg("two_gpus").env("MOCK_TWO_GPUS", "1").run().report().assert_findings(&[
        leak("device").call("cuMemAlloc").field("devices", [1]).related("reset", "two_gpus"),
        leak("device").call("cuMemAllocAsync").field("devices", [0]),
    ]);
}

#[test]
fn devices_of_two_vendors_stay_apart() {
    let hip = Runtime::any();
    let outcome = hip.app("nvidia/two_vendors").arg(build("nvidia/mock/libcuda.so.1")).run();
    let report = outcome.report();
    report.assert_findings(&[
        leak("device").call("hipMalloc").bytes(MIB),
        leak("device").call("cuMemAlloc").bytes(2 * MIB).field("devices", [100]),
    ]);
    let devices = report.process()["devices"].as_array().expect("devices");
    let used = devices.iter().filter(|device| device["peak_bytes"] != 0);
    let peaks: Vec<_> = used.map(|device| json!([device["device"], device["peak_bytes"]])).collect();
    assert_eq!(peaks, [json!([0, MIB]), json!([100, 2 * MIB])], "{outcome}");
    outcome.assert_stderr_has("NVIDIA's are numbered from 100");
}

/// The text of each row of the table before its `=>`, as its names and its number of arguments.
fn rows() -> BTreeMap<String, usize> {
    let source =
        fs::read_to_string(repository().join("interposer/src/runtimes/cuda/table.rs")).expect("the table");
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join(" ");
    let rows =
        code.split_once("|cuda|").expect("the macro").1.split(';').filter_map(|row| row.split_once("=>"));
    let mut all = BTreeMap::new();
    for (names, arguments) in rows.filter_map(|(head, _)| head.split_once('(')) {
        all.extend(names.split('|').map(|name| (name.trim().to_owned(), count(arguments))));
    }
    all
}

fn count(arguments: &str) -> usize {
    let list = arguments.split(')').next().unwrap_or_default().trim();
    if ["", "void"].contains(&list) { 0 } else { list.split(',').count() }
}

#[test]
fn each_form_of_a_creating_or_releasing_export_has_a_row() {
    /// They are looser than the library's own.
    const VERBS: &str = "Alloc Attach Bind Clone Close Create Destroy Detach EndCapture Free GetLevel Import \
        Instantiate Load Map Open Register Release Reserve Reset Retain Unbind Unload Unmap Unregister";
    /// Parts of names that only read or set, or concern what ends with its owner.
    const EXCUSED: &str = "Callback AsyncNotification ReleaseFrame cuFunc MapFlags ConditionalHandle DestroyNode \
        GetParams FindInClone Multicast TensorMap GetMapped GetAllocation LoadingMode PersistingL2 cudbg \
        MapArray AttachMem";
    let has = |name: &str, parts: &str| parts.split_whitespace().any(|part| name.contains(part));
    let exports = fs::read_to_string(repository().join("test-apps/nvidia/exports.txt")).expect("the exports");
    let (exports, rows) = (BTreeSet::from_iter(exports.lines()), rows());
    let is_missed = |name: &&&str| has(name, VERBS) && !has(name, EXCUSED) && !rows.contains_key(**name);
    assert_eq!(Vec::from_iter(exports.iter().filter(is_missed)), [] as [&&str; 0]);
    assert_eq!(
        Vec::from_iter(rows.keys().filter(|name| !exports.contains(name.as_str()))),
        [] as [&String; 0]
    );
}

#[test]
fn each_row_has_the_arguments_of_cuda_h() {
    let libraries = fs::read_dir(tools_dir().join("venv/lib")).expect("scripts/setup has run").flatten();
    let include = libraries
        .map(|python| python.path().join("site-packages/nvidia/cu13/include"))
        .next()
        .expect("a Python");
    let rows = rows();
    let mut compared = BTreeSet::new();
    // The first has every older version under its own name, and the others the newest.
    for define in ["-D__CUDA_API_VERSION_INTERNAL", "-DNEWEST", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        let header = Program::new("cc").args(["-E", "-P", define]).arg(include.join("cuda.h")).bare();
        for (head, arguments) in
            header.assert_code(0).stdout.split(';').filter_map(|text| text.rsplit_once('('))
        {
            let name = head.split_whitespace().last().unwrap_or_default();
            if let Some((name, &expected)) = rows.get_key_value(name) {
                assert_eq!(expected, count(arguments), "{name}");
                compared.insert(name);
            }
        }
    }
    let is_in_another_header = |name: &str| ["GL", "VDPAU"].iter().any(|api| name.contains(api));
    let unchecked = rows.keys().filter(|name| !compared.contains(name) && !is_in_another_header(name));
    assert_eq!(Vec::from_iter(unchecked), [] as [&String; 0]);
}
