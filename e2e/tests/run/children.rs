//! Children that lose the variables of `hipleak run`, and ones that outlive the command.

use std::path::PathBuf;

use hipleak_e2e::{Folder, Outcome, Program, Runtime, build, leak, python};

const WAYS_TO_START: &str = "execve execv execvp execvpe execl execlp execle fexecve execveat vfork \
                             posix_spawn posix_spawnp system popen";

fn started() -> PathBuf {
    Runtime::Mock.build("suites/started")
}

fn starts(how: &str) -> Program {
    Runtime::Mock.app("suites/starts").arg(how)
}

/// `$0` leaks 77 bytes. A healthy program runs first, so that the run is not one without HIP.
fn script(text: &str) -> Program {
    let shell = Program::new("sh").args(["-c", &format!(r#""$1" hip 20 hot 1 9 >/dev/null; {text}"#)]);
    shell.arg(started()).arg(Runtime::Mock.build("hostile/bench"))
}

#[track_caller]
fn assert_followed(program: Program) {
    // A shell shows the child its folder.
    let program = program.in_folder(&Folder::default());
    let (bare, watched) = (program.bare(), program.run());
    watched.assert_code(23).report().assert_findings(&[leak("device").count(1).bytes(77)]);
    assert_eq!(watched.stdout, bare.assert_code(0).stdout, "{watched}");
}

#[test]
fn every_way_to_start_a_child_is_followed_and_it_sees_what_was_asked_for() {
    for how in WAYS_TO_START.split_whitespace() {
        assert_followed(starts(how).arg(started()));
        assert_followed(starts(how).arg(started()).args([
            "A=it's",
            "LD_PRELOAD=libm.so.6",
            "ASAN_OPTIONS=",
            "Z=",
        ]));
    }
}

#[test]
fn an_environment_of_any_size() {
    for count in [300, 2000, 9000] {
        assert_followed(starts("vfork").arg(started()).args((0..count).map(|number| format!("V{number}=1"))));
    }
}

#[test]
fn a_start_that_fails_gives_the_same_error() {
    for how in WAYS_TO_START.split_whitespace() {
        let program = starts(how).arg("./missing");
        let (bare, watched) = (program.bare(), program.run());
        assert_eq!((watched.status, &watched.stdout), (bare.status, &bare.stdout), "{watched}");
    }
}

#[test]
fn the_children_of_a_followed_child_are_followed() {
    assert_followed(script(r#"env -i sh -c 'env -i bash -c "$0; true"' "$0""#));
    assert_followed(script(r#"printf '#!/bin/sh\n%s' "$0" >test; chmod +x test; env -i PATH=. test"#));
    let Some(python) = python() else { return };
    let inner = "import os, sys; print(dict(os.environ), flush=True); os.system(sys.argv[1])";
    let outer = format!(
        "import subprocess, sys; subprocess.run([sys.executable, '-c', {inner:?}, sys.argv[1]], env={{'A': 'b'}})"
    );
    assert_followed(Program::new(python).args(["-c", &outer]).arg(started()));
}

#[test]
fn a_sanitized_child_with_options_of_its_own_still_starts() {
    let sanitized = Runtime::Mock.build("survival/sanitized");
    for prefix in [&["-i"][..], &[]] {
        let outcome =
            Program::new("env").args(prefix).arg("ASAN_OPTIONS=detect_leaks=0").arg(&sanitized).run();
        outcome.assert_code(23).report().find(&leak("device"));
    }
}

#[test]
fn a_child_that_cannot_load_the_library_gets_nothing_added() {
    for how in ["execve", "execvp", "fexecve", "posix_spawn"] {
        assert_eq!(starts(how).arg(build("static/environment")).arg("A=b").run().stdout, "A=b\n");
    }
}

#[test]
fn a_child_that_the_user_leaves_out_is_no_gap() {
    script(r#"env -i HIPLEAK_RUN= SLEEP=1 "$0""#).run().assert_code(0);
    // Some of these end while `run` looks at them.
    script(r#"for _ in $(seq 1500); do env -i HIPLEAK_RUN= "$0" >/dev/null; done"#).run().assert_code(0);
}

#[track_caller]
fn assert_gap_now_and_later(outcome: &Outcome, text: &str) {
    outcome.assert_code(24).assert_stderr_has(text);
    outcome.folder.hipleak(["check", "hipleak-out"]).assert_code(24).assert_stdout_has(text);
}

#[test]
fn a_child_that_cannot_be_followed_and_loads_hip_is_a_gap() {
    let launchers = [(build("static/starts"), "execve"), (Runtime::Mock.build("suites/starts"), "syscall")];
    for (launcher, how) in launchers {
        let outcome = script(&format!(r#""$2" {how} "$0" SLEEP=2"#)).arg(launcher).run();
        assert_gap_now_and_later(&outcome, "without hipleak");
        outcome.assert_stderr_has("started (pid");
    }
}

fn stop_background_process(outcome: &Outcome) {
    Program::new("sh").args(["-c", &format!("kill {}", outcome.figure("pid"))]).bare().assert_code(0);
}

#[test]
fn a_descendant_that_outlives_the_wait_is_a_gap() {
    let outcome = script("setsid sleep 200 & echo pid $!").run();
    stop_background_process(&outcome);
    assert_gap_now_and_later(&outcome, "outlived the command");
}

#[test]
fn a_known_helper_may_stay_unless_it_has_loaded_hip() {
    let idle = script(r#"ln -s "$(command -v sleep)" sccache; ./sccache 200 & echo pid $!"#).run();
    stop_background_process(&idle);
    idle.assert_code(0);

    let loaded = r#"ln -s "$0" sccache; env -i HIPLEAK_RUN= SLEEP=200 ./sccache >log & echo pid $!
        until grep -q amdhip /proc/$!/maps; do sleep 0.01; done"#;
    let loaded = script(loaded).run();
    stop_background_process(&loaded);
    assert_gap_now_and_later(&loaded, "outlived the command");
}

#[test]
fn a_child_that_run_inherited_is_not_the_commands() {
    let shell =
        Program::new("sh").args(["-c", r#"sleep 200 & echo pid $!; exec "$0" run --allow-no-hip -- true"#]);
    let outcome = shell.arg(hipleak_e2e::hipleak_path()).bare();
    stop_background_process(&outcome);
    outcome.assert_code(0);
}
