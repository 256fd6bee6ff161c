//! The system interface, behind safe functions.

pub mod elf;
pub mod heap;
pub mod mapping;
pub mod maps;
pub mod stderr;

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Puts `errno` back when dropped.
pub struct SavedErrno {
    location: *mut libc::c_int,
    value: libc::c_int,
}

impl SavedErrno {
    #[inline]
    #[expect(clippy::new_without_default, reason = "making one acts on the thread")]
    pub fn new() -> SavedErrno {
        // SAFETY: libc returns this thread's `errno`, which lives as long as the thread.
        unsafe {
            let location = libc::__errno_location();
            SavedErrno { location, value: *location }
        }
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this value on the thread whose `errno` it is.
        unsafe { *self.location = self.value };
    }
}

/// While it lives, `pthread_cancel` cannot end the thread at one of our system calls: unwinding
/// through our frames would abort the program.
pub struct Uncancellable(libc::c_int);

unsafe extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, before: *mut libc::c_int) -> libc::c_int;
}

impl Uncancellable {
    #[expect(clippy::new_without_default, reason = "making one acts on the thread")]
    pub fn new() -> Uncancellable {
        const PTHREAD_CANCEL_DISABLE: libc::c_int = 1;
        let mut before = 0;
        // SAFETY: `before` is valid for the write.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
        Uncancellable(before)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: the state came from libc, and the place is valid for the write.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}

/// The soft limit, or None where there is none.
pub fn resource_limit(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(resource, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

/// Unlike `open`, it needs no descriptor.
pub fn make_empty_file(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is terminated. glibc exports no `mknod` before 2.33.
    let made = unsafe { libc::syscall(libc::SYS_mknod, path.as_ptr(), libc::S_IFREG | 0o666, 0) };
    if made == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is longer than the length given, so it stays terminated.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// A number that no other running thread has.
pub fn thread_key() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() }
}

/// The kernel's id of this thread, as profilers show it.
pub fn thread_id() -> u32 {
    // SAFETY: it has no precondition. glibc has a wrapper only since 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Ends the process from its last exit handler, with the output that `exit` would have flushed.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: glibc allows `exit` inside an exit handler: it runs what handlers remain.
    unsafe { libc::exit(status.into()) }
}
