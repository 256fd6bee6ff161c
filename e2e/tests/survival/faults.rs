//! Kills, lost descriptors, full disks, limits and file systems that refuse things. The program must
//! finish unharmed, and the verdict must be the true one or `incomplete`.

use std::time::Duration;

use hipleak_e2e::{
    Folder, Mode, Outcome, Program, Report, Runtime, build, finding, hipleak_path, leak, library_path,
    unshare,
};

const MANY_EVENTS: &str = "100000";

fn grow() -> Program {
    Runtime::Mock.app("survival/grow")
}

/// Once tracking has stopped, releases go unseen, so nothing may be called a leak.
#[track_caller]
fn assert_gave_up(report: &Report) {
    report.assert_verdict("incomplete");
    assert!(report.findings().iter().all(|finding| finding["fails"] == false), "{report}");
}

#[track_caller]
fn assert_finished(outcome: &Outcome, code: i32) -> &Outcome {
    outcome.assert_code(code).assert_stdout_has("finished")
}

/// Runs a script with `$app`, `$hipleak` and `$library` set, in which `disk` is a file system of its own.
fn with_disk(options: &str, script: &str) -> Option<Outcome> {
    let script = format!("mkdir disk && mount -t tmpfs -o {options} none disk && {script}");
    let shell = unshare(&["--mount"])?.args(["sh", "-c", &script]);
    let shell = shell.env("app", Runtime::Mock.build("survival/grow")).env("hipleak", hipleak_path());
    Some(shell.env("library", library_path()).bare())
}

fn written_report(outcome: &Outcome) -> Report {
    Report::parse(&outcome.folder.read("report.json"), outcome.to_string())
}

#[test]
fn a_kill_at_any_instant_leaves_a_readable_recording() {
    let app = Runtime::Mock.app("survival/churn");
    for round in 0..20 {
        let mut running = app.spawn(Mode::Preloaded);
        running.wait_for_output("ready");
        std::thread::sleep(Duration::from_micros(round * round * 83));
        running.signal(libc::SIGKILL);
        let report = running.wait().report();
        report.assert_verdict("incomplete").find(&finding("held", "device").bytes(1501).site("keep_anchor"));
        let findings = report.findings();
        assert!(
            findings.iter().all(|finding| finding["type"] == "held" && !finding.site().is_empty()),
            "{report}"
        );
        let blocks: u64 =
            findings.iter().filter(|found| found["kind"] == "device").map(|found| found.count()).sum();
        assert!(blocks <= 3, "more than the anchor and one block a thread: {report}");
    }
}

#[test]
fn closed_and_reused_descriptors_lose_nothing() {
    let outcome = Runtime::Mock.app("survival/descriptors").preloaded();
    let report = outcome.assert_code(0).report();
    assert_eq!(report.assert_findings(&[leak("device").bytes(1701)]).created("event"), 20000);
    assert_eq!(outcome.folder.read("data"), "");
}

#[test]
fn a_disk_that_fills_up() {
    let script = format!("$hipleak run --output disk --report report.json -- $app {MANY_EVENTS}");
    let Some(outcome) = with_disk("size=1m", &script) else { return };
    assert_gave_up(&written_report(assert_finished(&outcome, 24)));
    outcome.assert_stderr_has("full disk");
}

#[test]
fn a_disk_that_is_full_from_the_start() {
    let fill = "! cat /dev/zero >disk/ballast 2>&- && export TMPDIR=$PWD";
    let run = format!("{fill} && $hipleak run --allow-no-hip --output disk --report report.json -- $app 9");
    let Some(outcome) = with_disk("size=64k", &run) else { return };
    assert_gave_up(&written_report(assert_finished(&outcome, 24)));

    let preload = format!("{fill} && cd disk && LD_PRELOAD=$library $app 9");
    let Some(outcome) = with_disk("size=64k", &preload) else { return };
    assert_finished(&outcome, 0).assert_stderr_has("No space left on device");
}

#[test]
fn a_read_only_folder_gives_a_recording_elsewhere() {
    for start in ["$hipleak run --", "LD_PRELOAD=$library"] {
        let Some(outcome) = with_disk("ro", &format!("export TMPDIR=$PWD && cd disk && {start} $app 9"))
        else {
            return;
        };
        outcome.assert_stdout_has("finished").assert_stderr_has("grow.c");
        assert_eq!(outcome.stderr.matches("Read-only file system").count(), 1, "{outcome}");
        let report = outcome.folder.hipleak(["report", "--format", "json", "."]).report();
        report.assert_findings(&[leak("device").bytes(1601)]);
    }
}

#[test]
fn a_limit_on_file_size() {
    // stdout is a file too, so a few bytes must stay allowed.
    for bytes in ["-100", "-5000", "100", "500000"] {
        let app = grow().args([MANY_EVENTS, "file", bytes]);
        assert_gave_up(&assert_finished(&app.clone().flags(["--allow-no-hip"]).run(), 24).report());
    }
    let outcome = grow().args([MANY_EVENTS, "file", "500000"]).preloaded();
    assert_gave_up(&assert_finished(&outcome, 0).assert_stderr_has("hipleak").report());
}

#[test]
fn a_limit_on_address_space() {
    for bytes in ["-300000", "-3000000", "300000", "3000000"] {
        let app = grow().args([MANY_EVENTS, "memory", bytes]);
        assert_finished(&app.bare(), 0);
        // The runtime may reach the limit first, which makes the events a climb until memory ran out.
        let watched = app.clone().flags(["--allow-no-hip", "--fail-on", "leak"]).run();
        assert_gave_up(&assert_finished(&watched, 24).report());
        assert_finished(&app.preloaded(), 0).assert_stderr_has("hipleak");
    }
    let roomy = grow().args([MANY_EVENTS, "memory", "-200000000"]).run();
    roomy.report().assert_findings(&[leak("device").bytes(1601)]);
}

#[test]
fn one_process_of_many_that_cannot_record_fails_the_gate_now_and_later() {
    let script = r#""$0" hip 20 hot 1 9 && "$1" 9 file -100 && "$0" hip 20 hot 1 9"#;
    let apps = ["hostile/bench", "survival/grow"].map(|name| Runtime::Mock.build(name));
    let outcome = Program::new("sh").args(["-c", &format!("({script}) | cat")]).args(apps).run();
    let report = assert_finished(&outcome, 24).report();
    assert!(report["incomplete"].to_string().contains("grow"), "{report}");
    outcome.folder.hipleak(["check", "hipleak-out"]).assert_code(24);
}

#[test]
fn one_process_of_many_that_has_no_descriptor_left_is_a_gap() {
    let apps = ["hostile/linked", "survival/grow"].map(|name| Runtime::Mock.build(name));
    let outcome = Program::new("sh").args(["-c", r#""$0" 0 && "$1" 9 descriptors -3"#]).args(apps).run();
    let report = assert_finished(&outcome, 24).assert_stderr_has("Too many open files").report();
    assert!(report["incomplete"].to_string().contains("grow"), "{report}");
    outcome.folder.hipleak(["check", "hipleak-out"]).assert_code(24).assert_stdout_has("could-not-record");
}

#[test]
fn a_process_that_still_records_is_noticed_in_a_container() {
    let overlay = "cd disk && mkdir low up work root && \
                   mount -t overlay -o lowerdir=low,upperdir=up,workdir=work none root && cd root";
    let script = format!(
        r#"{overlay} && {{ LD_PRELOAD=$library {} >log & }} && until grep -qs ready log; do sleep 0.01; done
           $hipleak check --allow-held .; echo "running: $?"; kill -KILL $!; wait
           $hipleak check --allow-held .; echo "killed: $?""#,
        Runtime::Mock.build("survival/signals").display()
    );
    let Some(outcome) = with_disk("size=9m", &script) else { return };
    outcome.assert_stdout_has("running: 24").assert_stdout_has("killed: 0");
}

#[test]
fn recordings_that_want_one_name_all_survive() {
    let script = r#"for bytes in 1 2 4 8 16 32; do "$0" $bytes & done; wait"#;
    let shell = Program::new("sh").args(["-c", script]).arg(Runtime::Mock.build("hostile/linked"));
    let outcome = shell.env("HIPLEAK_OPTIONS", "output=same.rec:quiet=1").preloaded();
    outcome.report().assert_findings(&[leak("device").count(6).bytes(63)]);
}

#[test]
fn a_recording_that_was_removed_is_written_again_at_exit() {
    let mut running = Runtime::Mock.app("survival/signals").spawn(Mode::Preloaded);
    running.wait_for_output("ready");
    std::fs::remove_file(&running.folder.files()[0]).unwrap();
    running.signal(libc::SIGUSR2);
    running.wait().assert_code(0).report().assert_findings(&[leak("device").bytes(1801)]);
}

#[test]
fn run_itself_survives_a_limit_on_file_size() {
    let script = r#"(ulimit -f 0; "$0" run -- "$1" 9; echo "status $?") 2>&1 | cat"#;
    let shell = Program::new("sh").args(["-c", script]).arg(hipleak_path());
    let outcome = shell.arg(Runtime::Mock.build("survival/grow")).bare();
    outcome.assert_stdout_has("finished").assert_stdout_has("File too large").assert_stdout_has("status 24");
}

fn refusing(calls: &str, app: Program) -> Outcome {
    let (folder, local) = (Folder::default(), Folder::default());
    let app = app.in_folder(&folder).preload(build("librefuse.so")).env("TMPDIR", &*local);
    let outcome = app.env("REFUSE", calls).env("REFUSE_IN", &*folder).run();
    outcome.assert_stdout_has(&format!("refused {calls}"));
    assert_eq!(local.files().len(), 0, "left on local storage: {outcome}");
    outcome
}

#[test]
fn a_file_system_that_refuses_a_call_still_gets_the_recording() {
    for call in ["fallocate", "mmap", "flock"] {
        let outcome = refusing(call, grow().arg("20000"));
        let report = assert_finished(&outcome, 23).report();
        assert_eq!(report.assert_findings(&[leak("device").bytes(1601)]).created("event"), 20000);
        assert_eq!(outcome.recordings().len(), 1);
        let messages = outcome.stderr.matches("copied at exit").count();
        assert_eq!(messages, usize::from(call != "flock"), "{outcome}");
    }
}

#[test]
fn a_local_recording_that_was_never_copied_is_a_gap() {
    let script = Program::new("sh").args(["-c", r#""$0" kill 77; rm "$TMPDIR"/*.rec"#]);
    let outcome = refusing("mmap", script.arg(Runtime::Mock.build("hostile/ending")).flags(["--allow-held"]));
    assert_gave_up(&outcome.assert_code(24).assert_stderr_has("local storage").report());
    outcome.assert_stderr_has("/hipleak.ending.");
}
