//! Beside forks, checkers, sandboxes and namespaces, output and status are those of the bare run.

use std::os::unix::fs::PermissionsExt;

use hipleak_e2e::{Mode, Outcome, Program, Runtime, leak, library_path, tool, unshare};

/// Returns the watched run.
#[track_caller]
fn assert_as_bare(program: &Program) -> Outcome {
    let (bare, watched) =
        (program.bare(), program.clone().env("HIPLEAK_OPTIONS", "quiet=1:output=./").preloaded());
    let seen = |outcome: &Outcome| (outcome.status, outcome.stdout.clone(), outcome.stderr.clone());
    assert_eq!(seen(&watched), seen(bare.assert_code(0)), "{watched}");
    watched
}

#[test]
fn a_forked_child_can_load_a_library() {
    let outcome = Runtime::Mock.app("survival/fork_loading").arg("1000").preloaded();
    outcome.assert_code(0).assert_stdout_has("0 hung");
}

#[test]
fn thread_sanitizer_finds_the_programs_races_and_no_others() {
    // It cannot start where the kernel randomises more bits of an address than it expects.
    let app = Program::new("setarch").arg("-R").arg(Runtime::Mock.build("survival/racing_checked"));
    assert_as_bare(&app).report().assert_findings(&[leak("device").bytes(2001)]);
    app.preloaded().assert_code(0).assert_stderr_has("racing.c");
    app.arg("racy").preloaded().assert_code(66).assert_stderr_has("shared_counter");
}

#[test]
fn valgrind_finds_nothing_of_ours() {
    let Some(valgrind) = tool("valgrind") else { return };
    let flags = ["--quiet", "--error-exitcode=9", "--leak-check=full"];
    let app = Program::new(valgrind).args(flags).arg(Runtime::Mock.build("survival/racing"));
    for app in [app.clone(), app.env("START_ON_MAIN", "1")] {
        assert_as_bare(&app).report().assert_findings(&[leak("device").bytes(2001)]);
    }
}

#[test]
fn a_program_that_forbids_system_calls_is_tracked_in_full() {
    for arguments in [
        "prctl kill late openat",
        "seccomp kill early openat",
        "seccomp errno late openat",
        "prctl kill late fallocate",
        "seccomp kill late mmap",
        "seccomp kill early most",
        "prctl errno late most",
    ] {
        let app = Runtime::Mock.app("survival/sandboxed").args(arguments.split(' '));
        let leaked = [leak("device").bytes(2101).site("main")];
        assert_eq!(assert_as_bare(&app).report().assert_findings(&leaked).created("event"), 20000);
        app.run().assert_code(23).report().assert_findings(&leaked);
    }
}

#[test]
fn the_report_at_exit_is_given_up_only_where_a_filter_forbids_it() {
    let app = Runtime::Mock.app("survival/sandboxed").args(["prctl", "kill", "late"]);
    app.clone().arg("ptrace").preloaded().assert_code(0).assert_stderr_has("sandboxed.c");
    app.arg("openat").preloaded().assert_code(0).assert_stderr_has("run: hipleak report");
}

#[test]
fn a_child_with_its_parents_process_id_is_still_a_child() {
    let Some(first) = unshare(&["--pid", "--fork"]) else { return };
    let preload = format!("LD_PRELOAD={}", library_path().display());
    let app = first.args(["env", &preload]).arg(Runtime::Mock.build("survival/first_of_namespace"));
    let outcome = app.env("HIPLEAK_OPTIONS", "output=./").bare();
    outcome.assert_code(0).assert_stdout_has("child status 0");
    outcome.folder.hipleak(["check", "."]).assert_code(0);
}

#[test]
fn a_recording_is_read_only_for_as_long_as_truncating_it_would_kill() {
    let mut running = Runtime::Mock.app("survival/signals").spawn(Mode::Preloaded);
    running.wait_for_output("ready");
    let recording = running.folder.files().remove(0);
    let writers = || recording.metadata().unwrap().permissions().mode() & 0o222;
    assert_eq!(writers(), 0);
    running.signal(libc::SIGUSR2);
    let _outcome = running.wait();
    assert_ne!(writers(), 0);
}
