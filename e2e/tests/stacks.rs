//! True names for frames, and ids that outlast a rebuild.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hipleak_e2e::{Folder, Program, Report, Runtime, leak};
use serde_json::Value;

const OPTIMISED: &str = "stacks/shapes-gcc-O2-g";

fn shapes(build: &str) -> Report {
    Runtime::any().app(&format!("stacks/shapes-{build}")).preloaded().report()
}

fn ids(report: &Report) -> BTreeMap<u64, String> {
    report.findings().iter().map(|finding| (finding.bytes(), finding["id"].to_string())).collect()
}

/// A folder that holds a copy of the optimised program, as `app`.
fn folder_with_app() -> Folder {
    let folder = Folder::default();
    // Not `fs::copy`: a child that another test forks meanwhile would keep the file open for writing.
    Program::new("cp")
        .arg(Runtime::any().build(OPTIMISED))
        .arg("app")
        .in_folder(&folder)
        .bare()
        .assert_code(0);
    folder
}

fn shell(folder: &Folder, script: &str) {
    Program::new("sh").args(["-ec", script]).in_folder(folder).bare().assert_code(0);
}

fn record(folder: &Folder) -> Report {
    Runtime::any().command(folder.join("app")).in_folder(folder).preloaded().report()
}

fn analyze(folder: &Folder, flags: &[&str]) -> Report {
    folder.hipleak(["report", "--format", "json", "."].iter().chain(flags)).assert_code(0).report()
}

fn first_frame(report: &Report) -> Value {
    report.find(&leak("device").bytes(2))["stack"][0].clone()
}

#[track_caller]
fn assert_named(report: &Report) {
    let frame = first_frame(report);
    assert_eq!(frame["function"], "store::Shelf::fill", "{frame}");
    assert!(frame["line"].is_u64(), "{frame}");
}

#[track_caller]
fn assert_unnamed(report: &Report) {
    let frame = first_frame(report);
    assert!(frame["function"].is_null() && frame["line"].is_null() && frame["offset"].is_u64(), "{frame}");
}

#[test]
fn a_site_runs_from_the_callers_line_to_main_or_the_threads_entry() {
    let source = include_str!("../../test-apps/stacks/shapes.cpp");
    let line = source.lines().position(|line| line.contains("LEAK(2)")).unwrap() + 1;
    for build in ["gcc-O0-g", "gcc-O2-g", "clang-O2-g"] {
        let report = shapes(build);
        let functions = |bytes| report.find(&leak("device").bytes(bytes)).functions();
        assert_eq!(functions(2), ["store::Shelf::fill", "main"], "{build}");
        assert_eq!(functions(5), ["store::with_constant", "main"], "{build}");
        assert_eq!(functions(10), ["worker"], "{build}");
        let frame = first_frame(&report);
        assert!(frame["file"].as_str().unwrap().ends_with("/test-apps/stacks/shapes.cpp"), "{frame}");
        assert_eq!(
            (&frame["line"], frame["inlined"] == true),
            (&line.into(), build.contains("O2")),
            "{build}"
        );
    }
}

#[test]
fn ids_are_the_same_for_every_compiler_and_optimisation_level() {
    let expected = ids(&shapes("gcc-O0-g"));
    assert_eq!(expected.values().collect::<BTreeSet<_>>().len(), 10, "{expected:?}");
    for build in ["gcc-O2-g", "gcc-O0-g0", "clang-O0-g", "clang-O2-g"] {
        assert_eq!(ids(&shapes(build)), expected, "{build}");
    }
    // Without debug data, only functions that were not inlined are there to be named.
    let symbols = Program::new("nm").arg(Runtime::any().build("stacks/shapes-gcc-O2-g0")).bare();
    symbols.assert_stdout_has(".constprop").assert_stdout_has("rarelyb.cold");
    let cloned = ids(&shapes("gcc-O2-g0"));
    for bytes in [5, 6, 7, 10] {
        assert_eq!(cloned[&bytes], expected[&bytes], "the block of {bytes} bytes");
    }
}

#[test]
fn a_function_that_ended_in_a_jump_keeps_its_frame() {
    let source = include_str!("../../test-apps/stacks/tails.cpp");
    let line = |mark: &str| source.lines().position(|line| line.ends_with(mark)).unwrap() + 1;
    let tails = |build| Runtime::any().app(&format!("stacks/tails-{build}")).preloaded().report();
    let expected = ids(&tails("gcc-O0-g"));
    for build in ["gcc-O2-g", "gcc-O2-noplt", "clang-Os-g"] {
        let report = tails(build);
        let block = |bytes| report.find(&leak("device").bytes(bytes));
        assert_eq!(block(1).functions(), ["allocate", "run", "main"], "{build}");
        assert_eq!(block(2).functions(), ["allocate", "padded", "reserve", "run", "main"], "{build}");
        assert_eq!(block(3).functions(), ["pinned_or_not", "run", "main"], "{build}");
        assert_eq!(block(4).functions(), ["checked", "dispatch", "run", "main"], "{build}");
        assert_eq!(block(5).functions(), ["inside_library", "from_library", "run", "main"], "{build}");
        assert_eq!(ids(&report), expected, "{build}");

        let frame = |bytes, depth: usize| block(bytes)["stack"][depth].clone();
        assert_eq!(frame(2, 0)["tail_call"], true, "{build}");
        for (depth, mark) in ["jump 1", "jump 2", "jump 3"].into_iter().enumerate() {
            assert_eq!(frame(2, depth)["line"], line(mark), "{build}");
        }
        assert!(frame(3, 0)["line"].is_null(), "{build}: either of two jumps may have been taken");
    }
}

#[test]
fn copies_in_two_folders_have_the_same_sites() {
    let (one, other) = (folder_with_app(), folder_with_app());
    assert_eq!(ids(&record(&one)), ids(&record(&other)));
    let merged = analyze(&one, &[other.to_str().unwrap()]);
    assert_eq!(merged.findings().iter().map(|finding| finding.count()).collect::<Vec<_>>(), [2; 10]);
}

#[test]
fn a_stripped_program_gives_module_and_offset() {
    let folder = folder_with_app();
    shell(&folder, "strip app");
    let report = record(&folder);
    assert_unnamed(&report);
    let stack = &report.find(&leak("device").bytes(2))["stack"];
    assert_eq!(stack.as_array().unwrap().len(), 1, "only main, into which it was inlined: {stack}");
    let offset = first_frame(&report)["offset"].as_u64().unwrap();
    let text = folder.hipleak(["report", "--all", "."]);
    text.assert_stdout_has(&format!("in app+{offset:#x}")).assert_stdout_has("with -g");
    let call = format!("{:#x}", offset - 1);
    let oracle =
        Program::new("addr2line").args(["-fiC", "-e"]).arg(Runtime::any().build(OPTIMISED)).arg(call);
    oracle.bare().assert_stdout_has("store::Shelf::fill");
}

#[test]
fn debug_files_are_found_by_build_id() {
    let folder = folder_with_app();
    shell(
        &folder,
        r#"id=$(readelf -n app | sed -n 's/.*Build ID: //p'); rest=${id#??}; place=debug/.build-id/${id%"$rest"}
           mkdir -p "$place"; objcopy --only-keep-debug --compress-debug-sections app "$place/$rest.debug"; strip app"#,
    );
    assert_unnamed(&record(&folder));
    assert_named(&analyze(&folder, &["--debug-dir", "debug"]));
    shell(&folder, "rm app; mkdir -p root/usr/lib; mv debug root/usr/lib");
    assert_named(&analyze(&folder, &["--sysroot", "root"]));
}

#[test]
fn debug_files_are_found_by_debug_link() {
    let folder = folder_with_app();
    shell(
        &folder,
        "objcopy --only-keep-debug app app.dbg; strip app; objcopy --add-gnu-debuglink=app.dbg app",
    );
    assert_named(&record(&folder));
    shell(&folder, "mkdir .debug; mv app.dbg .debug");
    assert_named(&analyze(&folder, &[]));
    shell(&folder, "mv .debug symbols");
    assert_unnamed(&analyze(&folder, &[]));
    assert_named(&analyze(&folder, &["--debug-dir", "symbols"]));
    fs::copy(Runtime::any().build("stacks/shapes-gcc-O0-g"), folder.join("app.dbg")).unwrap();
    assert_unnamed(&analyze(&folder, &[]));
}

#[test]
fn a_rebuilt_program_never_gives_wrong_names() {
    for prepare in ["true", "objcopy --remove-section .note.gnu.build-id app"] {
        let folder = folder_with_app();
        shell(&folder, prepare);
        assert_named(&record(&folder));
        shell(&folder, r#"mkdir -p "root$PWD"; cp -p app "root$PWD""#);
        fs::copy(Runtime::any().build("stacks/shapes-gcc-O0-g"), folder.join("app")).unwrap();
        let report = analyze(&folder, &[]);
        assert_unnamed(&report);
        assert!(report["remarks"].to_string().contains("app has changed since it was recorded"), "{report}");
        assert_named(&analyze(&folder, &["--sysroot", "root"]));
    }
}

#[test]
fn without_a_build_id_even_a_rebuild_of_the_same_size_and_second_is_noticed() {
    let folder = folder_with_app();
    shell(&folder, "objcopy --remove-section .note.gnu.build-id app; touch -d @1700000000.25 app");
    assert_named(&record(&folder));
    shell(&folder, "touch -d @1700000000.75 app");
    assert_unnamed(&analyze(&folder, &[]));
    // As tar would unpack it.
    shell(&folder, "touch -d @1700000000 app");
    assert_named(&analyze(&folder, &[]));
}

#[test]
fn generated_code_is_named_by_its_perf_map() {
    let outcome = Runtime::any().app("stacks/jit").arg("map").preloaded();
    let report = outcome.report();
    let map = format!("/tmp/perf-{}.map", report["processes"][0]["pid"]);
    let first = |report: &Report| report.find(&leak("device"))["stack"][0]["function"].clone();
    // As if an earlier process with the same pid had left it.
    fs::File::open(&map).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let stale = outcome.report();
    fs::remove_file(&map).unwrap();
    assert_eq!((first(&report), first(&stale)), ("compiled kernel".into(), Value::Null));
}

#[test]
fn installed_code_can_be_declared_ones_own() {
    let folder = folder_with_app();
    let expected = ids(&record(&folder));
    shell(&folder, "rm *.rec; mkdir -p site-packages/mine; mv app site-packages/mine");
    let installed = Runtime::any().command("site-packages/mine/app").in_folder(&folder);
    let is_library = |report: &Report| report.findings()[0]["stack"][0]["library"] == true;
    assert!(is_library(&installed.run().report()));
    let own = installed.flags(["--own-code", "/mine/"]).run().report();
    assert_eq!((is_library(&own), ids(&own)), (false, expected));
}

#[test]
fn a_library_that_went_through_patchelf_keeps_its_names() {
    let (hip, folder) = (Runtime::any(), Folder::default());
    let Some(patchelf) = hipleak_e2e::tool("patchelf") else { return };
    let (built, copy) = (hip.build("stacks/wheel_library.so"), folder.join("libwheel.so"));
    let run_path = format!("{}:/{}", hip.library().parent().unwrap().display(), "long/".repeat(200));
    let patch = Program::new(patchelf).args(["--set-rpath", &run_path, "--output"]).args([&copy, &built]);
    patch.bare().assert_code(0);
    let notes = Program::new("readelf").arg("--notes").arg(&copy).bare().stdout;
    assert!(notes.find("stapsdt") < notes.find("Build ID"), "the build id has not moved: {notes}");
    let report = hip.app("stacks/wheel").arg(copy).run().report();
    report.assert_findings(&[leak("device").site("make_cache")]);
    assert_eq!(report["remarks"], serde_json::json!([]));
}

#[test]
fn compressed_debug_data_is_read() {
    for method in ["zlib", "zstd"] {
        let folder = folder_with_app();
        shell(&folder, &format!("objcopy --compress-debug-sections={method} app"));
        shell(&folder, &format!("readelf --section-details app | grep -qi {method}"));
        assert_named(&record(&folder));
    }
}
