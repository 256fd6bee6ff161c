//! A runtime that another is built on has two kinds of caller. Only what the program asks of it is a
//! handle: what the one above asks is that one's own business, and starts no session.

use hipleak_sys::SavedErrno;
use hipleak_sys::elf::{Object, for_each_object};
use hipleak_sys::fork::NoFork;

use super::routing;
use super::runtime::Runtime;
use super::table::Tier;
use crate::session::{self, thread::Thread};

/// Ours, and those of a few wrappers.
const MAX_FRAMES: usize = 16;

#[inline]
pub fn is_called_by_program(runtime: &Runtime, position: usize, creates: bool) -> bool {
    let thread = Thread::current();
    // A callback of the program's may run inside a hooked call, and release what the program has made.
    let may_release = !creates && runtime.is_in_use();
    (thread.call.get().is_none() || may_release)
        && !thread.busy.get()
        && !session::has_stopped()
        && stack_shows_program(runtime, position, may_release)
}

/// The fast unwinder would need a session.
#[cold]
fn stack_shows_program(runtime: &Runtime, position: usize, may_release: bool) -> bool {
    let _guards = (SavedErrno::new(), NoFork::enter());
    let judge = |object: &Object| match routing::tier_of(object) {
        _ if object.is_ours() => None,
        // A callback that ends with the call leaves no frame of its own.
        Some(Tier::Below) => Some(may_release),
        Some(_) => Some(false),
        None => object.export(runtime.table.rows.all[position].symbol()).is_none().then_some(true),
    };
    let (mut answer, mut frames) = (None, 0);
    // SAFETY: libgcc's unwinder is thread-safe; the crate's lock is for other platforms.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            // Generated code is in no object.
            answer = Some(true);
            for_each_object(|object| {
                let is_there = object.addresses().contains(&frame.ip().addr());
                if is_there {
                    answer = judge(object);
                }
                !is_there
            });
            frames += 1;
            answer.is_none() && frames < MAX_FRAMES
        });
    }
    answer.unwrap_or(true)
}
