//! Baselines, and the changes to a project that they must survive.

use hipleak_e2e::{Folder, Program, Runtime, repository};

use crate::{app, check, hipleak, marked, record, record_into, report, suite};

/// Builds `library.cpp` in a fresh folder, and records a process for each test.
fn build_and_test(optimisation: &str, edit: impl Fn(String) -> String, tests: &[&str]) -> Folder {
    let (hip, folder) = (Runtime::any(), Folder::default());
    let source = std::fs::read_to_string(repository().join("test-apps/gate/library.cpp")).unwrap();
    let library = hip.library();
    Program::new("g++")
        .args([
            optimisation,
            "-g",
            "-D__HIP_PLATFORM_AMD__",
            "-isystem",
            "/opt/rocm/include",
            "-o",
            "library",
        ])
        .args([&folder.write("library.cpp", edit(source)), &library])
        .arg(format!("-Wl,--allow-shlib-undefined,-rpath,{}", library.parent().unwrap().display()))
        .in_folder(&folder)
        .bare()
        .assert_code(0);
    for test in tests {
        record_into(&folder, "recordings", hip.command(folder.join("library")).arg(test));
    }
    folder
}

#[test]
fn a_baseline_survives_rebuilds_new_tests_and_shards() {
    let tests = ["factorize", "stage"];
    let first = build_and_test("-O0", |source| source, &tests);
    check(&first, "--write-baseline known").assert_code(23);
    let known = first.read("known");
    assert_eq!(known.lines().count(), 4, "{known}");

    let move_lines = |source: String| source.replace("{\n", "{\n\n\n");
    let rebuilds = [
        build_and_test("-O0", move_lines, &tests),
        build_and_test("-O2", |source| source, &["factorize", "stage", "new_caller"]),
    ];
    for folder in rebuilds.iter().chain([&first]) {
        folder.write("known", &known);
        check(folder, "--baseline known --write-baseline again").assert_code(0).assert_stdout_has("2 known");
        assert_eq!(folder.read("again"), known);
    }

    let optimised = &rebuilds[1];
    let test = |name| Runtime::any().command(optimised.join("library")).arg(name);
    record_into(optimised, "shard", test("stage"));
    let outcome = hipleak(optimised, "check shard --baseline known");
    outcome
        .assert_code(0)
        .assert_stdout_has("1 fixed or not reached")
        .assert_stdout_has("solver::Plan::prepare");
    record_into(optimised, "shard", test("new_leak"));
    hipleak(optimised, "check shard --baseline known").assert_code(23).assert_stdout_has("test_new_leak");
}

#[test]
fn only_a_new_finding_or_a_larger_count_in_one_process_fails() {
    let folder = record(&["bias bias stream", "bias"]);
    check(&folder, "--write-baseline known");
    record_into(&folder, "recordings", app("bias bias"));
    check(&folder, "--baseline known").assert_code(0);

    record_into(&folder, "recordings", app("bias bias bias weights"));
    assert_eq!(marked(&report(&folder, "--baseline known"), "fails"), ["leak_bias", "leak_weights"]);
    check(&folder, "--baseline known").assert_code(23).assert_stdout_has("from 2 to 3");
}

#[test]
fn what_is_held_or_suppressed_is_never_written() {
    let folder = record(&["bias _exit", "weights stream"]);
    folder.write("a.supp", "stream:*");
    check(&folder, "--suppressions a.supp --write-baseline known");
    let known = folder.read("known");
    assert!(known.lines().count() == 3 && known.contains("leak_weights"), "{known}");
}

#[test]
fn a_run_that_saw_nothing_leaves_the_baseline_alone() {
    let folder = Folder::default();
    folder.write("known", "earlier");
    hipleak(&folder, "check . --write-baseline known").assert_code(24).assert_stderr_has("not written");
    assert_eq!(folder.read("known"), "earlier");
}

#[test]
fn each_version_stays_readable_and_its_ids_stay_valid() {
    let folder = record(&["weights bias bias stream twice"]);
    let sized = Runtime::any().app("gate/sized").arg("16");
    let (first, second) = (include_str!("baseline-1.txt"), include_str!("baseline-2.txt"));
    for sample in [first, second] {
        let typed =
            format!("\u{feff}{}", sample.to_uppercase().replace('\n', " \r\n\r\n  ").replace(' ', "\t "));
        let shards = format!("{sample}{}", sample.replace(" 2 ", " 1 "));
        for text in [sample, &typed, &shards] {
            folder.write("known", text);
            let outcome = check(&folder, "--baseline known");
            outcome.assert_code(0).assert_stdout_has("4 known");
            assert_eq!(outcome.stdout.contains("anew"), sample == first, "{outcome}");
        }
    }
    record_into(&folder, "recordings", sized);
    record_into(&folder, "recordings", suite("Workspace.Small*"));
    check(&folder, "--write-baseline written");
    assert_eq!(folder.read("written"), second);
}

#[test]
fn an_incomplete_run_keeps_what_version_1_accepted() {
    let folder = record(&["bias", "peak _exit", "stream _exit"]);
    folder.write("known", include_str!("baseline-1.txt"));
    check(&folder, "--write-baseline known").assert_stderr_has("earlier entries stay");
    record_into(&folder, "later", app("weights bias bias stream twice"));
    hipleak(&folder, "check later --baseline known").assert_code(0).assert_stdout_has("anew");
}

/// The status of each of the `later` programs, against the baseline of the `accepted` one.
fn statuses<const N: usize>(accepted: Program, later: [Program; N]) -> [i32; N] {
    let folder = accepted.flags(["--write-baseline", "known"]).run().assert_code(23).folder.clone();
    later
        .map(|program| program.in_folder(&folder).flags(["--baseline", "known"]).run().status.code().unwrap())
}

#[test]
fn a_new_leak_through_the_same_wrappers_fails_whatever_its_size() {
    let later = ["Table.*", "Table.IsUsed", "Workspace.Small", "Workspace.Large"].map(suite);
    assert_eq!(statuses(suite("Table.IsMade"), later), [0, 0, 23, 23]);
}

#[test]
fn a_new_leak_through_wrappers_that_only_the_run_shows_fails() {
    let later = ["Unnamed.Loads", "Unnamed.Loads:Unnamed.SortsAndLeaks", "Unnamed.SortsAndLeaks"].map(suite);
    assert_eq!(statuses(suite("Unnamed.Loads:Unnamed.Sorts"), later), [0, 23, 23]);
}

#[test]
fn a_new_test_may_itself_call_the_function_that_leaks() {
    assert_eq!(statuses(suite("Plan.IsMade"), ["Plan.*", "Plan.IsMadeAgain"].map(suite)), [0, 0]);
}

#[test]
fn a_new_test_may_reach_a_known_leak_but_not_enlarge_it() {
    let later = ["Workspace.Small*", "Workspace.SmallAgain", "Workspace.Twice", "Workspace.Large"].map(suite);
    assert_eq!(statuses(suite("Workspace.Small"), later), [0, 0, 23, 23]);
    let spread = ["All/Sizes.Fit/4500", "All/Sizes.Fit/450?:All/Sizes.Fit/4600"].map(suite);
    assert_eq!(statuses(suite("All/Sizes.Fit/4500"), spread), [0, 23]);
    // What several tests left between them, one of another shard may leave alone.
    assert_eq!(statuses(suite("Workspace.Small*"), [suite("Workspace.Twice")]), [0]);
}

#[test]
fn a_known_leak_may_not_grow_in_size_or_move_to_another_program() {
    let hip = Runtime::any();
    let sized = |bytes: u64| hip.app("gate/sized").arg(bytes.to_string());
    let folder = Folder::default();
    let renamed = folder.join("renamed");
    std::os::unix::fs::symlink(hip.build("gate/sized"), &renamed).unwrap();
    let other = hip.app("gate/endings").arg("leak");
    let later = [sized(16), sized(64), hip.command(renamed).arg("16"), sized(1 << 16), sized(8 << 30), other];
    assert_eq!(statuses(sized(16), later), [0, 0, 0, 23, 23, 23]);
}

#[test]
fn a_librarys_object_and_a_leak_beside_it_are_apart() {
    let hip = Runtime::any();
    let user = |how: &str| hip.app("gate/blas_user").arg(hip.build("gate/librocblas.so")).arg(how);
    assert_eq!(statuses(user("handle"), [user("handle"), user("own")]), [0, 23]);
    assert_eq!(statuses(user("own"), [user("own"), user("handle")]), [0, 23]);
    for (accepted, other) in [("handle", "own"), ("own", "handle")] {
        let folder = user(accepted).flags(["--report", "a.supp"]).run().folder.clone();
        let suppressed = |how| user(how).in_folder(&folder).flags(["--suppressions", "a.supp"]).run();
        suppressed(accepted).assert_code(0);
        suppressed(other).assert_code(23);
    }
}

#[test]
fn a_programs_own_check_honours_the_baseline() {
    let folder = Folder::default();
    let checking = Runtime::any().app("gate/endings").arg("check").in_folder(&folder);
    checking.clone().flags(["--write-baseline", "known"]).run().assert_code(1);
    // Its block is freed after the check, so only the check can have had it accepted.
    checking.clone().flags(["--baseline", "known"]).run().assert_code(0).assert_stderr_has(" 0 fixed");
    checking.clone().env("HIPLEAK_OPTIONS", "baseline=known:exitcode=9").preloaded().assert_code(0);
    folder.write("known", "hipleak-baseline 2");
    checking.flags(["--baseline", "known"]).run().assert_code(1);
}

#[test]
fn a_bad_baseline_is_named_by_file_and_line() {
    let folder = record(&["peak"]);
    let mistakes = [
        ("", "known is empty"),
        ("leak:main", "known:1: not a baseline"),
        ("hipleak-baseline 3", "known:1: this baseline has version 3"),
        ("hipleak-baseline 2\n0123456789ab 1 leak", "known:2: expected a number of bytes"),
        ("hipleak-baseline 1\n<<<<<<< HEAD", "known:2: expected an id"),
        ("hipleak-baseline 1\n\n0123456789ab many", "known:3: expected a count"),
    ];
    for (text, message) in mistakes {
        folder.write("known", text);
        check(&folder, "--baseline known").assert_code(2).assert_stderr_has(message);
    }
}

#[test]
fn a_command_that_failed_takes_nothing_out_of_a_baseline() {
    let folder = record(&["weights"]);
    check(&folder, "--write-baseline known");
    let partial = Runtime::any().command("sh").args(["-c", r#""$0" bias; exit "$1""#]);
    let partial = partial.arg(Runtime::any().build("gate/findings")).flags(["--write-baseline", "known"]);
    for (status, keeps) in [("1", true), ("0", false)] {
        partial.clone().arg(status).in_folder(&folder).run();
        let known = folder.read("known");
        assert_eq!((known.contains("leak_bias"), known.contains("leak_weights")), (true, keeps), "{known}");
    }
}
