//! Stands between the command and whoever started us, so that neither can tell.
//!
//! The command stays in our process group, where the terminal and job control reach it directly.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::distress::Listener;
use super::roll::Roll;

const PASSED_ON: [Signal; 8] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH]
};
const STRAGGLER_GRACE: Duration = Duration::from_secs(3);
/// The end of a recording raises no signal.
const STRAGGLER_POLL_MS: u8 = 50;

/// Rust's start-up ignores SIGPIPE, and gives every child the default, whatever we were started with.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[ctor::ctor(unsafe)]
fn remember_sigpipe() {
    // SAFETY: this installs no handler, and does only what Rust is about to do.
    let inherited = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    SIGPIPE_WAS_IGNORED.store(matches!(inherited, Ok(SigHandler::SigIgn)), Ordering::Relaxed);
}

pub struct Supervisor {
    pub listener: Listener,
    roll: Option<Roll>,
    signals: SignalFd,
    inherited_mask: SigSet,
    inherited_sigchld: SigHandler,
}

#[derive(Default)]
struct Reaped {
    command_status: Option<ExitStatus>,
    children_remain: bool,
}

impl Supervisor {
    /// Blocks signals, and so must come before any thread starts.
    pub fn new(roll: Option<Roll>) -> Result<Supervisor> {
        let watched: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
        let inherited_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // Under `ulimit -f`, a write of ours should fail and not kill us.
        SigSet::from(Signal::SIGXFSZ).thread_block()?;
        // SAFETY: this installs no handler. If SIGCHLD stayed ignored, the status would be lost.
        let inherited_sigchld = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        // Orphans become ours, which shows a background process before it has begun to record.
        let _ = prctl::set_child_subreaper(true);
        let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Supervisor { listener: Listener::open()?, roll, signals, inherited_mask, inherited_sigchld })
    }

    pub fn start(&self, command: &mut Command) -> io::Result<Pid> {
        let (mask, sigchld) = (self.inherited_mask, self.inherited_sigchld);
        // SAFETY: these are plain system calls, and an inherited disposition is never a handler.
        unsafe {
            command.pre_exec(move || {
                // The one way to pass SIGKILL on.
                let _ = prctl::set_pdeathsig(Signal::SIGKILL);
                signal(Signal::SIGCHLD, sigchld)?;
                if SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
                    signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
                }
                Ok(mask.thread_set_mask()?)
            })
        };
        Ok(Pid::from_raw(command.spawn()?.id() as i32))
    }

    /// Returns the command's status. `on_sigterm` runs once, before the signal is passed on.
    pub fn wait_for(&mut self, command: Pid, on_sigterm: impl FnOnce()) -> Result<ExitStatus> {
        let mut on_sigterm = Some(on_sigterm);
        loop {
            for (signal, details) in self.next_signals(PollTimeout::NONE)? {
                if let Some(notify) = on_sigterm.take_if(|_| signal == Signal::SIGTERM) {
                    notify();
                }
                if signal != Signal::SIGCHLD && !has_reached(command, signal, &details) {
                    let _ = kill(command, signal);
                }
            }
            if let Some(status) = reap(Some(command)).command_status {
                return Ok(status);
            }
        }
    }

    /// Waits briefly for what the command left running. Returns whether some of it still runs.
    pub fn wait_for_stragglers(&mut self, still_recording: impl Fn() -> bool) -> Result<bool> {
        let deadline = Instant::now() + STRAGGLER_GRACE;
        while reap(None).children_remain || still_recording() {
            let signals = self.next_signals(STRAGGLER_POLL_MS.into())?;
            let impatient =
                signals.iter().any(|(signal, _)| matches!(signal, Signal::SIGINT | Signal::SIGTERM));
            if impatient || Instant::now() >= deadline {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lets Ctrl-C end us again.
    pub fn finish(mut self) -> Result<Listener> {
        while self.signals.read_signal()?.is_some() {}
        SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]).thread_unblock()?;
        if let Some(gap) = self.roll.and_then(Roll::call) {
            self.listener.add_own(gap);
        }
        Ok(self.listener)
    }

    fn next_signals(&mut self, timeout: PollTimeout) -> Result<Vec<(Signal, siginfo)>> {
        let roll = self.roll.as_ref().map(Roll::descriptor);
        let sources = [self.signals.as_fd(), self.listener.descriptor()].into_iter().chain(roll);
        let mut sources: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        match poll(&mut sources, timeout) {
            Ok(_) | Err(nix::Error::EINTR) => self.listener.drain(),
            Err(error) => return Err(error.into()),
        }
        self.roll.iter_mut().for_each(Roll::drain);
        let mut signals = Vec::new();
        while let Some(details) = self.signals.read_signal()? {
            signals.push((Signal::try_from(details.ssi_signo as i32)?, details));
        }
        Ok(signals)
    }
}

/// Many programs take a second Ctrl-C as an order to skip their clean-up.
fn has_reached(command: Pid, signal: Signal, details: &siginfo) -> bool {
    // The terminal signals the whole group. Its hang-up goes to the session's leader alone.
    let from_terminal = details.ssi_code == libc::SI_KERNEL
        && matches!(signal, Signal::SIGINT | Signal::SIGQUIT | Signal::SIGWINCH);
    let from_command = details.ssi_pid == command.as_raw() as u32;
    from_command || from_terminal && getpgid(Some(command)) == Ok(getpgrp())
}

/// Collects every child that has ended, orphans included.
fn reap(command: Option<Pid>) -> Reaped {
    let (mut reaped, mut status) = (Reaped::default(), 0);
    loop {
        // SAFETY: `status` is a valid place. nix's wrapper fails on a death by a real-time signal.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            pid @ ..=0 => return Reaped { children_remain: pid == 0, ..reaped },
            pid if Some(Pid::from_raw(pid)) == command => {
                reaped.command_status = Some(ExitStatus::from_raw(status))
            }
            _ => {}
        }
    }
}
