//! Where the loader and libc call us. Every process of a tree comes through here, with or without
//! HIP, so it does as little as it can.

pub mod api;
mod cases;
mod children;
mod closing;
mod exit;
mod interpose;
mod leaving;
mod threads;
mod workers;

use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering};

use hipleak_recording::options;
use hipleak_sys::SavedErrno;
use hipleak_sys::elf::for_each_object;

use crate::intercept::routing;
use crate::session::startup::startup;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The `_init` of every shared object calls this, if anything defines it: after its whole batch is
/// relocated, and before its constructors. That is the moment to route HIP.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    objects_loaded();
}

/// Apart from the export, since a call to that would reach an executable's own `__gmon_start__`.
#[inline(never)]
fn objects_loaded() {
    let _errno = SavedErrno::new();
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    static IS_SPARE: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Ordering::Relaxed) {
        if !is_first_copy() {
            IS_SPARE.store(true, Ordering::Relaxed);
            crate::session::TOO_LATE.store(true, Ordering::Relaxed);
            return;
        }
        hipleak_sys::fork::guard_forks();
        // Handlers run in reverse order, so the first to be registered runs after every
        // destructor and every other handler. A `#[dtor]` would run before libraries' destructors.
        // SAFETY: the handlers have the prototypes that libc expects, and we are never unloaded.
        unsafe {
            on_exit(at_exit, std::ptr::null_mut());
            libc::pthread_atfork(None, None, Some(in_forked_child));
        }
        crate::session::on_start(|| {
            api::session_started();
            cases::session_started();
            crate::ledger::session_started();
            crate::pools::note_unrecognised();
        });
        crate::session::on_news(crate::holders::hear);
        routing::watch_for(crate::runtimes::TABLES);
    }
    if !IS_SPARE.load(Ordering::Relaxed) {
        let _ = catch_unwind(routing::route_new_objects);
        let _ = catch_unwind(crate::pools::attach_to_new_objects);
    }
}

/// Two installs may both be preloaded. The second must stay out, or each would hook the other's hooks.
fn is_first_copy() -> bool {
    let mut is_first = true;
    for_each_object(|object| {
        let is_ours = object.is_ours();
        is_first = is_ours || object.export(c"hipleak_v1_mark").is_none();
        is_first && !is_ours
    });
    is_first
}

#[ctor::ctor(unsafe)]
fn loaded() {
    // An executable built with `-pg` may define `__gmon_start__` itself, and then it wins.
    objects_loaded();
    let _errno = SavedErrno::new();
    let _ = catch_unwind(|| {
        hipleak_sys::sanitizer::bypass_interceptors();
        if startup().options().0.help {
            startup().print(options::HELP);
        }
        if is_first_copy() {
            children::take_over_from_parent();
        }
    });
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if let Ok(Some(replacement)) = catch_unwind(|| exit::finish(status as u8)) {
        hipleak_sys::exit_now(replacement);
    }
}

extern "C" fn in_forked_child() {
    api::forked();
    crate::ledger::forked();
    crate::session::forked();
}
