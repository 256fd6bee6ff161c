//! An unbuffered stdout keeps no line for us to read. So from the tag that starts one of GoogleTest's
//! lines to the flush that ends it, stdout borrows a line buffer. The same bytes come out.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use hipleak_sys::SavedErrno;
use libc::FILE;

use super::google_test::{MAX_LINE_BYTES, is_tag, is_unbuffered, standard_output};
use crate::entry::interpose::interpose;

static BUFFER: [AtomicU8; MAX_LINE_BYTES] = [const { AtomicU8::new(0) }; MAX_LINE_BYTES];
static IS_LENT: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `stream` is open, and `format` is null or a C string.
unsafe fn before_print(stream: *mut FILE, format: *const c_char) {
    // SAFETY: the caller's contract. The buffer lives for ever, and only libc writes to it.
    unsafe {
        let may_be_tag = stream == standard_output() && !format.is_null() && *format == b'[' as c_char;
        if may_be_tag && is_unbuffered(stream) && is_tag(CStr::from_ptr(format).to_bytes()) {
            let (_errno, buffer) = (SavedErrno::new(), BUFFER.as_ptr().cast_mut().cast());
            IS_LENT.store(libc::setvbuf(stream, buffer, libc::_IOLBF, BUFFER.len()) == 0, Relaxed);
        }
    }
}

/// # Safety
/// `stream` is null or open.
pub unsafe fn after_flush(stream: *mut FILE) {
    if IS_LENT.load(Relaxed) && stream == standard_output() && IS_LENT.swap(false, Relaxed) {
        let _errno = SavedErrno::new();
        // SAFETY: it is stdout, and so open.
        unsafe { libc::setvbuf(stream, null_mut(), libc::_IONBF, 0) };
    }
}

// GoogleTest calls `vprintf`, which libc's headers may turn into any of these.
interpose! {
    fn vprintf(format: *const c_char, values: *mut c_void) -> c_int {
        before_print(standard_output(), format);
        next::vprintf(format, values)
    }
    fn vfprintf(stream: *mut FILE, format: *const c_char, values: *mut c_void) -> c_int {
        before_print(stream, format);
        next::vfprintf(stream, format, values)
    }
    fn __vprintf_chk(level: c_int, format: *const c_char, values: *mut c_void) -> c_int {
        before_print(standard_output(), format);
        next::__vprintf_chk(level, format, values)
    }
    fn __vfprintf_chk(stream: *mut FILE, level: c_int, format: *const c_char, values: *mut c_void) -> c_int {
        before_print(stream, format);
        next::__vfprintf_chk(stream, level, format, values)
    }
}
