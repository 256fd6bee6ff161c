//! Writes to the standard error that the process started with, and never to a file that the
//! program has since opened under that descriptor.

use std::mem::MaybeUninit;
use std::ptr;

const CALLS: [libc::c_long; 7] = [
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_poll,
    libc::SYS_rt_sigpending,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_write,
];
const READER_PATIENCE_MS: libc::c_int = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stderr {
    device: u64,
    inode: u64,
}

impl Stderr {
    pub fn current() -> Option<Stderr> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: `status` is valid for the write, and is read only if that succeeded.
        unsafe {
            (libc::fstat(2, status.as_mut_ptr()) == 0).then(|| {
                let status = status.assume_init();
                Stderr { device: status.st_dev, inode: status.st_ino }
            })
        }
    }

    pub fn write(self, text: &str) {
        let _uncancellable = super::Uncancellable::new();
        if crate::sandbox::allows(&CALLS) && Stderr::current() == Some(self) {
            // Through libc and not `std::io::stderr`, whose lock a forked child may find held.
            without_write_signals(|| write_all(text.as_bytes()));
        }
    }

    pub fn is_terminal(self) -> bool {
        crate::sandbox::allows(&[libc::SYS_ioctl]) && std::io::IsTerminal::is_terminal(&std::io::stderr())
    }
}

fn write_all(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the pointer and the length are those of a slice.
        let written = unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len()) };
        if written > 0 {
            bytes = &bytes[written as usize..];
            continue;
        }
        match std::io::Error::last_os_error().kind() {
            std::io::ErrorKind::Interrupted => {}
            // Event loops make their stderr non-blocking.
            std::io::ErrorKind::WouldBlock if gets_room() => {}
            _ => return,
        }
    }
}

fn gets_room() -> bool {
    let mut stderr = libc::pollfd { fd: 2, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&mut stderr, 1, READER_PATIENCE_MS) > 0 }
}

/// Runs `write` so that a closed pipe or the limit on file size gives an error, and not the signal
/// that would kill the program.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid signal set, and every pointer is to a local.
    unsafe {
        let [mut ours, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
            libc::sigaddset(&mut ours, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &ours, &mut before);
        let mut pending = std::mem::zeroed();
        libc::sigpending(&mut pending);
        for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
            if libc::sigismember(&pending, signal) == 1 {
                libc::sigdelset(&mut ours, signal);
            }
        }
        let result = write();
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        while libc::sigtimedwait(&ours, ptr::null_mut(), &at_once) > 0 {}
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}
