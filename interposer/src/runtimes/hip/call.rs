//! One hooked call on its way through: what happens before the real function, and after it.

use std::sync::atomic::{AtomicBool, Ordering};

use hipleak_recording::Tracked;
use hipleak_recording::{CallId, Note, Place, StackId};
use hipleak_tracker::thread::Thread;
use hipleak_tracker::{Device, Pending, Surprise};
use hipleak_unwind::Registers;

use super::runtime::Runtime;
use super::table::{ROWS, Row};
use super::unknown_calls::plain_name;
use super::{SUCCESS, Status};
use crate::session::{self, Session};

/// How many calls leave the clock alone after two that came within one of its ticks.
const UNTIMED_CALLS: u8 = 15;

static NAME_IS_NOTED: [AtomicBool; ROWS.len()] = [const { AtomicBool::new(false) }; ROWS.len()];
static GAP_IS_NOTED: [AtomicBool; ROWS.len()] = [const { AtomicBool::new(false) }; ROWS.len()];

pub struct Call<'a> {
    pub session: &'static Session,
    pub runtime: &'static Runtime,
    pub thread: &'a Thread,
    /// Valid after the real function.
    pub status: Status,
    row: Row,
    visit: Visit<'a>,
    /// The hook's own frame, so that a capture has no more of ours to step.
    start: Registers,
    origin: Option<Origin>,
    /// A release takes effect when the program asks for it, however long the runtime then waits.
    deferred_ns: u64,
    first_pending: Pending,
    more_pending: Vec<Pending>,
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub place: Place,
    /// The runtime is calling itself, or ends a callback of the program's with a jump to us.
    pub is_runtime: bool,
    /// It is the latter, as far as one can tell: the runtime's call went through a pointer.
    pub is_callback: bool,
}

/// Calls `real` exactly once, whatever happens to us.
#[inline(always)]
pub fn intercept(
    runtime: &'static Runtime,
    row: Row,
    creates: bool,
    has_no_effect: impl FnOnce(&Session) -> bool,
    before: impl FnOnce(&mut Call) -> Tracked,
    real: impl FnOnce() -> Status,
    after: impl FnOnce(&mut Call) -> Tracked,
) -> Status {
    let Some(session) = session::session() else {
        let status = real();
        if creates && status == SUCCESS {
            session::note_unseen_creation();
        }
        return status;
    };
    let thread = Thread::current();
    let visit = Visit { thread, outer: thread.call.get() };
    // Launches and copies come by the million, and nearly all of them take this way.
    if has_no_effect(session) && runtime.is_noted() && NAME_IS_NOTED[row as usize].load(Ordering::Relaxed) {
        visit.enter_without_stack(session, row);
        return real();
    }
    let mut call = Call {
        session,
        runtime,
        thread,
        status: SUCCESS,
        row,
        visit,
        start: Registers::here(),
        origin: None,
        deferred_ns: 0,
        first_pending: Pending::default(),
        more_pending: Vec::new(),
    };
    session.guarded(thread, || {
        runtime.note(session)?;
        before(&mut call)?;
        call.enter()
    });
    let status = real();
    call.status = status;
    session.guarded(thread, || {
        call.settle(status == SUCCESS)?;
        after(&mut call)
    });
    status
}

fn id_of(row: Row) -> CallId {
    CallId(row as u16 + 1)
}

/// A thread's stay in a hooked call. It ends also when an exception or a cancellation unwinds.
struct Visit<'a> {
    thread: &'a Thread,
    /// The hooked call that this one is inside.
    outer: Option<Place>,
}

impl Visit<'_> {
    #[inline]
    fn enter_without_stack(&self, session: &Session, row: Row) {
        if self.outer.is_some() {
            return;
        }
        self.thread.call.set(Some(Place::new(id_of(row), StackId(0))));
        // Or a loaded model, killed after hours of launches, would seem to have grown all its life.
        let untimed = self.thread.untimed_calls.get().checked_sub(1).unwrap_or_else(|| {
            let has_ticked = session.journal.still_running_at(session.journal.coarse_now_ns());
            if has_ticked { 0 } else { UNTIMED_CALLS }
        });
        self.thread.untimed_calls.set(untimed);
    }
}

impl Drop for Visit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.thread.call.set(self.outer);
        if self.thread.touched_vram.get() && self.outer.is_none() {
            crate::ledger::call_ended();
        }
    }
}

impl Call<'_> {
    fn name(&self) -> &'static str {
        plain_name(ROWS[self.row as usize].name)
    }

    /// Tells whatever runs inside the real function which call it serves.
    #[inline]
    fn enter(&mut self) -> Tracked {
        match self.origin {
            Some(origin) if origin.is_runtime && !origin.is_callback && self.visit.outer.is_some() => {}
            Some(origin) => self.thread.call.set(Some(origin.place)),
            None => self.visit.enter_without_stack(self.session, self.row),
        }
        if NAME_IS_NOTED[self.row as usize].load(Ordering::Relaxed) { Ok(()) } else { self.note_name() }
    }

    #[cold]
    fn note_name(&self) -> Tracked {
        self.session.journal.note(&Note::Call { id: id_of(self.row), name: self.name().to_owned() })?;
        NAME_IS_NOTED[self.row as usize].store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Captures the stack, if that has not been done.
    #[inline]
    pub fn origin(&mut self) -> Tracked<Origin> {
        if let Some(origin) = self.origin {
            return Ok(origin);
        }
        let stack = self.session.stacks.capture_from(self.start)?;
        // A function that ends by jumping to another leaves no frame, so the stack is the outer call's.
        let is_runtime = self.runtime.contains(stack.caller)
            || self.visit.outer.is_some_and(|outer| outer.stack() == stack.id);
        let is_callback = is_runtime && self.runtime.called_through_pointer(stack.caller);
        Ok(*self.origin.insert(Origin {
            place: Place::new(id_of(self.row), stack.id),
            is_runtime,
            is_callback,
        }))
    }

    pub fn device(&self, ordinal: i32) -> Device {
        Device { runtime: self.runtime.id, ordinal: i16::try_from(ordinal).unwrap_or(-1).max(-1) }
    }

    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.session.journal.coarse_now_ns()
    }

    /// Keeps a claim or a suspicion until the runtime has answered.
    #[inline]
    pub fn defer(&mut self, pending: Pending) {
        if self.first_pending.is_empty() {
            (self.first_pending, self.deferred_ns) = (pending, self.now_ns());
        } else {
            self.more_pending.push(pending);
        }
    }

    #[inline]
    fn settle(&mut self, accepted: bool) -> Tracked {
        if self.first_pending.is_empty() {
            return Ok(());
        }
        let first = std::mem::take(&mut self.first_pending);
        self.settle_one(first, accepted)?;
        if self.more_pending.is_empty() {
            return Ok(());
        }
        std::mem::take(&mut self.more_pending)
            .into_iter()
            .try_for_each(|next| self.settle_one(next, accepted))
    }

    #[inline]
    fn settle_one(&self, pending: Pending, accepted: bool) -> Tracked {
        let tracker = &self.session.tracker;
        if !accepted {
            return tracker.refused(pending);
        }
        match tracker.accepted(pending, self.runtime.has_only_known_calls(), self.deferred_ns)? {
            Some(Surprise) => self.note_unseen_handle(),
            None => Ok(()),
        }
    }

    #[cold]
    fn note_unseen_handle(&self) -> Tracked {
        if GAP_IS_NOTED[self.row as usize].swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let reason = format!(
            "{} accepted a handle whose creation hipleak did not see, so others like it may have leaked unseen",
            self.name()
        );
        self.session.journal.note(&Note::Gap { reason })
    }
}

/// Also runs when an exception or a thread's cancellation unwinds through the real function.
impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.first_pending.is_empty() {
            self.session.guarded(self.thread, || self.settle(false));
        }
    }
}
