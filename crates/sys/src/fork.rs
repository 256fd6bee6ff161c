//! Keeps the locks that we take out of forked children.
//!
//! A child inherits each lock as it was, with no thread to release it. Ours can be left alone
//! there, but the program needs the loader's and libgcc's. So `fork` waits until no thread is inside
//! a [`NoFork`], and none enters one meanwhile.

use std::cell::Cell;
use std::io;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::mapping::{Mapping, PAGE_BYTES};
use crate::{SavedErrno, clock_ns, heap, sandbox};

/// A thread inside may itself wait for the one that forks, as for the loader's lock in a callback of
/// `dl_iterate_phdr`. A risk to the child is better than a deadlock.
const PATIENCE_NS: u64 = 10_000_000_000;

static FORKING: AtomicU32 = AtomicU32::new(0);
static INSIDE: AtomicU32 = AtomicU32::new(0);
/// Threads that a fork has held up. They go ahead of the next one.
static QUEUED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// How many [`NoFork`]s this thread has, and forks that it is making.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// While it lives, no other thread forks. It is not for the hot path.
pub struct NoFork(PhantomData<*const ()>);

impl NoFork {
    pub fn enter() -> NoFork {
        if DEPTH.replace(DEPTH.get() + 1) == 0 {
            QUEUED.fetch_add(1, SeqCst);
            let has_entered = wait_until(|| {
                INSIDE.fetch_add(1, SeqCst);
                let is_free = FORKING.load(SeqCst) == 0;
                INSIDE.fetch_sub((!is_free).into(), SeqCst);
                is_free
            });
            INSIDE.fetch_add((!has_entered).into(), SeqCst);
            QUEUED.fetch_sub(1, SeqCst);
        }
        NoFork(PhantomData)
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            INSIDE.fetch_sub(1, SeqCst);
        }
    }
}

/// Returns false if its patience ran out.
fn wait_until(mut is_done: impl FnMut() -> bool) -> bool {
    let mut deadline = None;
    while !is_done() {
        let _errno = SavedErrno::new();
        let now = clock_ns(libc::CLOCK_MONOTONIC);
        if now > *deadline.get_or_insert(now + PATIENCE_NS) {
            return false;
        }
        let (word, nap) = (0u32, libc::timespec { tv_sec: 0, tv_nsec: 50_000 });
        // SAFETY: both pointers are to locals. Unlike `nanosleep`, it is no cancellation point.
        unsafe { libc::syscall(libc::SYS_futex, &word, libc::FUTEX_WAIT, word, &nap) };
    }
    true
}

/// Call it once, before other libraries register their handlers: ours then run next to the fork itself.
pub fn guard_forks() {
    extern "C" fn before() {
        let own = u32::from(DEPTH.replace(DEPTH.get() + 1) > 0);
        wait_until(|| QUEUED.load(SeqCst) == 0);
        FORKING.fetch_add(1, SeqCst);
        wait_until(|| INSIDE.load(SeqCst) <= own);
        heap::before_fork();
    }

    extern "C" fn in_parent() {
        heap::after_fork();
        DEPTH.set(DEPTH.get() - 1);
        FORKING.fetch_sub(1, SeqCst);
    }

    extern "C" fn in_child() {
        heap::after_fork();
        DEPTH.set(DEPTH.get() - 1);
        INSIDE.store((DEPTH.get() > 0).into(), SeqCst);
        QUEUED.store(0, SeqCst);
        FORKING.store(0, SeqCst);
    }

    // SAFETY: the handlers have the prototype that libc expects, and we are never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// A flag that the kernel clears in a child, also one that `_Fork` or a raw `clone` made.
pub fn flag_cleared_by_fork() -> io::Result<&'static AtomicBool> {
    let page = Mapping::private(PAGE_BYTES)?.wiped_in_children();
    // SAFETY: the page is zeroed, is never unmapped, and has no other user.
    Ok(unsafe { AtomicBool::from_ptr(page.start().cast()) })
}

/// Tells a process from its children. The id alone does not: a child in a new namespace may have
/// its parent's. Nor does the flag, which a child of `vfork` shares.
pub struct ProcessIdentity {
    pid: u32,
    is_unforked: &'static AtomicBool,
}

impl ProcessIdentity {
    pub fn current() -> io::Result<ProcessIdentity> {
        let is_unforked = flag_cleared_by_fork()?;
        is_unforked.store(true, Relaxed);
        Ok(ProcessIdentity { pid: std::process::id(), is_unforked })
    }

    pub fn is_current(&self) -> bool {
        self.is_unforked.load(Relaxed)
            && (!sandbox::allows(&[libc::SYS_getpid]) || self.pid == std::process::id())
    }
}
