//! The process's state. It begins with the first hooked call, and stops at a fault, a fork or the exit.

mod calls;
pub mod destination;
pub mod startup;
pub mod thread;

use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use self::thread::{THREAD, Thread};
use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;
use hipleak_recording::options::Options;
use hipleak_recording::{Note, Trouble};
use hipleak_sys::fork::{self, ProcessIdentity};
use hipleak_sys::{SavedErrno, Uncancellable};
use hipleak_tracker::{SearchCue, Tracker};
use hipleak_unwind::{LentStack, Unwinder};

use self::calls::Calls;
use self::destination::Destination;
use self::startup::startup;

/// The thread that makes the first call may have a stack as small as 64 KiB.
const START_NEEDS_BYTES: usize = 256 << 10;
/// valgrind takes a shorter jump for a large frame, and not for another stack.
const START_STACK_BYTES: usize = 4 << 20;

/// Everything that exists once the process has used HIP. It is never dropped.
pub struct Session {
    pub options: Options,
    pub journal: &'static Journal,
    pub stacks: Unwinder,
    pub tracker: Tracker,
    pub calls: Calls,
    pub destination: Destination,
    /// Cleared by a fault, at exit, and in a forked child.
    pub tracking: &'static AtomicBool,
    pub process: ProcessIdentity,
}

/// None where even a session in memory could not be had.
pub static SESSION: OnceLock<Option<Session>> = OnceLock::new();
pub static STARTING: AtomicBool = AtomicBool::new(false);
/// No session may start: the process has exited, or was forked while its parent started one.
pub static TOO_LATE: AtomicBool = AtomicBool::new(false);
pub static FORKED: AtomicBool = AtomicBool::new(false);
/// Gives the stack of the call that this thread works for, where a framework has such threads.
pub static LENT_STACK: OnceLock<fn() -> Option<&'static LentStack>> = OnceLock::new();
static ON_NEWS: OnceLock<fn(&'static Session, SearchCue)> = OnceLock::new();
static ON_START: OnceLock<fn()> = OnceLock::new();

/// For those who keep what happens before there is a session.
pub fn on_start(started: fn()) {
    let _ = ON_START.set(started);
}

/// For whoever acts on what the tracker has noticed. It is called with no lock held.
pub fn on_news(hear: fn(&'static Session, SearchCue)) {
    let _ = ON_NEWS.set(hear);
}

#[cold]
fn pass_on(cue: SearchCue) {
    if let Some((hear, session)) =
        ON_NEWS.get().zip(started_session()).filter(|(_, session)| session.is_tracking())
    {
        let _uncancellable = Uncancellable::new();
        let _ = panic::catch_unwind(AssertUnwindSafe(|| hear(session, cue)));
    }
}

/// The session, started if need be. None means that calls pass through.
#[inline]
pub fn session() -> Option<&'static Session> {
    let session = match SESSION.get() {
        Some(session) => session,
        None => start_session(),
    };
    session.as_ref().filter(|session| session.is_tracking())
}

#[cold]
fn start_session() -> &'static Option<Session> {
    if TOO_LATE.load(Ordering::Relaxed) || THREAD.with(|thread| thread.busy.replace(true)) {
        return &None;
    }
    let _restored = (SavedErrno::new(), Uncancellable::new());
    STARTING.store(true, Ordering::SeqCst);
    let session = SESSION.get_or_init(|| {
        panic::set_hook(Box::new(|panic| startup().say(&format!("internal fault: {panic}"))));
        // With no room for a stack, it fails at its first step, and says so.
        let start = || match hipleak_sys::mapping::has_address_space(2 * START_STACK_BYTES) {
            true => stacker::maybe_grow(START_NEEDS_BYTES, START_STACK_BYTES, Session::start),
            false => Session::start(),
        };
        panic::catch_unwind(start).ok().flatten()
    });
    THREAD.with(|thread| thread.busy.set(false));
    if let Some(started) = ON_START.get() {
        started();
    }
    session
}

/// The session, tracking or not, if a HIP call has started one.
pub fn started_session() -> Option<&'static Session> {
    SESSION.get()?.as_ref()
}

/// Safe in a signal handler, and in the child of a `fork` or `vfork`, for which it does nothing.
pub fn announce(leaving: hipleak_recording::Leaving) {
    if let Some(session) = started_session().filter(|session| session.process.is_current()) {
        session.journal.announce(leaving);
    }
}

/// Whether calls pass through from now on.
#[inline]
pub fn has_stopped() -> bool {
    match SESSION.get() {
        Some(session) => !session.as_ref().is_some_and(Session::is_tracking),
        None => TOO_LATE.load(Ordering::Relaxed),
    }
}

pub fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

pub fn has_tried_to_start() -> bool {
    STARTING.load(Ordering::SeqCst)
}

/// Says that we do not see everything, even if that is all that the recording will hold.
pub fn note_gap(reason: String) {
    if let Some(session) = session() {
        THREAD.with(|thread| session.guarded(thread, || session.journal.note(&Note::Gap { reason })));
    }
}

/// A call that was passed through has created a handle. In a forked child that is news to the
/// parent's recording; otherwise the recording already says why tracking stopped.
pub fn note_unseen_creation() {
    match SESSION.get() {
        Some(Some(session)) if !session.process.is_current() && !startup::is_forked_to_die() => {
            session.journal.flag(Trouble::ForkedChild)
        }
        _ => {}
    }
}

/// Runs in the child of a `fork`. Locks that other threads held stay held there, so the child of
/// a process that has used HIP never enters the tracker.
pub fn forked() {
    FORKED.store(true, Ordering::Relaxed);
    match SESSION.get() {
        Some(Some(session)) => session.tracking.store(false, Ordering::Relaxed),
        _ => TOO_LATE.store(STARTING.load(Ordering::SeqCst), Ordering::Relaxed),
    }
}

impl Session {
    fn start() -> Option<Session> {
        let (options, errors) = startup().options();
        for error in &errors {
            startup().say(&format!("{error:#}"));
        }
        let process = startup::describe_process();
        let opened = hipleak_sys::heap::set_reserve_aside()
            .and_then(|()| Ok((fork::flag_cleared_by_fork()?, ProcessIdentity::current()?)))
            .and_then(|flags| Ok((flags, Destination::open(&options, &process)?)));
        let ((tracking, identity), (destination, journal)) = opened
            .inspect_err(|error| {
                destination::cry_for_help(&options, &format!("cannot track at all: {error}"))
            })
            .ok()?;
        let journal = &*Box::leak(Box::new(journal));
        let tracker = Tracker::new(journal).inspect_err(|&trouble| journal.flag(trouble)).ok()?;
        tracking.store(true, Ordering::Relaxed);
        Some(Session {
            stacks: Unwinder::new(journal, options.depth),
            tracker: tracker.tracing(options.trace),
            calls: Calls::default(),
            options,
            journal,
            destination,
            tracking,
            process: identity,
        })
    }

    #[inline]
    pub fn is_tracking(&self) -> bool {
        self.tracking.load(Ordering::Relaxed)
    }

    /// Runs our own code inside the program. It keeps `errno`, and turns a panic or a [`Trouble`]
    /// into a gap, after which calls pass through.
    #[inline]
    pub fn guarded<T>(&self, thread: &Thread, work: impl FnOnce() -> Tracked<T>) -> Option<T> {
        if !self.is_tracking() {
            return None;
        }
        let _errno = SavedErrno::new();
        if thread.busy.replace(true) {
            // Going on could wait for a lock that this very thread holds.
            self.stop(Trouble::Interrupted);
            return None;
        }
        let result = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Trouble::Fault));
        thread.busy.set(false);
        let result = if hipleak_sys::heap::ran_out() { Err(Trouble::NoRoom) } else { result };
        let result = result.map_err(|trouble| self.stop(trouble)).ok();
        if let Some(cue) = thread.caller.take_cue() {
            pass_on(cue);
        }
        result
    }

    #[cold]
    fn stop(&self, trouble: Trouble) {
        self.journal.flag(trouble);
        // Saying so allocates, which a signal handler must not.
        if self.tracking.swap(false, Ordering::Relaxed) && trouble != Trouble::Interrupted {
            startup().say(trouble.explanation());
        }
    }
}

#[cfg(test)]
mod tests {
    use hipleak_recording::Recording;

    use super::*;

    #[test]
    fn a_panic_becomes_a_gap_and_stops_tracking() {
        let session = Session::start().unwrap();
        std::fs::remove_file(&session.journal.file.as_ref().unwrap().path).unwrap();
        THREAD.with(|thread| {
            assert_eq!(session.guarded(thread, || Ok(1)), Some(1));
            assert_eq!(session.guarded(thread, || -> Tracked { panic!("a fault of ours") }), None);
            assert!(!thread.busy.get());
            assert_eq!(session.guarded(thread, || Ok(2)), None);
        });
        let recording = Recording::read(session.journal, false).unwrap();
        assert_eq!(Vec::from_iter(recording.troubles()), [Trouble::Fault]);
    }
}
