//! Routes a few functions of one library to hooks, as a runtime's calls are routed.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::elf::{Object, for_each_object};

pub struct Detour {
    pub name: &'static CStr,
    hook: *const (),
    real: AtomicUsize,
}

// SAFETY: the pointer is a function's, and is never written through.
unsafe impl Sync for Detour {}

impl Detour {
    /// # Safety
    /// `hook` has the prototype of every function that it will be attached to.
    pub const unsafe fn new(name: &'static CStr, hook: *const ()) -> Detour {
        Detour { name, hook, real: AtomicUsize::new(0) }
    }

    /// Where in it assembly finds the real function's address.
    pub const REAL_AT: usize = std::mem::offset_of!(Detour, real);

    /// # Safety
    /// It is attached, and `F` is its prototype.
    #[inline]
    pub unsafe fn real<F: Copy>(&self) -> F {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.real.load(Relaxed)) }
    }

    /// Takes the place of the function at `real` in a table that the caller rewrites. Returns the hook.
    pub fn stand_for(&self, real: usize) -> usize {
        self.real.store(real, Relaxed);
        self.hook.addr()
    }
}

/// Attaches all the detours to the first library that `is_wanted` and exports them all, unless they
/// are attached. Returns whether they are now. Call it under the loader's lock.
pub fn attach(detours: &[&Detour], is_wanted: impl Fn(&Object) -> bool) -> io::Result<bool> {
    let (mut is_attached, mut is_new, mut result) = (false, false, Ok(()));
    for_each_object(|object| {
        let exports = detours.iter().map(|detour| object.export(detour.name));
        let Some(exports) = is_wanted(object).then(|| exports.collect::<Option<Vec<_>>>()).flatten() else {
            return true;
        };
        is_attached = true;
        for (detour, export) in
            detours.iter().zip(exports).filter(|(detour, export)| export.address != detour.hook.addr())
        {
            is_new = true;
            // SAFETY: the promise of `Detour::new`.
            let redirected = unsafe { object.redirect(&export, detour.stand_for(export.address)) };
            result = redirected.and(std::mem::replace(&mut result, Ok(())));
        }
        false
    });
    let hook_for = |bound| detours.iter().find(|detour| detour.real.load(Relaxed) == bound);
    for_each_object(|object| {
        if is_new && result.is_ok() && !object.is_ours() {
            // SAFETY: as above.
            result = unsafe { object.rebind(|bound| hook_for(bound).map(|detour| detour.hook.addr())) };
        }
        is_new
    });
    result.map(|()| is_attached)
}
