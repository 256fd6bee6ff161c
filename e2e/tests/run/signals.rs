//! `hipleak run` between a terminal, a scheduler or a container and the command.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::ptr::{null, null_mut};

use hipleak_e2e::{Folder, Mode, Program, Running, Runtime, finding, hipleak_path, leak, unshare};
use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1};

fn signals() -> Program {
    Runtime::Mock.app("survival/signals")
}

fn ready(program: &Program) -> Running {
    let mut running = program.spawn(Mode::Run);
    running.wait_for_output("ready");
    running
}

/// Starts `hipleak run` as the leader of a session, with a terminal as stdin. Returns the keyboard.
fn on_terminal(program: &Program) -> (Running, File) {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: `openpty` fills in two new descriptors, which nothing else owns.
    let (keyboard, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null(), null()), 0);
        libc::fcntl(master, libc::F_SETFD, libc::FD_CLOEXEC);
        (File::from_raw_fd(master), File::from_raw_fd(slave))
    };
    let tests_group = std::process::id().cast_signed();
    let mut running = program.spawn_with(Mode::Run, |command| {
        // SAFETY: these are plain system calls on integers.
        unsafe {
            command.stdin(terminal).pre_exec(move || {
                // The leader of a group cannot start a session.
                libc::setpgid(0, libc::getpgid(tests_group));
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
    });
    running.wait_for_output("ready");
    (running, keyboard)
}

fn received(running: Running) -> Vec<i32> {
    // Of pending signals, it is taken last.
    running.signal(libc::SIGRTMAX());
    let outcome = running.wait();
    outcome.assert_code(23).report().assert_findings(&[leak("device").bytes(1801)]);
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("got ")?.parse().ok()).collect()
}

#[test]
fn signals_are_passed_on() {
    let mut running = ready(&signals());
    let rare = [libc::SIGABRT, libc::SIGPIPE, libc::SIGXCPU, libc::SIGXFSZ, libc::SIGPWR, libc::SIGIO];
    let sent = [&[SIGHUP, SIGINT, SIGQUIT, SIGUSR1, libc::SIGRTMIN() + 1][..], &rare].concat();
    for &signal in &sent {
        running.signal(signal);
        running.wait_for_output(&format!("got {signal}\n"));
    }
    assert_eq!(received(running), sent);
}

#[test]
fn a_signal_to_the_group_arrives_once_and_a_later_one_to_run_too() {
    let mut running = ready(&signals());
    // Real-time signals do not merge, so each that arrives is counted.
    let (counted, mut expected) = (libc::SIGRTMIN() + 1, Vec::new());
    for signal in [counted, SIGUSR1, SIGHUP] {
        // It tells that `run` has started all that it starts.
        running.signal(SIGINT);
        expected.push(SIGINT);
        running
            .wait_until(|running| (running.stdout().matches("got").count() >= expected.len()).then_some(()));
        running.signal_group(signal);
        expected.push(signal);
        running.wait_for_output(&format!("got {signal}\n"));
    }
    running.signal(counted);
    expected.push(counted);
    assert_eq!(received(running), expected);
}

#[test]
fn a_repeated_signal_does_not_cost_the_report() {
    for signal in [SIGTERM, SIGINT] {
        let shell = Program::new("sh").args(["-c", r#""$0" 77; echo ready; exec sleep 200"#]);
        let mut running = ready(&shell.arg(Runtime::Mock.build("hostile/linked")));
        // As `timeout` does, but at every stage of the run's end.
        for _ in 0..40 {
            if running.child.try_wait().unwrap().is_none() {
                running.signal(signal);
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
        running.wait().assert_code(128 + signal).report().find(&leak("device").bytes(77));
    }
}

#[test]
fn a_new_signal_ends_a_report_that_hangs() {
    let folder = Folder::default();
    Program::new("mkfifo").arg("unread.txt").in_folder(&folder).bare().assert_code(0);
    let leaky = Runtime::Mock.app("hostile/linked").arg("77").flags(["--report", "unread.txt"]);
    let mut running = leaky.in_folder(&folder).spawn(Mode::Run);
    running.wait_for_output("linked.c");
    running.signal(SIGTERM);
    assert_eq!(running.wait().status.signal(), Some(SIGTERM));
}

#[test]
fn ctrl_c_reaches_the_command_once() {
    let (mut running, mut keyboard) = on_terminal(&signals());
    // Stopped, `run` can pass a second one on only after the first was taken, so the two cannot merge.
    running.signal(libc::SIGSTOP);
    keyboard.write_all(b"\x03").unwrap();
    running.wait_for_output("got 2");
    running.signal(libc::SIGCONT);
    assert_eq!(received(running), [SIGINT]);
}

#[test]
fn the_command_reads_the_terminal_and_ctrl_c_still_gives_a_report() {
    let script =
        r#"echo ready; read -r line </dev/tty; echo "read $line"; "$0" 77; echo leaked; read -r line"#;
    let shell = Program::new("sh").args(["-c", script]).arg(Runtime::Mock.build("hostile/linked"));
    let (mut running, mut keyboard) = on_terminal(&shell);
    keyboard.write_all(b"typed\n").unwrap();
    running.wait_for_output("leaked");
    keyboard.write_all(b"\x03").unwrap();
    let outcome = running.wait();
    outcome.assert_code(130).assert_stdout_has("read typed").assert_stderr_has("linked.c");
    outcome.report().find(&leak("device").bytes(77));
}

#[test]
fn a_hang_up_reaches_the_command() {
    let (mut running, keyboard) = on_terminal(&signals());
    drop(keyboard);
    running.wait_for_output("got 1\n");
    assert_eq!(received(running), [SIGHUP]);
}

#[test]
fn sigterm_first_prints_a_command_that_reports_later() {
    let running = ready(&Runtime::any().app("survival/signals").flags(["--output", "two words"]));
    running.signal(SIGTERM);
    let outcome = running.wait();
    outcome.assert_code(143).report().find(&finding("held", "device").bytes(1801));

    let hint = outcome.stderr.lines().nth(1).and_then(|line| line.split_once("run: hipleak "));
    let script = format!(r#""$0" {}"#, hint.unwrap_or_else(|| panic!("{outcome}")).1);
    let later = Program::new("sh").args(["-c", &script]).arg(hipleak_path()).bare();
    later.assert_code(0).assert_stdout_has("signals.c");
}

#[test]
fn sigkill_takes_the_command_along() {
    let mut running = ready(&signals());
    let pid = running.stdout().split_whitespace().nth(1).unwrap().to_owned();
    running.signal(SIGKILL);
    // A zombie has no command line.
    running.wait_until(|_| {
        fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty().then_some(())
    });
}

#[test]
fn as_pid_1_it_reaps_orphans_and_passes_sigterm_on() {
    let Some(container) = unshare(&["--pid", "--fork", "--kill-child", "--mount-proc"]) else { return };
    // A zombie stays in /proc until it is reaped.
    let script = r#"orphan=$(sh -c 'true & echo $!')
        while [ -e /proc/$orphan ]; do sleep 0.01; done
        echo "parent $PPID"; exec "$0""#;
    let program = container.arg(hipleak_path()).args(["run", "--", "sh", "-c", script]);
    let mut running = program.arg(Runtime::Mock.build("survival/signals")).spawn(Mode::Bare);
    running.wait_for_output("ready");
    let unshare = running.pid().to_string();
    Program::new("sh")
        .args(["-c", r#"kill -TERM "$(grep -ls "^PPid:.$0$" /proc/[0-9]*/status | cut -d/ -f3)""#, &unshare])
        .bare()
        .assert_code(0);
    running.wait().assert_code(143).assert_stdout_has("parent 1\n").assert_stderr_has("signals.c");
}
