//! Passes the signals that we get on to the command, so that each reaches it once and none ends us.
//!
//! The command stays in our process group, where the terminal and job control reach it directly.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::witness::GroupWitness;

const JOB_CONTROL: [Signal; 4] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGCONT];
/// `timeout` signals us and then our group, and systemd each process in turn. Both mean one signal.
const BURST: Duration = Duration::from_millis(30);
/// For so long after a signal, another from a process is taken for its repetition.
const ECHO: Duration = Duration::from_secs(5);

/// Rust's start-up ignores SIGPIPE, and gives every child the default, whatever we were started with.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[ctor::ctor(unsafe)]
fn remember_sigpipe() {
    // SAFETY: this installs no handler, and does only what Rust is about to do.
    let inherited = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    SIGPIPE_WAS_IGNORED.store(matches!(inherited, Ok(SigHandler::SigIgn)), Ordering::Relaxed);
}

pub struct Relay {
    source: SignalFd,
    witness: Option<GroupWitness>,
    last_signal: Option<Instant>,
    inherited_mask: SigSet,
    inherited_sigchld: SigHandler,
}

impl Relay {
    /// Blocks signals, and so must come before any thread starts.
    pub fn new() -> Result<Relay> {
        let mut taken = SigSet::all();
        JOB_CONTROL.into_iter().for_each(|signal| taken.remove(signal));
        let inherited_mask = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: this installs no handler. If SIGCHLD stayed ignored, the status would be lost.
        let inherited_sigchld = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let source = SignalFd::with_flags(&taken, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Relay { source, witness: None, last_signal: None, inherited_mask, inherited_sigchld })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }

    /// Makes the command start with the mask and dispositions that we were started with.
    pub fn hide_from(&self, command: &mut Command) {
        let (mask, sigchld) = (self.inherited_mask, self.inherited_sigchld);
        // SAFETY: these are plain system calls, and an inherited disposition is never a handler.
        unsafe {
            command.pre_exec(move || {
                signal(Signal::SIGCHLD, sigchld)?;
                if SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
                    signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
                }
                Ok(mask.thread_set_mask()?)
            })
        };
    }

    /// Must come after the command's start, so that the witness sees nothing that the command missed.
    pub fn watch_group(&mut self) {
        self.witness.take().into_iter().for_each(GroupWitness::dismiss);
        self.witness = GroupWitness::start();
    }

    /// The signal that ended it may reach us only now, and must not cost the report.
    pub fn command_has_ended(&mut self, status: ExitStatus) -> Result<()> {
        self.witness.take().into_iter().for_each(GroupWitness::dismiss);
        if !self.read()?.is_empty() || status.signal().is_some() {
            self.last_signal = Some(Instant::now());
        }
        Ok(())
    }

    pub fn child_was_reaped(&mut self, pid: Pid) {
        self.witness.take_if(|witness| witness.pid() == pid);
    }

    /// Passes on what has arrived and has not reached the command by itself. `on_sigterm` runs first.
    pub fn pass_on(&mut self, command: Pid, mut on_sigterm: impl FnMut()) -> Result<()> {
        let mut arrived = self.read()?;
        if arrived.is_empty() && self.seen_by_group() == 0 {
            return Ok(());
        }
        self.last_signal = Some(Instant::now());
        thread::sleep(BURST);
        let mut reached = self.seen_by_group();
        if reached != 0 {
            // Nothing else clears its pending signals.
            self.watch_group();
        }
        if getpgid(Some(command)) != Ok(getpgrp()) {
            reached = 0;
        }
        arrived.extend(self.read()?);
        for details in arrived {
            let number = details.ssi_signo as c_int;
            if number == libc::SIGTERM {
                on_sigterm();
            }
            let bit = 1 << (number - 1);
            if reached & bit == 0 && !is_known_to(command, &details) {
                send(command, &details);
            }
            // Real-time signals are counted, while the others merge.
            reached = if number >= libc::SIGRTMIN() { reached & !bit } else { reached | bit };
        }
        Ok(())
    }

    /// For when the command has ended: a signal that asks us to stop, if a new one has come.
    pub fn interruption(&mut self) -> Result<Option<Signal>> {
        let is_recent = self.last_signal.is_some_and(|time| time.elapsed() < ECHO);
        let new =
            self.read()?.into_iter().filter(|details| !is_recent || details.ssi_code == libc::SI_KERNEL);
        let interruption = new
            .filter_map(|details| Signal::try_from(details.ssi_signo as c_int).ok())
            .find(|signal| matches!(signal, Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM));
        self.last_signal = interruption.map(|_| Instant::now()).or(self.last_signal);
        Ok(interruption)
    }

    /// From now on an interruption ends us, as while we read symbols.
    pub fn let_interruptions_through(mut self) {
        let obey = move || -> Result<()> {
            loop {
                if let Some(signal) = self.interruption()? {
                    SigSet::from(signal).thread_unblock()?;
                    raise(signal)?;
                }
                let _ = poll(&mut [PollFd::new(self.descriptor(), PollFlags::POLLIN)], PollTimeout::NONE);
            }
        };
        let _ = thread::Builder::new().spawn(obey);
    }

    fn seen_by_group(&self) -> u64 {
        self.witness.as_ref().map_or(0, GroupWitness::signals_seen)
    }

    /// Leaves out what the kernel says about our own children, writes and limits.
    fn read(&mut self) -> Result<Vec<siginfo>> {
        let mut arrived = Vec::new();
        while let Some(details) = self.source.read_signal()? {
            let number = details.ssi_signo as c_int;
            let is_about_us = number == libc::SIGCHLD
                || details.ssi_pid == std::process::id()
                || number == libc::SIGXCPU && details.ssi_code == libc::SI_KERNEL;
            arrived.extend((!is_about_us).then_some(details));
        }
        Ok(arrived)
    }
}

/// What the signal itself shows, with or without a witness.
fn is_known_to(command: Pid, details: &siginfo) -> bool {
    // The terminal signals the whole group. Its hang-up goes to the session's leader alone.
    let from_terminal = details.ssi_code == libc::SI_KERNEL
        && matches!(details.ssi_signo as c_int, libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH);
    let from_command = details.ssi_pid == command.as_raw() as u32;
    from_command || from_terminal && getpgid(Some(command)) == Ok(getpgrp())
}

fn send(command: Pid, details: &siginfo) {
    let (pid, number) = (command.as_raw(), details.ssi_signo as c_int);
    // SAFETY: these take only numbers. nix has no real-time signals.
    unsafe {
        match details.ssi_code {
            libc::SI_QUEUE => libc::sigqueue(pid, number, libc::sigval { sival_ptr: details.ssi_ptr as _ }),
            _ => libc::kill(pid, number),
        }
    };
}
