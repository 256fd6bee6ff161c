//! Tells when the set of loaded modules has changed, without the loader's lock.
//!
//! Nearly every module announces itself through `__gmon_start__`. One that was linked without the
//! C library's start files does not, but it can only take the place of another after a `dlclose`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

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

/// Called after each `dlclose`.
pub fn module_closed() {
    CLOSED_SINCE.store(true, Ordering::Release);
}
