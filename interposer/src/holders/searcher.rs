//! The thread that searches. It lives for one search, and has none of the program's signal handlers,
//! tracers or modes of a framework, which would all run on the program's own threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hipleak_recording::{Note, SiteSlot};
use rustc_hash::FxHashMap;

use super::interpreter::{Callback, Python};
use super::search::{self, Request, TIME_LIMIT};
use crate::session::Session;
use crate::session::thread::THREAD;

const STACK_BYTES: usize = 8 << 20;
/// A thread that has the GIL may be waiting for a lock that the one inside a hook holds.
const WAIT_FOR_GIL: Duration = Duration::from_secs(1);
/// Searches take this long and a tenth of the run.
const ALLOWANCE: Duration = Duration::from_millis(500);
const MANY_HANDLES: u64 = 16;
const FREE_FAILURES: u32 = 2;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Idle,
    Starting,
    Searching,
}

#[derive(Default)]
struct State {
    phase: Phase,
    is_registered: bool,
    has_failed: bool,
    spent: Duration,
    spent_on_first_looks: Duration,
    failures: u32,
    /// How many handles each site had when it was last looked at.
    counts: FxHashMap<SiteSlot, u64>,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);
static CHANGED: Condvar = Condvar::new();

fn lock() -> MutexGuard<'static, Option<State>> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn change<T>(work: impl FnOnce(&mut State) -> T) -> T {
    let result = work(lock().get_or_insert_default());
    CHANGED.notify_all();
    result
}

/// Returns whether the phase is over.
fn wait_while(phase: Phase, limit: Duration) -> bool {
    let lasts = |state: &mut Option<State>| state.as_ref().is_some_and(|state| state.phase == phase);
    CHANGED.wait_timeout_while(lock(), limit, lasts).is_ok_and(|(_, wait)| !wait.timed_out())
}

/// For a thread inside a hook, which may hold an allocator's lock.
pub fn wait_briefly() {
    if wait_while(Phase::Starting, WAIT_FOR_GIL) {
        wait_while(Phase::Searching, 2 * TIME_LIMIT);
    }
}

pub fn wait() {
    wait_while(Phase::Starting, 2 * TIME_LIMIT);
    wait_while(Phase::Searching, 12 * TIME_LIMIT);
}

pub fn is_registered() -> bool {
    change(|state| state.is_registered)
}

/// Whether a search that nobody has asked for is worth its pause.
pub fn is_due(session: &Session, request: &Request) -> bool {
    let share = Duration::from_nanos(session.journal.coarse_now_ns() / 10);
    change(|state| match *request {
        Request::Climb { site, count } if count >= 4 && count <= 1 + state.seen(site) * 9 / 8 => false,
        _ if state.is_first_look(request) && state.spent_on_first_looks < TIME_LIMIT + share => true,
        Request::OutOfMemory if state.failures < FREE_FAILURES => true,
        _ => state.spent < ALLOWANCE + share,
    })
}

impl State {
    fn seen(&self, site: SiteSlot) -> u64 {
        self.counts.get(&site).copied().unwrap_or(0)
    }

    /// Whether a site has many handles and was never looked at with as many. That has time of its
    /// own, so that earlier climbs do not crowd it out.
    fn is_first_look(&self, request: &Request) -> bool {
        matches!(*request, Request::Climb { site, count } if count >= MANY_HANDLES && self.seen(site) < MANY_HANDLES * 3 / 4)
    }
}

/// Does nothing while a search runs. The first that is given `at_exit` has Python call that.
pub fn start(
    session: &'static Session,
    python: &'static Python,
    request: Option<Request>,
    at_exit: Option<Callback>,
) {
    let Some(at_exit) = change(|state| {
        (state.phase == Phase::Idle).then(|| {
            state.phase = Phase::Starting;
            at_exit.filter(|_| !std::mem::replace(&mut state.is_registered, true))
        })
    }) else {
        return;
    };
    let work = move || {
        let request = request.as_ref();
        let (began, mut counts) = (Instant::now(), FxHashMap::default());
        let outcome = python.with_gil(|gil| {
            change(|state| state.phase = Phase::Searching);
            gil.paused(|| {
                at_exit.map(|callback| gil.call_at_exit(callback)).transpose()?;
                counts = request
                    .map(|request| search::run(session, gil, request))
                    .transpose()?
                    .unwrap_or_default();
                Ok(())
            })
        });
        end(session, outcome, |state| {
            // A busy machine must neither lose a first look, nor spend its whole run on the others.
            if request.is_some_and(|request| state.is_first_look(request)) {
                state.spent_on_first_looks +=
                    Duration::from_nanos(hipleak_sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID));
            } else {
                state.spent += began.elapsed();
            }
            state.counts.extend(counts);
            state.failures += u32::from(matches!(request, Some(Request::OutOfMemory)));
        });
    };
    let thread = std::thread::Builder::new().name("hipleak".into()).stack_size(STACK_BYTES);
    if let Err(error) = without_signals(|| thread.spawn(work)) {
        end(session, Err(error.to_string()), |_| ());
    }
}

fn end(session: &Session, outcome: Result<(), String>, account: impl FnOnce(&mut State)) {
    if let Err(cause) = outcome
        && !change(|state| std::mem::replace(&mut state.has_failed, true))
    {
        let text =
            format!("A search for what holds memory in Python failed ({cause}), so holders may be missing");
        THREAD.with(|thread| session.guarded(thread, || session.journal.note(&Note::Remark { text })));
    }
    change(|state| {
        account(state);
        state.phase = Phase::Idle;
    });
}

/// A new thread inherits the mask, and must not take a signal that is to wake one of the program's.
fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are valid for the writes, and any bytes are a set.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
