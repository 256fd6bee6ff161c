//! The hook on `dlclose`.

use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use hipleak_sys::SavedErrno;

use crate::intercept::routing;
use crate::session;

/// Unlike `dlopen`, it does not depend on who calls it. It is not a redhook hook, because that
/// finds the real function under a lock, which a thread inside a destructor could wait on for ever.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: libc or libdl comes after us, since we link it, and its `dlclose` has this prototype.
    let status = unsafe {
        if REAL.load(Ordering::Relaxed).is_null() {
            REAL.store(libc::dlsym(libc::RTLD_NEXT, c"dlclose".as_ptr()), Ordering::Relaxed);
        }
        let real: unsafe extern "C-unwind" fn(*mut c_void) -> c_int =
            std::mem::transmute(REAL.load(Ordering::Relaxed));
        if is_in_other_namespace(handle) {
            note_runtimes_that_may_go();
        }
        real(handle)
    };
    hipleak_unwind::module_closed();
    status
}

/// # Safety
/// `handle` is null or one that `dlclose` would take.
unsafe fn is_in_other_namespace(handle: *mut c_void) -> bool {
    let mut namespace = libc::LM_ID_BASE;
    // SAFETY: the caller vouches for the handle, and the place is valid for the write.
    !handle.is_null()
        && unsafe { libc::dlinfo(handle, libc::RTLD_DI_LMID, (&raw mut namespace).cast()) } == 0
        && namespace != libc::LM_ID_BASE
}

/// A runtime under `dlmopen` is otherwise noticed only at exit, when it would be gone.
fn note_runtimes_that_may_go() {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    // A forked child may find the loader's list locked for ever.
    if IS_NOTED.load(Ordering::Relaxed) || session::is_forked() {
        return;
    }
    let _errno = SavedErrno::new();
    let _ = catch_unwind(|| {
        for gap in routing::missed_runtimes() {
            IS_NOTED.store(true, Ordering::Relaxed);
            session::note_gap(gap);
        }
    });
}
