//! One hooked call on its way through: what happens before the real function, and after it.

use std::mem::ManuallyDrop;

use hipleak_recording::kind::Kind;
use hipleak_recording::{CallId, Effort, Note, Place, StackId, Tracked};
use hipleak_tracker::{Claimed, Device, DriverEvent, Handle, InPool, PendingRelease, UnseenCreation};
use hipleak_unwind::Registers;

use super::effects::Named;
use super::runtime::Runtime;
use super::{SUCCESS, Status};
use crate::session::thread::Thread;
use crate::session::{self, Session};

/// How many calls leave the clock alone after two that came within one of its ticks.
const UNTIMED_CALLS: u8 = 15;

pub struct Call<'a> {
    pub session: &'static Session,
    pub runtime: &'static Runtime,
    pub thread: &'a Thread,
    /// Valid after the real function.
    pub status: Status,
    /// The runtime also makes the call's kind of handle in private.
    pub(super) may_be_unseen: bool,
    /// Of its row in the table.
    position: usize,
    id: CallId,
    in_hook: InHook<'a>,
    /// The hook's own frame, so that a capture has no more of ours to step.
    start: Registers,
    origin: Option<Origin>,
    /// A release takes effect when the program asks for it, however long the runtime then waits.
    deferred_ns: u64,
    claimed: Option<Claimed>,
    first_pending: PendingRelease,
    /// Settling empties it, so that a call has nothing to drop.
    more_pending: ManuallyDrop<Vec<PendingRelease>>,
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub place: Place,
    /// The runtime is calling itself, or ends a callback of the program's with a jump to us.
    pub is_runtime: bool,
    /// It is the latter, as far as one can tell: the runtime's call went through a pointer.
    pub is_callback: bool,
}

impl Origin {
    pub fn is_programs(self) -> bool {
        !self.is_runtime || self.is_callback
    }
}

/// Calls `real` exactly once, whatever happens to us.
#[inline(always)]
#[allow(clippy::too_many_arguments)]
pub fn intercept(
    runtime: &'static Runtime,
    position: usize,
    creates: bool,
    effort: Option<Effort>,
    has_no_effect: impl FnOnce(&Session) -> bool,
    before: impl Fn(&mut Call) -> Tracked,
    real: impl FnOnce() -> Status,
    after: impl Fn(&mut Call) -> Tracked,
) -> Status {
    let Some(session) = session::session() else {
        let status = real();
        if creates && status == SUCCESS {
            session::note_unseen_creation();
        }
        return status;
    };
    let thread = Thread::current();
    let (in_hook, id) = (InHook { session, thread, outer: thread.call.get() }, runtime.call_id(position));
    if in_hook.outer.is_none() {
        match effort {
            Some(effort) => session.tracker.count(&thread.caller, effort),
            None if creates => thread.caller.begins_creation(|| session.journal.coarse_now_ns()),
            None => {}
        }
    }
    // Launches and copies come by the million, and nearly all of them take this way.
    if let Some(id) = id.filter(|_| has_no_effect(session)) {
        in_hook.begin_without_stack(id);
        return real();
    }
    let mut call = Call {
        session,
        runtime,
        thread,
        status: SUCCESS,
        may_be_unseen: false,
        position,
        id: id.unwrap_or_default(),
        in_hook,
        start: Registers::here(),
        origin: None,
        deferred_ns: 0,
        claimed: None,
        first_pending: PendingRelease::default(),
        more_pending: ManuallyDrop::default(),
    };
    call.begin(creates, &before);
    let status = real();
    call.finish(status, &after);
    status
}

/// A thread's stay in a hooked call. It ends also when an exception or a cancellation unwinds.
struct InHook<'a> {
    session: &'static Session,
    thread: &'a Thread,
    /// The hooked call that this one is inside.
    outer: Option<Place>,
}

impl InHook<'_> {
    #[inline]
    fn begin_without_stack(&self, id: CallId) {
        if self.outer.is_some() {
            return;
        }
        self.thread.call.set(Some(Place::new(id, StackId(0))));
        // Or a loaded model, killed after hours of launches, would seem to have grown all its life.
        let untimed = self.thread.untimed_calls.get().checked_sub(1);
        self.thread.untimed_calls.set(untimed.unwrap_or_else(|| read_clock(self.session)));
    }

    /// The call has taken or returned VRAM, and made no handle of it.
    #[cold]
    fn end_without_handle(&self) {
        let InHook { session, thread, .. } = *self;
        session.guarded(thread, || {
            session.tracker.driver_event(
                &thread.caller,
                DriverEvent::CallEnded,
                session.journal.coarse_now_ns(),
            )
        });
    }
}

/// Returns how many calls may then leave it alone.
#[inline(never)]
fn read_clock(Session { journal, .. }: &Session) -> u8 {
    if journal.still_running_at(journal.coarse_now_ns()) { 0 } else { UNTIMED_CALLS }
}

impl Drop for InHook<'_> {
    #[inline]
    fn drop(&mut self) {
        self.thread.call.set(self.outer);
        if self.thread.caller.has_open_call() && self.outer.is_none() {
            self.end_without_handle();
        }
    }
}

impl Call<'_> {
    /// Hundreds of hooks share this and [`Self::finish`], which keeps each of them small.
    #[inline(never)]
    fn begin(&mut self, creates: bool, effects: &dyn Fn(&mut Call) -> Tracked) {
        self.session.guarded(self.thread, || {
            if self.id == CallId::default() {
                self.id = self.runtime.note_call(self.session, self.position)?;
            }
            effects(self)?;
            self.enter();
            let is_programs = creates && self.origin.is_some_and(Origin::is_programs);
            if is_programs { self.runtime.inquiries.before_creation(self) } else { Ok(()) }
        });
    }

    #[inline(never)]
    fn finish(&mut self, status: Status, effects: &dyn Fn(&mut Call) -> Tracked) {
        self.status = status;
        self.session.guarded(self.thread, || {
            self.settle(status == SUCCESS)?;
            effects(self)
        });
    }

    /// Tells whatever runs inside the real function which call it serves.
    #[inline]
    fn enter(&mut self) {
        match self.origin {
            Some(origin) if !origin.is_programs() && self.in_hook.outer.is_some() => {}
            Some(origin) => self.thread.call.set(Some(origin.place)),
            None => self.in_hook.begin_without_stack(self.id),
        }
    }

    /// Makes a call of our own to the runtime, holding no lock. A profiler's callback inside it may
    /// come back to the hooks.
    #[inline]
    pub fn ask<T>(&self, query: impl FnOnce() -> T) -> T {
        self.thread.busy.set(false);
        let answer = query();
        self.thread.busy.set(true);
        answer
    }

    /// Captures the stack, if that has not been done.
    #[inline(always)]
    pub fn origin(&mut self) -> Tracked<Origin> {
        self.origin.map_or_else(|| self.capture_origin(), Ok)
    }

    #[inline(never)]
    fn capture_origin(&mut self) -> Tracked<Origin> {
        let mut stack = self.session.stacks.capture_from(self.start)?;
        if let Some(lent) = session::LENT_STACK.get().and_then(|lent_stack| lent_stack()) {
            stack.id = self.session.stacks.capture_inside(lent, self.start, stack.id)?;
        }
        // A function that ends by jumping to another leaves no frame, so the stack is the outer call's.
        let is_runtime = self.runtime.contains(stack.caller)
            || self.in_hook.outer.is_some_and(|outer| {
                outer.stack() == stack.id
                    || outer.call() == self.id && self.runtime.or_another_copy_contains(stack.caller)
            });
        let is_callback = is_runtime && self.runtime.called_through_pointer(stack.caller);
        Ok(*self.origin.insert(Origin { place: Place::new(self.id, stack.id), is_runtime, is_callback }))
    }

    pub fn device(&self, ordinal: i32) -> Device {
        Device {
            vendor: self.runtime.table.gpu_vendor,
            ordinal: i16::try_from(ordinal).unwrap_or(-1).max(-1),
        }
    }

    /// See [`super::Inquiries::device_of`].
    #[inline]
    pub fn device_of(&self, stream: u64) -> i32 {
        self.runtime.inquiries.device_of(self, stream)
    }

    pub fn set_device_size(&self, ordinal: i32, bytes: u64) {
        self.session.tracker.set_device_size(self.device(ordinal), bytes);
    }

    /// The call has ended the device's handles that `ends` names. The program still owed them.
    pub fn reset(&mut self, ordinal: i32, ends: impl Fn(Handle, InPool) -> bool) -> Tracked {
        let (place, tracker) = (self.origin()?.place, &self.session.tracker);
        tracker.reset(
            &self.thread.caller,
            self.runtime.issuer(),
            self.device(ordinal),
            place,
            self.now_ns(),
            ends,
        )?;
        self.runtime
            .graphs
            .drop_streams(|value| tracker.is_released(self.runtime.issuer().handle(Kind::Stream, value)));
        Ok(())
    }

    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.session.journal.coarse_now_ns()
    }

    /// Begins the usual release of the call's one handle. Returns false where it is not that.
    #[inline(never)]
    pub(super) fn claim(&mut self, handle: Named, place: Place) -> bool {
        if self.claimed.is_some() {
            return false;
        }
        self.deferred_ns = self.now_ns();
        self.claimed = self.session.tracker.claim_usual(self.runtime.handle(handle), place);
        self.claimed.is_some()
    }

    /// Keeps a claim or a suspicion until the runtime has answered.
    #[inline]
    pub fn defer(&mut self, pending: PendingRelease) {
        if self.first_pending.is_empty() {
            (self.first_pending, self.deferred_ns) = (pending, self.now_ns());
        } else {
            self.more_pending.push(pending);
        }
    }

    #[inline(always)]
    fn settle(&mut self, accepted: bool) -> Tracked {
        if self.is_settled() { Ok(()) } else { self.settle_claim(accepted) }
    }

    #[inline(always)]
    fn is_settled(&self) -> bool {
        self.claimed.is_none() && self.first_pending.is_empty()
    }

    #[inline(always)]
    fn settle_claim(&mut self, accepted: bool) -> Tracked {
        match &self.claimed {
            Some(claimed) if accepted => {
                self.session.tracker.end_claimed(&self.thread.caller, claimed, self.deferred_ns)?
            }
            &Some(claimed) => self.defer(claimed.into()),
            None => {}
        }
        self.claimed = None;
        if self.first_pending.is_empty() { Ok(()) } else { self.settle_pending(accepted) }
    }

    #[inline(never)]
    fn settle_pending(&mut self, accepted: bool) -> Tracked {
        let first = std::mem::take(&mut self.first_pending);
        self.settle_one(first, accepted)?;
        std::mem::take(&mut *self.more_pending)
            .into_iter()
            .try_for_each(|next| self.settle_one(next, accepted))
    }

    #[inline]
    fn settle_one(&self, pending: PendingRelease, accepted: bool) -> Tracked {
        let tracker = &self.session.tracker;
        if !accepted {
            match self.origin.filter(|_| self.runtime.inquiries.came_too_late(self.status)) {
                Some(origin) => tracker.refused_as_late(&self.thread.caller, pending, origin.place),
                None => tracker.refused(&self.thread.caller, pending),
            }
            return Ok(());
        }
        match tracker.accepted(
            &self.thread.caller,
            pending,
            self.runtime.has_only_known_calls() && !self.may_be_unseen,
            self.deferred_ns,
        )? {
            Some(UnseenCreation) if !self.may_be_unseen => self.note_unseen_handle(),
            _ => Ok(()),
        }
    }

    #[cold]
    fn note_unseen_handle(&self) -> Tracked {
        // The runtime above may have made it, and passed it on.
        if self.runtime.table.tier == super::Tier::Below || !self.runtime.is_first_gap(self.position) {
            return Ok(());
        }
        let reason = format!(
            "{} accepted a handle whose creation hipleak did not see, so others like it may have leaked unseen",
            self.runtime.call_name(self.position)
        );
        self.session.journal.note(&Note::Gap { reason })
    }
}

/// Also runs when an exception or a thread's cancellation unwinds through the real function.
impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_settled() {
            self.finish(!SUCCESS, &|_| Ok(()));
        }
    }
}
