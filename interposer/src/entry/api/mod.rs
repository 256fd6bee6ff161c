//! The exports behind `include/hipleak.h`, which describes them. Programs that were built with a
//! released header must keep working, so a changed prototype needs a new name.
//!
//! None of them starts a session: a process that never uses HIP leaves no file.

mod blocks;
mod check;
mod marks;
mod scopes;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, TryLockError};

use hipleak_recording::{Check, Effort, HandleId, Recording, ScopeId, Tracked};
use hipleak_sys::{SavedErrno, Uncancellable};

use hipleak_recording::secrets::scrub_text;

use self::marks::Marks;
use self::scopes::Scopes;
use crate::session::thread::THREAD;
use crate::session::{Session, started_session};

/// How the program labels its run. Before there is a recording, it waits here.
#[derive(Default)]
struct Labels {
    marks: Marks,
    scopes: Scopes,
}

/// Not `parking_lot`'s, whose shared queues a forked child may find locked.
static LABELS: Mutex<Option<Labels>> = Mutex::new(None);
/// Another thread held [`LABELS`] when this process was forked.
static LOCKED_FOR_GOOD: AtomicBool = AtomicBool::new(false);

/// Changes the labels, and brings the recording up to date. None where nothing is tracked.
fn relabel<T>(change: impl FnOnce(&mut Labels, Option<&'static Session>) -> T) -> Option<T> {
    let is_stopped = started_session().is_some_and(|session| !session.is_tracking());
    if is_stopped || LOCKED_FOR_GOOD.load(Ordering::Relaxed) {
        return None;
    }
    let _errno = SavedErrno::new();
    let mut labels = LABELS.lock().unwrap_or_else(PoisonError::into_inner);
    let (labels, session) = (labels.get_or_insert_default(), started_session());
    let result = change(labels, session);
    if let Some(session) = session {
        guarded(session, || {
            labels.marks.write(session.journal).and_then(|()| labels.scopes.write(session.journal))
        });
    }
    Some(result)
}

pub(super) fn guarded<T>(session: &Session, work: impl FnOnce() -> Tracked<T>) -> Option<T> {
    THREAD.with(|thread| session.guarded(thread, work))
}

/// A copy of the recording, made while no thread changes its tables.
pub fn copy_recording(session: &Session) -> anyhow::Result<Recording> {
    let _marks = LABELS.lock().unwrap_or_else(PoisonError::into_inner);
    let was_busy = THREAD.with(|thread| thread.busy.replace(true));
    let recording = session.tracker.paused(|| Recording::read(session.journal, false));
    THREAD.with(|thread| thread.busy.set(was_busy));
    recording
}

/// Records the labels that came before its first HIP call.
pub fn session_started() {
    relabel(|_, _| ());
}

/// Runs in the child of a `fork`.
pub fn forked() {
    if matches!(LABELS.try_lock(), Err(TryLockError::WouldBlock)) {
        LOCKED_FOR_GOOD.store(true, Ordering::Relaxed);
    }
}

pub(super) fn last_id() -> HandleId {
    started_session().map_or(HandleId::NONE, |session| session.tracker.mark())
}

/// The text at `label` without secrets, cut at the end of a character to at most `limit` bytes.
///
/// # Safety
/// `label` is null or a C string.
unsafe fn text(label: *const c_char, limit: usize) -> Option<String> {
    // SAFETY: the caller's contract.
    let bytes = (!label.is_null()).then(|| unsafe { CStr::from_ptr(label) })?.to_bytes();
    let mut text = scrub_text(&String::from_utf8_lossy(&bytes[..bytes.len().min(2 * limit)]));
    while text.len() > limit {
        text.pop();
    }
    Some(text)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_mark(label: *const c_char) -> HandleId {
    let last_id = last_id();
    // SAFETY: the header's contract.
    if let Some(label) = unsafe { text(label, marks::LABEL_BYTES) } {
        relabel(|labels, session| {
            if let Some(session) = session {
                THREAD.with(|thread| session.tracker.count(&thread.caller, Effort::Mark));
            }
            labels.marks.add(&label, moment(session, last_id));
        });
    }
    last_id
}

#[unsafe(no_mangle)]
extern "C" fn hipleak_v1_end_warmup() -> HandleId {
    let last_id = last_id();
    relabel(|labels, session| labels.marks.end_warm_up(moment(session, last_id))).unwrap_or(last_id)
}

/// The recording's time starts with the first HIP call.
fn moment(session: Option<&Session>, last_id: HandleId) -> marks::RunPosition {
    let (time_ns, call) =
        session.map_or((0, 0), |session| (session.journal.coarse_now_ns(), session.tracker.calls()));
    marks::RunPosition { time_ns, call, last_id }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_scope_begin(label: *const c_char) -> ScopeId {
    // SAFETY: the header's contract.
    let label = unsafe { text(label, scopes::LABEL_BYTES) };
    let id = label.and_then(|label| relabel(|labels, _| labels.scopes.id(label)));
    THREAD.with(|thread| thread.scope.replace(id.unwrap_or_default()))
}

#[unsafe(no_mangle)]
extern "C" fn hipleak_v1_scope_end(outer: ScopeId) {
    // A stray value must not pass for the scope of ignored handles.
    THREAD.with(|thread| thread.scope.set(if outer <= scopes::LAST_ID { outer } else { ScopeId::default() }));
}

#[unsafe(no_mangle)]
extern "C" fn hipleak_v1_ignore(handle: *const c_void) -> c_int {
    let ignore = |session: &Session| guarded(session, || session.tracker.ignore(handle.addr() as u64));
    started_session().and_then(ignore).unwrap_or(false).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_check(since: HandleId, until: HandleId, report: *mut *mut c_char) -> i64 {
    // SAFETY: the header's contract.
    unsafe { hipleak_v1_check_but(since, until, std::ptr::dangling(), 0, report) }
}

/// For the Python package: the same, but for the handles that have one of `count` addresses.
#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_check_but(
    since: HandleId,
    until: HandleId,
    addresses: *const u64,
    count: usize,
    report: *mut *mut c_char,
) -> i64 {
    let _restored = (SavedErrno::new(), Uncancellable::new());
    // SAFETY: both callers pass an array of that length.
    let (result, text) = check::check(unsafe { asked_check(since, until, addresses, count) });
    if !report.is_null() {
        // SAFETY: `strndup` reads only the text's bytes, and the header says that `report` is writable.
        unsafe {
            *report =
                text.map_or(std::ptr::null_mut(), |text| libc::strndup(text.as_ptr().cast(), text.len()))
        };
    }
    result
}

/// For the Python package, once a check has failed: the next one says what holds those handles.
#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_find_holders(
    since: HandleId,
    until: HandleId,
    addresses: *const u64,
    count: usize,
) {
    let _restored = (SavedErrno::new(), Uncancellable::new());
    // SAFETY: it passes an array of that length.
    let check = unsafe { asked_check(since, until, addresses, count) };
    let _ = std::panic::catch_unwind(|| crate::holders::find_for(check));
}

/// # Safety
/// There are `count` addresses.
unsafe fn asked_check(since: HandleId, until: HandleId, addresses: *const u64, count: usize) -> Check {
    // SAFETY: the caller's promise.
    let mut state = unsafe { std::slice::from_raw_parts(addresses, count) }.to_vec();
    state.sort_unstable();
    Check { since, until, state, freed: Vec::new() }
}
