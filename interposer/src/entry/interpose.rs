//! Standing before a function of libc's.

use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

use hipleak_sys::SavedErrno;

pub type Address = AtomicPtr<c_void>;

/// Exports each function, and gives the next definition of its name as `next::NAME`.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        struct Addresses { $($name: $crate::entry::interpose::Address,)* }
        static NEXT: Addresses = Addresses { $($name: $crate::entry::interpose::Address::new(std::ptr::null_mut()),)* };

        /// A lookup takes the loader's lock, so it must not be left to the child of a `vfork`.
        #[ctor::ctor(unsafe)]
        fn find_next_definitions() {
            $($crate::entry::interpose::next_definition(&NEXT.$name, concat!(stringify!($name), "\0"));)*
        }

        mod next {
            use super::*;
            $(pub unsafe fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                let address = $crate::entry::interpose::next_definition(&NEXT.$name, concat!(stringify!($name), "\0"));
                // SAFETY: the function of this name has this prototype.
                unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*) }
            })*
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller's arguments are what libc's function of this name requires.
            unsafe { $body }
        })*
    };
}

pub(super) use interpose;

pub fn next_definition(known: &Address, name: &str) -> *mut c_void {
    if known.load(Ordering::Relaxed).is_null() {
        let _errno = SavedErrno::new();
        // SAFETY: the name is terminated. A failed lookup must not show in the program's `dlerror`.
        unsafe {
            known.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Ordering::Relaxed);
            if known.load(Ordering::Relaxed).is_null() {
                libc::dlerror();
            }
        }
    }
    known.load(Ordering::Relaxed)
}
