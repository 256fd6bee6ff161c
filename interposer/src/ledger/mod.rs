//! Watches what goes on below HIP: the kernel driver's blocks, HSA's pieces of them, and scratch.
//!
//! None of it starts a session, since a process that never calls HIP must leave no file.

mod backlog;
mod gpus;
mod kfd;
mod names;
mod pieces;
mod requester;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use gpus::device_sizes;
pub use kfd::{hands_out, was_refused};
pub use pieces::{cuts_piece, for_purpose, frees_piece, returns_descriptor};

use self::backlog::Backlog;
use self::names::Names;
use crate::session::thread::THREAD;
use crate::session::{self, Session};
use hipleak_recording::{Place, Tracked};
use hipleak_sys::SavedErrno;
use hipleak_tracker::DriverEvent;

/// A forked child starts with a new one, since the driver gives it nothing of its parent's. The
/// locks are the standard library's, which keep no table that a child could find locked.
#[derive(Default)]
struct Watch {
    /// Held around a call to the driver and its record, since the driver reuses a freed block's
    /// name at once. The driver serves one such call of a process at a time anyway.
    driver_call: Mutex<Names>,
    backlog: Mutex<Backlog>,
    has_backlog: AtomicBool,
    /// The driver's ids, in the order in which HSA opened them.
    gpus: Mutex<Vec<u32>>,
}

static WATCH: AtomicPtr<Watch> = AtomicPtr::new(ptr::null_mut());

/// What HSA is doing on a thread, which says what a block that it takes is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Other,
    Piece,
    Code,
    Physical,
    /// With the launch that needs it.
    Scratch(Option<Place>),
}

thread_local! {
    static PURPOSE: Cell<Purpose> = const { Cell::new(Purpose::Other) };
    /// This module's code is running. A signal handler that comes back here must not wait for it.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

fn watch() -> &'static Watch {
    let mut watch = WATCH.load(Ordering::Acquire);
    if watch.is_null() {
        let new = Box::into_raw(Box::default());
        watch = WATCH.compare_exchange(watch, new, Ordering::AcqRel, Ordering::Acquire).err().unwrap_or(new);
    }
    // SAFETY: it comes from a box that is never freed.
    unsafe { &*watch }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` unless tracking has stopped, or the thread is here already.
fn enter<T>(work: impl FnOnce() -> T) -> Option<T> {
    if session::has_stopped() || INSIDE.replace(true) {
        return None;
    }
    let result = work();
    INSIDE.set(false);
    Some(result)
}

/// Gives an event to the ledger, or keeps it until there is one. `describe` gets the session where
/// it may capture a stack. Neither a panic nor `errno` escapes.
fn report(describe: impl FnOnce(Option<&Session>) -> Tracked<DriverEvent>) {
    let is_busy = THREAD.with(|thread| thread.busy.get());
    if let Some(session) = session::started_session().filter(|_| !is_busy) {
        THREAD.with(|thread| {
            session.guarded(thread, || {
                replay_backlog(session)?;
                apply(session, describe(Some(session))?)
            })
        });
        return;
    }
    let _errno = SavedErrno::new();
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let Ok(event) = describe(None) else { return };
        let mut backlog = lock(&watch().backlog);
        watch().has_backlog.store(true, Ordering::SeqCst);
        let session = session::started_session();
        backlog.add(event, session.is_some());
        drop(backlog);
        if let Some(session) = session.filter(|_| !is_busy) {
            THREAD.with(|thread| session.guarded(thread, || replay_backlog(session)));
        }
    }));
}

pub fn report_plain(event: DriverEvent) {
    enter(|| report(|_| Ok(event)));
}

#[inline]
fn replay_backlog(session: &Session) -> Tracked {
    if !watch().has_backlog.load(Ordering::SeqCst) {
        return Ok(());
    }
    let mut backlog = lock(&watch().backlog);
    let replayed = backlog.drain().try_for_each(|event| apply(session, event));
    watch().has_backlog.store(false, Ordering::SeqCst);
    replayed
}

#[inline]
fn apply(session: &Session, event: DriverEvent) -> Tracked {
    let now_ns = match event {
        DriverEvent::Scratch(_) => session.journal.exact_now_ns(),
        DriverEvent::QueueCreated { .. } | DriverEvent::BlockAllocated { .. } => {
            ask_to_hear_of_exit();
            session.journal.coarse_now_ns()
        }
        _ => session.journal.coarse_now_ns(),
    };
    THREAD.with(|thread| session.tracker.driver_event(&thread.caller, event, now_ns))
}

/// Exit handlers run in reverse order, so this one comes before those of a runtime that is in use.
fn ask_to_hear_of_exit() {
    extern "C" fn exit_began() {
        kfd::look_at_descriptors();
        report_plain(DriverEvent::ExitBegan);
    }

    static ASKED: AtomicBool = AtomicBool::new(false);
    if !ASKED.swap(true, Ordering::Relaxed) {
        let _no_fork = hipleak_sys::fork::NoFork::enter();
        // SAFETY: the handler has the prototype that libc expects, and we are never unloaded.
        unsafe { libc::atexit(exit_began) };
    }
}

/// Takes in what the driver did before the first HIP call.
pub fn session_started() {
    let Some(session) = session::started_session() else { return };
    enter(|| THREAD.with(|thread| session.guarded(thread, || replay_backlog(session))));
}

/// For work whose start and end are told apart.
pub fn set_purpose(purpose: Purpose) {
    PURPOSE.set(purpose);
}

/// The hooked call that the thread is in, and its stack. None where that cannot be had.
pub fn place_here() -> Option<Place> {
    let session = session::started_session()?;
    THREAD.with(|thread| {
        let place = || requester::place_in(session, thread.call.get().unwrap_or_default());
        if thread.busy.get() { None } else { session.guarded(thread, place) }
    })
}

pub fn forked() {
    WATCH.store(ptr::null_mut(), Ordering::Relaxed);
}

fn is_in_call() -> bool {
    THREAD.with(|thread| thread.call.get().is_some())
}
