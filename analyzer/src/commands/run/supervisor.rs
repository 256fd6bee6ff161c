//! Stands between the command and whoever started us, so that neither can tell, and gathers the gaps
//! that only the command's parent can know.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use hipleak_recording::distress::Distress;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::descendants::Descendants;
use super::distress::Listener;
use super::gaps::Gaps;
use super::removals::RemovalWatch;
use super::signals::Relay;

const STRAGGLER_GRACE: Duration = Duration::from_secs(3);
/// Between two looks at the command's processes lies at least this, and this many times a look's cost.
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
const REST_PER_LOOK: u32 = 50;

pub struct Supervisor {
    pub listener: Listener,
    removals: RemovalWatch,
    relay: Relay,
    descendants: Option<Descendants>,
    next_look: Instant,
    gaps: Gaps,
}

#[derive(Default)]
struct Reaped {
    command_status: Option<ExitStatus>,
    children_remain: bool,
}

impl Supervisor {
    /// Blocks signals, and so must come before any thread starts.
    pub fn new(removals: RemovalWatch) -> Result<Supervisor> {
        // Orphans become ours, which shows a background process before it has begun to record.
        let _ = prctl::set_child_subreaper(true);
        Ok(Supervisor {
            relay: Relay::new()?,
            listener: Listener::open()?,
            removals,
            descendants: Descendants::new(),
            next_look: Instant::now() + LOOK_INTERVAL,
            gaps: Gaps::default(),
        })
    }

    pub fn start(&mut self, command: &mut Command) -> io::Result<Pid> {
        // SAFETY: it is a plain system call, and the one way to pass SIGKILL on.
        unsafe { command.pre_exec(|| prctl::set_pdeathsig(Signal::SIGKILL).or(Ok(()))) };
        self.relay.hide_from(command);
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        // The witness is read through `/proc` too.
        if self.descendants.is_some() {
            self.relay.watch_group();
        }
        Ok(pid)
    }

    /// Returns the command's status. `on_sigterm` runs once, before the signal is passed on.
    pub fn wait_for(&mut self, command: Pid, on_sigterm: impl FnOnce()) -> Result<ExitStatus> {
        let mut on_sigterm = Some(on_sigterm);
        loop {
            self.wait_for_news()?;
            self.relay.pass_on(command, || on_sigterm.take().into_iter().for_each(|notify| notify()))?;
            if let Some(status) = self.reap(Some(command)).command_status {
                self.relay.command_has_ended(status)?;
                return Ok(status);
            }
        }
    }

    /// Waits briefly for what the command left running. Returns whether some of it still runs.
    pub fn wait_for_stragglers(&mut self, still_recording: impl Fn() -> bool) -> Result<bool> {
        let deadline = Instant::now() + STRAGGLER_GRACE;
        loop {
            let stragglers = self.stragglers();
            if stragglers.is_empty() && !still_recording() {
                return Ok(false);
            }
            if self.relay.interruption()?.is_some() || Instant::now() >= deadline {
                self.gaps.extend(stragglers);
                return Ok(true);
            }
            self.wait_for_news()?;
        }
    }

    fn stragglers(&mut self) -> Vec<Distress> {
        // One look can miss a process that forks and exits meanwhile, as a daemon does.
        for _ in 0..2 {
            if !self.reap(None).children_remain {
                break;
            }
            let Some(descendants) = &mut self.descendants else {
                return vec![Gaps::of_our_own("the command left processes running")];
            };
            descendants.look();
            let running: Vec<_> = descendants.still_running().collect();
            if !running.is_empty() {
                return running;
            }
        }
        Vec::new()
    }

    pub fn finish(mut self) -> Gaps {
        self.hear_processes();
        self.relay.let_interruptions_through();
        self.gaps.extend(self.descendants.into_iter().flat_map(Descendants::into_unwatched));
        self.gaps.extend(self.removals.finish().map(Gaps::of_our_own));
        self.gaps
    }

    fn wait_for_news(&mut self) -> Result<()> {
        let sources = [self.relay.descriptor(), self.listener.descriptor()];
        let sources = sources.into_iter().chain(self.removals.descriptor());
        let mut sources: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        let rest = self.next_look.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
        match poll(&mut sources, PollTimeout::try_from(rest)?) {
            Ok(_) | Err(nix::Error::EINTR) => self.hear_processes(),
            Err(error) => return Err(error.into()),
        }
        if Instant::now() >= self.next_look {
            let cpu_time = || Duration::from_nanos(hipleak_sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID));
            let before = cpu_time();
            self.descendants.iter_mut().for_each(Descendants::look);
            self.next_look = Instant::now() + LOOK_INTERVAL.max((cpu_time() - before) * REST_PER_LOOK);
        }
        Ok(())
    }

    fn hear_processes(&mut self) {
        self.removals.drain();
        while let Some(mut message) = self.listener.receive() {
            match message.recording_in_new_folder.take() {
                Some(name) => self.removals.folder_came_back_for(name),
                None => self.gaps.extend([message]),
            }
        }
    }

    /// Collects every child that has ended, orphans included.
    fn reap(&mut self, command: Option<Pid>) -> Reaped {
        let (mut reaped, mut status) = (Reaped::default(), 0);
        loop {
            // SAFETY: `status` is a valid place. nix's wrapper fails on a death by a real-time signal.
            match Pid::from_raw(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) }) {
                pid if pid.as_raw() <= 0 => return Reaped { children_remain: pid.as_raw() == 0, ..reaped },
                pid if Some(pid) == command => reaped.command_status = Some(ExitStatus::from_raw(status)),
                pid => self.relay.child_was_reaped(pid),
            }
        }
    }
}
