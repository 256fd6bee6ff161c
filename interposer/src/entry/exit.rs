//! The end of the process, after every destructor and exit handler. It never calls HIP, whose own
//! state is gone by now.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering;

use hipleak_recording::{Recording, Source, Trouble};
use hipleak_render::at_exit;
use hipleak_report::Verdict;
use hipleak_sys::{Uncancellable, heap, mapping};

use crate::intercept::routing;
use crate::session::startup::startup;
use crate::session::thread::THREAD;
use crate::session::{FORKED, SESSION, STARTING, Session, TOO_LATE};

/// The exiting thread's own stack may be as small as 64 KiB.
const REPORT_STACK_BYTES: usize = 8 << 20;
/// Reading debug data takes memory, and running out of it would abort the program.
const REPORT_HEADROOM_BYTES: usize = 1 << 30;

/// Returns the exit status that should replace the program's.
pub fn finish(status: u8) -> Option<u8> {
    let _uncancellable = Uncancellable::new();
    // A forked child may find the loader's list locked for ever.
    if !FORKED.load(Ordering::Relaxed) {
        routing::note_missed_runtimes();
    }
    let inherited = TOO_LATE.swap(true, Ordering::Relaxed);
    let clean = match SESSION.get() {
        Some(Some(session)) if session.process.is_current() => session.finish(status),
        Some(Some(_)) => true,
        _ => inherited || !STARTING.load(Ordering::Relaxed),
    };
    if clean || status != 0 { None } else { startup().options().0.exitcode.filter(|&code| code != 0) }
}

impl Session {
    /// Returns whether the verdict is known to be clean.
    fn finish(&self, status: u8) -> bool {
        self.tracking.store(false, Ordering::Relaxed);
        if THREAD.with(|thread| thread.busy.get()) {
            // A signal handler called `exit` in the middle of a hook, which may hold any lock.
            self.journal.flag(Trouble::Interrupted);
            self.journal.mark_exited(status);
            return false;
        }
        let path = self.tracker.paused(|| {
            self.journal.mark_exited(status);
            self.destination.deliver(&self.options, self.journal)
        });
        if self.options.run.is_some() {
            return true;
        }
        let size = self.journal.size().unwrap_or(0) as usize;
        let obstacle = if hipleak_sys::sandbox::allows_files() {
            let is_short = heap::ran_out() || !mapping::has_address_space(REPORT_HEADROOM_BYTES + 4 * size);
            is_short.then_some("too little memory is left")
        } else {
            Some("the program's seccomp filter leaves no way")
        };
        if let Some(obstacle) = obstacle {
            let later = path.map(|path| format!("; run: {}", at_exit::report_command(&path)));
            if !self.options.quiet {
                startup().say(&format!("{obstacle} to report here{}", later.unwrap_or_default()));
            }
            return false;
        }
        stacker::grow(REPORT_STACK_BYTES, || self.report(path.as_deref()))
    }

    fn report(&self, path: Option<&Path>) -> bool {
        // Read through the mapping, each handle would be resident twice.
        let from_file = path.and_then(|path| Recording::read(&File::open(path).ok()?, false).ok());
        let recording = from_file.map_or_else(|| super::api::copy_recording(self), Ok);
        let Ok(recording) = recording.inspect_err(|error| startup().say(&format!("{error:#}"))) else {
            return false;
        };
        let color = startup().stderr.is_some_and(|stderr| stderr.is_terminal());
        let report = at_exit::report(&recording, path, &self.options, color);
        if !self.options.quiet {
            startup().print(&report.text);
        }
        let is_wanted = report.worth_keeping || self.options.trace || self.options.output.is_some();
        if let Some(path) = path.filter(|_| !is_wanted) {
            let _ = std::fs::remove_file(path);
        }
        report.verdict == Verdict::Clean
    }
}
