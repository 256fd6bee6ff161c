//! `hipleak run` between a terminal, a scheduler or a container and the command.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::ptr::{null, null_mut};

use hipleak_e2e::{Mode, Program, Running, Runtime, finding, hipleak_path, leak, unshare};
use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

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
    running.signal(SIGUSR2);
    let outcome = running.wait();
    outcome.assert_code(23).report().assert_findings(&[leak("device").bytes(1801)]);
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("got ")?.parse().ok()).collect()
}

#[test]
fn signals_are_passed_on() {
    let mut running = ready(&signals());
    let sent = [SIGHUP, SIGINT, SIGQUIT, SIGUSR1];
    for signal in sent {
        running.signal(signal);
        running.wait_for_output(&format!("got {signal}\n"));
    }
    assert_eq!(received(running), sent);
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
