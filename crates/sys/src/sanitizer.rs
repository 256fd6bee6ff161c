//! Hides our work from ThreadSanitizer and MemorySanitizer.
//!
//! They see this library's calls of `memcpy` and the like, but neither its locks nor its stores, and
//! so report races and unset bytes that are none. Telling them of our locks would hide the program's
//! own races instead. So our calls go past them, straight to libc.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::elf::for_each_object;

/// What libc allocates for us comes from the sanitizer's heap, so these must stay with it.
const HEAP_CALLS: [&CStr; 5] = [c"calloc", c"free", c"malloc", c"posix_memalign", c"realloc"];

static IS_PRESENT: AtomicBool = AtomicBool::new(false);

/// Whether [`bypass_interceptors`] has found one.
pub fn is_present() -> bool {
    IS_PRESENT.load(Ordering::Relaxed)
}

pub fn bypass_interceptors() {
    let mut sanitizer = None;
    for_each_object(|object| {
        let is_sanitizer = [c"__tsan_init", c"__msan_init"].iter().any(|name| object.export(name).is_some());
        sanitizer = is_sanitizer.then(|| object.addresses());
        !is_sanitizer
    });
    let Some(sanitizer) = sanitizer else { return };
    IS_PRESENT.store(true, Ordering::Relaxed);
    // SAFETY: libc is loaded already, so nothing runs.
    let libc = unsafe { libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let of_libc = |name: &CStr, bound: usize| {
        let is_bypassed = sanitizer.contains(&bound) && !HEAP_CALLS.contains(&name);
        // SAFETY: the handle is open, and the name is terminated.
        is_bypassed.then(|| unsafe { libc::dlsym(libc, name.as_ptr()) }.addr()).filter(|&found| found != 0)
    };
    for_each_object(|object| {
        // SAFETY: an interceptor has the prototype of libc's function of its name.
        _ = object.is_ours().then(|| unsafe { object.rebind_imports(of_libc) });
        true
    });
    // SAFETY: it only clears what a failed lookup has left for the program to find.
    unsafe { libc::dlerror() };
}
