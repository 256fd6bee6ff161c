//! A pass must prove something: runs that found no GPU, failed or were killed.

use hipleak_e2e::{Folder, Mode, Program, Runtime};

use crate::{app, check, hipleak, record, record_into};

fn ending(how: &str) -> Program {
    Runtime::any().app("gate/endings").arg(how)
}

/// A script, with the program `endings` as `$0`.
fn script(text: &str) -> Program {
    Runtime::any().command("sh").args(["-c", text]).arg(Runtime::any().build("gate/endings"))
}

fn last_line(text: &str) -> &str {
    text.lines().rfind(|line| line.starts_with("hipleak: ")).unwrap_or_default()
}

#[test]
fn a_runner_without_a_gpu_is_incomplete_and_keeps_the_baseline() {
    let folder = record(&["bias"]);
    check(&folder, "--write-baseline known");
    let known = folder.read("known");
    let skipping = ending("exit").env("HIP_VISIBLE_DEVICES", "9").in_folder(&folder);
    let outcome = skipping.clone().flags(["--write-baseline", "known", "--output", "out"]).run();
    outcome.assert_code(24).assert_stdout_has("skipped").assert_stderr_has("--allow-no-hip");
    assert_eq!(folder.read("known"), known);

    let rank = skipping.clone().env("PMI_RANK", "0").env("PMI_SIZE", "2").flags(["--output", "ranks"]);
    rank.clone().env("PMI_RANK", "1").run();
    rank.run();
    std::fs::create_dir(folder.join("never-filled")).unwrap();
    skipping.clone().flags(["--report", "shard.json"]).run();
    for shard in ["out", "shard.json", "ranks", "never-filled"] {
        check(&folder, &format!("{shard} --baseline known")).assert_code(24).assert_stdout_has(shard);
        check(&folder, &format!("{shard} --baseline known --allow-no-hip")).assert_code(0);
    }
    skipping.flags(["--allow-no-hip"]).run().assert_code(0);
}

#[test]
fn a_command_that_failed_or_was_killed_is_incomplete_in_every_format() {
    let commands = [
        (ending("abort"), 134, "was killed by signal 6"),
        (ending("kill"), 137, "was killed by signal 9"),
        (ending("fail"), 1, "failed with status 1"),
        (script(r#""$0" exit; exit 3"#), 3, "failed with status 3"),
    ];
    for (command, status, what) in commands {
        let outcome = command.flags(["--output", "out", "--report", "r.xml", "--report", "r.sarif"]).run();
        let line = last_line(&outcome.assert_code(status).stderr);
        assert!(line.starts_with("hipleak: incomplete") && line.contains(what), "{outcome}");
        let folder = &outcome.folder;
        assert!(folder.read("r.xml").contains("errors=\"1\""), "{outcome}");
        assert!(folder.read("r.sarif").contains("\"executionSuccessful\":false"), "{outcome}");
        let recording = outcome.recordings().remove(0);
        std::fs::copy(&recording, folder.join("copy.rec")).unwrap();
        for path in ["out", "report.json", "copy.rec", recording.to_str().unwrap()] {
            folder.hipleak(["check", path]).assert_code(24).assert_stdout_has(what);
            folder.hipleak(["check", path, "--allow-held"]).assert_code(if status > 128 { 0 } else { 24 });
        }
    }
}

#[test]
fn a_crash_that_a_script_overlooks_is_incomplete_and_names_its_test() {
    for how in ["abort", "kill", "term", "failed_exec", "lose_worker"] {
        let overlooked = script(&format!(r#"HIPLEAK_TEST=solves "$0" {how}; "$0" exit"#));
        let outcome = overlooked.run();
        let line = outcome.assert_code(24).stderr.lines().find(|line| line.starts_with("Incomplete: "));
        assert!(
            line.is_some_and(|line| line.contains("endings (pid ") && line.contains("solves")),
            "{outcome}"
        );
        hipleak(&overlooked.preloaded().folder, "check .").assert_code(24);
        overlooked.flags(["--allow-held"]).run().assert_code(0);
    }
}

#[test]
fn leaving_on_purpose_with_nothing_live_is_fine() {
    let healthy =
        script(r#"for how in _exit _Exit quick_exit exit_group exec pool; do "$0" $how || exit; done"#);
    let outcome = healthy.run();
    assert_eq!(outcome.assert_code(0).report().assert_clean()["processes"].as_array().unwrap().len(), 7);
    hipleak(&healthy.preloaded().folder, "check .").assert_code(0);
    let as_in_go = ending("as_in_go").flags(["--output", "out"]).run();
    hipleak(&as_in_go.assert_code(0).folder, "check out").assert_code(0);
}

#[test]
fn a_run_that_recorded_nothing_is_not_lost_among_others() {
    for command in ["true", "false"] {
        let folder = app("bias").flags(["--write-baseline", "known"]).run().folder.clone();
        Runtime::any().command(command).in_folder(&folder).run();
        hipleak(&folder, "check hipleak-out --baseline known").assert_code(24);
    }
}

#[test]
fn a_run_that_was_itself_killed_between_two_tests_is_incomplete() {
    let mut running =
        script(r#""$0" exit; echo between; sleep 100"#).flags(["--output", "out"]).spawn(Mode::Run);
    running.wait_for_output("between");
    running.signal_group(libc::SIGKILL);
    hipleak(&running.wait().folder, "check out").assert_code(24).assert_stdout_has("has not ended");
}

#[test]
fn each_process_that_held_something_is_named_with_its_test() {
    let folder = Folder::default();
    for test in ["adds", "scales"] {
        record_into(&folder, "recordings", app("bias _exit").env("HIPLEAK_TEST", test));
    }
    let outcome = check(&folder, "");
    let lines: Vec<_> =
        outcome.stdout.lines().filter(|line| line.starts_with("Incomplete: findings (pid")).collect();
    assert!(
        ["test adds)", "test scales)"].iter().all(|test| lines.iter().any(|line| line.contains(test))),
        "{outcome}"
    );
}

#[test]
fn the_last_line_says_clean_only_when_there_is_nothing_to_tell() {
    let outcome = ending("out_of_memory").run();
    let line = last_line(&outcome.assert_code(0).stderr);
    assert!(line.starts_with("hipleak: passed") && line.contains("ran out of memory"), "{outcome}");
    let outcome = check(&record(&["bias"]), "--fail-on none");
    assert!(last_line(&outcome.assert_code(0).stdout).starts_with("hipleak: passed: 1 finding"), "{outcome}");
    assert!(last_line(&ending("exit").run().stderr).starts_with("hipleak: clean"));
}
