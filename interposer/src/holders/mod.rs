//! Says what keeps a Python program's memory alive. This file decides when to look.
//!
//! Whenever a search runs, the main thread has a call pending that waits for it. So the interpreter
//! never shuts down under one.

mod collector;
mod interpreter;
mod search;
mod searcher;

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use hipleak_recording::Check;
use hipleak_sys::{SavedErrno, Uncancellable};
use hipleak_tracker::SearchCue;

use self::interpreter::{PyObject, Python, python};
use self::search::Request;
use crate::session::{Session, started_session};

static IS_CALL_PENDING: AtomicBool = AtomicBool::new(false);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);
/// What the pending call is to search for.
static DEFERRED: Mutex<Option<Request>> = Mutex::new(None);

/// Runs inside a hook, which holds no lock of ours.
pub fn hear(session: &'static Session, cue: SearchCue) {
    let Some(python) = python() else { return };
    let request = match cue {
        SearchCue::NewSite => {
            collector::watch(session);
            None
        }
        SearchCue::Climb { site, count } => Some(Request::Climb { site, count }),
        SearchCue::RanOut => {
            collector::ran_out();
            Some(Request::OutOfMemory)
        }
    };
    if !session.options.holders || HAS_ENDED.load(SeqCst) {
        return;
    }
    let request = request.filter(|request| searcher::is_due(session, request));
    if request.is_none() && searcher::is_registered() || !expect_call(python) {
        return;
    }
    let (is_main, has_gil) =
        (hipleak_sys::thread_id() == std::process::id(), python.is_held_by_this_thread());
    // A failure's exception will unwind the frames whose variables hold the memory.
    let can_wait = is_main && (has_gil || cue != SearchCue::RanOut);
    match request {
        None => {}
        Some(_) if can_wait => *DEFERRED.lock().unwrap_or_else(PoisonError::into_inner) = request,
        Some(_) => {
            searcher::start(session, python, request, Some(at_exit));
            if !has_gil {
                searcher::wait_briefly();
            }
        }
    }
}

fn expect_call(python: &Python) -> bool {
    IS_CALL_PENDING.swap(true, SeqCst) || {
        let is_queued = python.call_soon(between_instructions);
        IS_CALL_PENDING.store(is_queued, SeqCst);
        is_queued
    }
}

/// A program's own check has failed. Its thread does not have the GIL.
pub fn find_for(check: Check) {
    let ready = python().filter(|python| !python.is_held_by_this_thread() && expect_call(python));
    if let Some((session, python)) = tracking_session().zip(ready) {
        search_now(session, python, Some(Request::Check(check)));
    }
}

fn tracking_session() -> Option<&'static Session> {
    started_session().filter(|session| session.is_tracking())
}

fn search_now(session: &'static Session, python: &'static Python, request: Option<Request>) {
    searcher::wait();
    if request.is_some() || session.options.holders && !searcher::is_registered() {
        searcher::start(session, python, request, session.options.holders.then_some(at_exit));
        searcher::wait();
    }
}

/// # Safety
/// Python has called the caller.
unsafe fn pause_for(request: Option<Request>) {
    let _restored = (SavedErrno::new(), Uncancellable::new());
    if let Some((session, python)) = tracking_session().zip(python()) {
        let search = AssertUnwindSafe(|| search_now(session, python, request));
        // SAFETY: the caller's promise.
        unsafe { python.without_gil(|| drop(catch_unwind(search))) };
    }
}

extern "C-unwind" fn between_instructions(_: *mut c_void) -> c_int {
    IS_CALL_PENDING.store(false, SeqCst);
    // A forked child may find the lock held.
    if tracking_session().is_some() {
        let request = DEFERRED.lock().unwrap_or_else(PoisonError::into_inner).take();
        // SAFETY: it is a pending call.
        unsafe { pause_for(request) };
    }
    0
}

extern "C-unwind" fn at_exit(_: PyObject, _: PyObject) -> PyObject {
    HAS_ENDED.store(true, SeqCst);
    // SAFETY: `atexit` calls it, with the GIL, and before the interpreter counts as shut down.
    unsafe {
        pause_for(Some(Request::Exit));
        python().map_or(0, |python| python.none())
    }
}
