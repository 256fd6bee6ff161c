//! The system interface, behind safe functions.

pub mod build_id;
pub mod detour;
pub mod elf;
pub mod fork;
pub mod heap;
pub mod mapping;
pub mod maps;
pub mod sandbox;
pub mod sanitizer;
pub mod stderr;
pub mod vtable;

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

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

/// The kernel reads the new signal mask before it refuses the operation, so the error tells. Unlike
/// the usual ways, it needs no descriptor and no call that sandboxes tend to forbid.
pub fn is_readable(address: usize) -> bool {
    const NO_SUCH_OPERATION: libc::c_long = -1;
    address != 0 && sandbox::allows(&[libc::SYS_rt_sigprocmask]) && {
        // SAFETY: the call fails either way, and changes nothing.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, NO_SUCH_OPERATION, address, 0usize, 8usize) };
        io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
    }
}

/// Has the kernel copy words that another thread may unmap meanwhile, which then gives an error.
pub fn copy_words<const COUNT: usize>(address: usize) -> io::Result<[usize; COUNT]> {
    if !sandbox::allows(&[libc::SYS_gettid, libc::SYS_process_vm_readv]) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut words = [0usize; COUNT];
    let [to, from] = [words.as_mut_ptr().cast(), address as *mut libc::c_void]
        .map(|iov_base| libc::iovec { iov_base, iov_len: size_of::<[usize; COUNT]>() });
    // SAFETY: it writes only to `words`.
    match unsafe { libc::process_vm_readv(thread_id() as i32, &to, 1, &from, 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        copied if copied as usize == to.iov_len => Ok(words),
        _ => Err(io::Error::from_raw_os_error(libc::EFAULT)),
    }
}

/// The process's executable, as it was found at the first call.
pub fn executable() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    // `/proc/self` goes blank once the main thread has ended.
    PATH.get_or_init(|| std::fs::read_link("/proc/thread-self/exe").unwrap_or_else(|_| "program".into()))
}

/// A number that no other running thread has.
pub fn thread_key() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() }
}

/// The kernel's id of this thread, as profilers show it, or 0 where it is forbidden to ask.
pub fn thread_id() -> u32 {
    if !sandbox::allows(&[libc::SYS_gettid]) {
        return 0;
    }
    // SAFETY: it has no precondition. glibc has a wrapper only since 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Ends the process from its last exit handler, with the output that `exit` would have flushed.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: glibc allows `exit` inside an exit handler: it runs what handlers remain.
    unsafe { libc::exit(status.into()) }
}

/// Whether a `pwrite` that ends at this offset is safe from a seccomp filter and from SIGXFSZ.
pub fn may_write_up_to(end: u64) -> bool {
    sandbox::allows(&[libc::SYS_pwrite64])
        && resource_limit(libc::RLIMIT_FSIZE).is_none_or(|limit| end <= limit)
}
