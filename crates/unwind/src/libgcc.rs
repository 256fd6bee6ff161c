//! libgcc's unwinder, which knows registered JIT code and every form of unwind rule, at ten times
//! the cost. It reads memory unchecked, so it is stopped as soon as it is no longer needed.

use std::ffi::c_void;

use hipleak_sys::fork::NoFork;

unsafe extern "C" {
    fn _Unwind_Find_FDE(address: *const c_void, bases: *mut [usize; 3]) -> *const u8;
}

/// The `.eh_frame` entry of the call that returns to this address. It may take the loader's lock.
pub fn find_entry(return_address: usize) -> Option<*const u8> {
    let _no_fork = NoFork::enter();
    let call = return_address.wrapping_sub(1) as *const c_void;
    // SAFETY: it only compares the address, and writes three words.
    let entry = unsafe { _Unwind_Find_FDE(call, &mut [0; 3]) };
    (!entry.is_null()).then_some(entry)
}

/// Visits the return address and stack pointer of each caller of the frame whose stack pointer is
/// `sp`, while `visit` returns true.
pub fn callers_of(sp: usize, mut visit: impl FnMut(usize, usize) -> bool) {
    let _no_fork = NoFork::enter();
    let mut reached = false;
    // SAFETY: libgcc's unwinder is thread-safe; the crate's lock is for other platforms.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            if reached {
                return !frame.ip().is_null() && visit(frame.ip().addr(), frame.sp().addr());
            }
            reached = frame.sp().addr() == sp;
            true
        });
    }
}

/// The calling thread's innermost return addresses.
pub fn return_addresses(limit: usize) -> Vec<usize> {
    let (_no_fork, mut addresses) = (NoFork::enter(), Vec::new());
    // SAFETY: as above.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            addresses.push(frame.ip().addr());
            addresses.len() < limit
        });
    }
    addresses
}

/// Whether the calling thread is inside `exit`, as a destructor or an exit handler is.
pub fn is_exiting() -> bool {
    let _no_fork = NoFork::enter();
    let mut found = false;
    // SAFETY: as above.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            found = frame.symbol_address().addr() == (libc::exit as *const ()).addr();
            !found
        });
    }
    found
}
