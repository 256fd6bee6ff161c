//! The hook on `pthread_create`, which tells a new thread who started it.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;

use hipleak_sys::{SavedErrno, Uncancellable};
use hipleak_unwind::Starter;
use libc::{pthread_attr_t, pthread_t};

use super::interpose::interpose;
use crate::intercept::routing;
use crate::session::{self, thread::THREAD};

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// It is returned in two registers.
#[repr(C)]
struct Job {
    routine: Routine,
    argument: *mut c_void,
}

interpose! {
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, routine: Routine, argument: *mut c_void) -> c_int {
        let Some(starter) = starter() else { return next::pthread_create(thread, attributes, routine, argument) };
        let package = Box::into_raw(Box::new((starter, Job { routine, argument })));
        let status = next::pthread_create(thread, attributes, begin, package.cast());
        if status != 0 {
            drop(Box::from_raw(package));
        }
        status
    }
}

fn starter() -> Option<Starter> {
    // A sanitizer must be the first to run on a new thread.
    if !routing::has_routed() || hipleak_sys::sanitizer::is_present() || session::has_stopped() {
        return None;
    }
    let _restored = (SavedErrno::new(), Uncancellable::new());
    THREAD.with(|thread| match session::started_session() {
        _ if thread.busy.get() => None,
        Some(session) => session.guarded(thread, || Starter::here(Some(&session.stacks))),
        // It may find the loader's list locked for ever.
        None if session::is_forked() => None,
        None => catch_unwind(|| Starter::here(None)).ok()?.ok(),
    })
}

/// Jumps to the program's routine, so that no frame of ours stays on the new stack.
#[unsafe(naked)]
unsafe extern "C-unwind" fn begin(package: *mut c_void) -> *mut c_void {
    naked_asm!("push rax", "call {unpack}", "pop rcx", "mov rdi, rdx", "jmp rax", unpack = sym unpack)
}

/// # Safety
/// `package` is the one that `pthread_create` made for this thread.
unsafe extern "C" fn unpack(package: *mut (Starter, Job)) -> Job {
    // SAFETY: the caller's promise.
    let (starter, job) = *unsafe { Box::from_raw(package) };
    starter.adopt();
    job
}
