//! Tells when the set of loaded modules has changed, without the loader's lock.
//!
//! Nearly every module announces itself through `__gmon_start__`. One that was linked without the
//! C library's start files does not, but it can only take the place of another after a `dlclose`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

use hipleak_sys::elf::{Object, for_each_object};

static GENERATION: AtomicU64 = AtomicU64::new(0);
static CLOSED_SINCE: AtomicBool = AtomicBool::new(false);

/// Changes with the set of loaded modules.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Relaxed)
}

/// Called when the loader has added objects, before their constructors run.
#[cold]
pub fn modules_changed() {
    for_each_object(|first| {
        follow(first);
        false
    });
}

#[inline]
pub fn catch_up() {
    if CLOSED_SINCE.load(Ordering::Acquire) {
        modules_changed();
    }
}

/// Having an object means holding the loader's lock, so the counts are current.
pub fn follow(object: &Object) {
    GENERATION.store(object.loads.wrapping_add(object.unloads), Ordering::Relaxed);
    CLOSED_SINCE.store(false, Ordering::Release);
}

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
        real(handle)
    };
    CLOSED_SINCE.store(true, Ordering::Release);
    status
}
