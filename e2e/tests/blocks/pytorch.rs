use std::io::Write;
use std::process::Stdio;

use hipleak_e2e::{MIB, Mode, Outcome, Program, Runtime, culprit_line, marked_line, python, repository};

fn program(version: &str, mode: &str, steps: u32) -> Option<Program> {
    python()?;
    let hip = Runtime::any();
    let library = hip.build(&format!("frameworks/site-packages/{version}/libtorch_cpu.so"));
    let script =
        hip.script("frameworks/torch_stand_in.py").arg(library.parent()?).args([mode, &steps.to_string()]);
    Some(script.env("HIP_LIBRARY", hip.library()).env("PYTHONPATH", repository().join("python")))
}

fn train(version: &str, mode: &str, steps: u32) -> Option<Outcome> {
    Some(program(version, mode, steps)?.run())
}

fn line(mode: &str) -> u64 {
    marked_line("torch_stand_in.py", &format!("# kept: {mode}"))
}

#[test]
fn weights_that_are_live_at_exit_are_no_finding_and_the_profiler_still_hears_all() {
    let Some(outcome) = train("known", "ok", 100) else { return };
    outcome.assert_code(0).assert_stdout_has("check CLEAN").assert_counted_alike(&["end"]);
    assert_eq!(outcome.figure("profiled"), 101 * MIB.cast_signed());
    outcome.report().assert_clean();
}

#[test]
fn one_line_is_one_finding_whatever_thread_or_native_site_made_its_tensors() {
    for (mode, bytes_per_step) in [("graph", 2 * MIB), ("gradient", MIB)] {
        let Some(outcome) = train("known", mode, 100) else { return };
        outcome.assert_code(23).assert_stdout_has("check LEAKED").assert_counted_alike(&["end"]);
        let report = outcome.assert_stderr_has(".detach().cpu()").report();
        let finding = report.only_open();
        assert_eq!(
            [&finding["type"], &finding["kind"], &finding["allocator"]],
            ["growth", "block", "pytorch"]
        );
        assert_eq!(culprit_line(&finding), line(mode));
        assert_eq!(finding["growth"]["bytes_per_step"].as_f64().map(f64::round), Some(bytes_per_step as f64));
        let again = outcome.folder.hipleak(["report", "--format", "json", "report.json"]).report();
        assert_eq!(again.only_open().bytes(), finding.bytes());
    }
}

#[test]
fn tensors_that_replace_older_ones_fail_no_check_and_hide_no_leak_of_their_size() {
    let Some(outcome) = train("known", "replaced", 2) else { return };
    outcome.assert_stdout_has("check CLEAN");
    let Some(outcome) = train("known", "replaced-and-gradient", 2) else { return };
    outcome.assert_stdout_has("check LEAKED 1 ").assert_stdout_has(&format!(".py:{}  [id", line("gradient")));
}

#[test]
fn a_handle_of_the_engines_thread_belongs_to_the_backward_that_it_was_made_for() {
    let Some(outcome) = train("known", "event", 2) else { return };
    assert_eq!(culprit_line(&outcome.assert_code(23).report().only_open()), line("event"));
}

#[test]
fn the_steps_left_are_those_to_the_pools_limit() {
    let Some(program) = program("known", "gradient", 60) else { return };
    let outcome =
        program.env("PYTORCH_ALLOC_CONF", "max_split_size_mb:64, per_process_memory_fraction:0.125").run();
    let report = outcome.assert_stderr_has("pool of").report();
    let device = &report.process()["devices"][0];
    let [total, peak] = ["total_bytes", "peak_bytes"].map(|field| device[field].as_u64().unwrap());
    let finding = report.only_open();
    assert_eq!(finding["growth"]["limit_bytes"], total / 8);
    assert_eq!(finding["growth"]["steps_to_full"].as_f64().unwrap().round() as u64, (total / 8 - peak) / MIB);
}

#[test]
fn running_out_names_the_holders_and_says_that_the_memory_was_full() {
    let Some(outcome) = train("known", "gradient", 1000) else { return };
    let report = outcome.assert_stderr_has("The memory was full").report();
    // The finding's stack is the failure's too, and its library frames go by their package's name.
    assert_eq!(outcome.stderr.matches("library frames on another thread").count(), 1, "{outcome}");
    outcome.assert_stderr_has(" and known\n");
    let failure = &report.process()["out_of_memory"][0];
    let figures =
        [&failure["requested_bytes"], &failure["pool"]["in_use_bytes"], &failure["pool"]["reserved_bytes"]];
    assert_eq!(figures, [MIB, 252 * MIB, 256 * MIB]);
    assert_eq!(culprit_line(&failure["holders"][0]), line("gradient"));
}

#[test]
fn of_an_unknown_version_the_report_says_so_and_a_check_is_incomplete() {
    let Some(outcome) = train("unknown", "ok", 10) else { return };
    outcome.assert_code(0).assert_stdout_has("check INCOMPLETE");
    outcome.assert_stderr_has("only the outside").assert_stderr_has("PYTORCH_NO_HIP_MEMORY_CACHING=1");
    assert_eq!(outcome.report().created("block"), 0);
}

#[test]
fn watch_snapshot_and_diff_show_tensors_by_line_and_no_segment() {
    let Some(program) = program("known", "graph", 11) else { return };
    let mut job = program.env("PAUSE", "1").spawn_with(Mode::Preloaded, |command| {
        command.stdin(Stdio::piped());
    });
    let (pid, folder) = (job.pid().to_string(), job.folder.clone());
    job.wait_for_output("paused after 20");
    folder.hipleak(["snapshot", &pid, "--output", "a.copy"]).assert_code(0);
    let held = folder.hipleak(["report", "--format", "json", "a.copy"]).report();
    let sizes: Vec<_> =
        held.findings().iter().map(|finding| (finding["kind"] == "block", finding.bytes())).collect();
    assert_eq!(sizes, [(true, 20 * MIB), (true, 12 * MIB)], "{held}");

    writeln!(job.child.stdin.as_ref().unwrap()).unwrap();
    job.wait_for_output("paused after 22");
    folder.hipleak(["snapshot", &pid, "--output", "b.copy"]).assert_code(0);
    let diff = folder.hipleak(["diff", "a.copy", "b.copy", "--format", "json"]).report();
    let change = diff.only_open();
    assert_eq!(
        (culprit_line(&change), change.count(), &change["new"]["count"]),
        (line("graph"), 2, &22.into())
    );

    let watch = folder.hipleak(["watch", &pid, "--count", "1"]);
    let rows: Vec<_> = watch
        .assert_stdout_has("device 0: 34 MiB")
        .stdout
        .lines()
        .filter(|row| row.contains(".py:"))
        .collect();
    assert!(rows.len() == 2 && rows[0].contains("22 MiB") && rows[1].contains("12 MiB"), "{watch}");
}

#[test]
fn with_its_pool_switched_off_an_unknown_version_is_judged_like_a_known_one() {
    for (mode, check, code) in [("ok", "check CLEAN", 0), ("graph", "check LEAKED", 23)] {
        let Some(program) = program("unknown", mode, 60) else { return };
        let outcome = program.env("PYTORCH_NO_HIP_MEMORY_CACHING", "1").run();
        outcome.assert_code(code).assert_stdout_has(check);
        assert_eq!(outcome.stderr.contains(".detach().cpu()"), mode == "graph", "{outcome}");
        assert!(!outcome.stderr.contains("outside") && !outcome.stderr.contains("hipFree"), "{outcome}");
    }
}
