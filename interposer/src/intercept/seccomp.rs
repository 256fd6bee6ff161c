//! Hears of each seccomp filter just before it takes effect, and readies the session for it. An exit
//! through `syscall` passes here too.
//!
//! libc's `prctl` and `syscall` are routed as a runtime's calls are, and only in a process that has
//! loaded a runtime.

use std::arch::naked_asm;
use std::ffi::{c_int, c_long, c_uint};
use std::{io, panic, slice};

use hipleak_recording::Leaving;
use hipleak_sys::detour::{self, Detour};
use hipleak_sys::sandbox::Filter;
use hipleak_sys::{SavedErrno, is_readable};

// SAFETY: each hook takes what libc's function takes.
static PRCTL: Detour = unsafe { Detour::new(c"prctl", prctl as _) };
// SAFETY: as above.
static SYSCALL: Detour = unsafe { Detour::new(c"syscall", syscall as _) };

/// libc declares both with variable arguments, which travel in the same registers.
type Variadic = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> c_long;

/// It runs under the loader's lock.
pub fn watch() -> io::Result<()> {
    detour::attach(&[&PRCTL, &SYSCALL], |object| object.soname() == Some(c"libc.so.6")).map(drop)
}

/// Every other call passes with no frame of ours, since it may be a `vfork` or a `clone`.
#[unsafe(naked)]
extern "C" fn syscall() {
    naked_asm!(
        "cmp rdi, {seccomp}",
        "je {watched}",
        "cmp rdi, {prctl}",
        "je {watched}",
        "cmp rdi, {exit_group}",
        "je {watched}",
        "jmp [rip + {detour} + {real}]",
        seccomp = const libc::SYS_seccomp,
        prctl = const libc::SYS_prctl,
        exit_group = const libc::SYS_exit_group,
        watched = sym watched_syscall,
        detour = sym SYSCALL,
        real = const Detour::REAL_AT,
    )
}

unsafe extern "C" fn watched_syscall(
    call: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_long {
    match (call as c_long, a as c_uint) {
        (libc::SYS_exit_group, _) => crate::session::announce(Leaving::OnPurpose),
        (libc::SYS_prctl, _) => before_prctl(a, b, c),
        (_, libc::SECCOMP_SET_MODE_STRICT) if b as c_uint == 0 && c == 0 => prepare(&Filter::STRICT),
        (_, libc::SECCOMP_SET_MODE_FILTER) => before_filter(c),
        _ => {}
    }
    // SAFETY: it is libc's function, with the caller's arguments.
    unsafe { SYSCALL.real::<Variadic>()(call, a, b, c, d, e) }
}

unsafe extern "C" fn prctl(option: usize, a: usize, b: usize, c: usize, d: usize) -> c_long {
    before_prctl(option, a, b);
    // SAFETY: it is libc's function, with the caller's arguments.
    unsafe { PRCTL.real::<Variadic>()(option, a, b, c, d, 0) }
}

fn before_prctl(option: usize, mode: usize, program: usize) {
    match (option as c_int, mode as c_uint) {
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => prepare(&Filter::STRICT),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => before_filter(program),
        _ => {}
    }
}

/// Libraries pass a null program to find out what the kernel supports.
fn before_filter(program: usize) {
    let _errno = SavedErrno::new();
    if is_readable(program) {
        // SAFETY: the caller has passed a filter.
        let libc::sock_fprog { len, filter } =
            unsafe { (program as *const libc::sock_fprog).read_unaligned() };
        if len > 0 && filter.is_aligned() && is_readable(filter.addr()) {
            // SAFETY: as above.
            prepare(&Filter(unsafe { slice::from_raw_parts(filter, len.into()) }));
        }
    }
}

fn prepare(filter: &Filter) {
    let _errno = SavedErrno::new();
    // The child of a process that has used HIP records nothing, and may not allocate after `_Fork`.
    if crate::session::started_session().is_some_and(|session| !session.process.is_current()) {
        return;
    }
    let _ = panic::catch_unwind(|| {
        if let Some(session) = filter.hinders_files().then(crate::session::session).flatten() {
            let grow = || {
                session.journal.grow_ahead();
                // A thread's first capture asks where its stack is.
                session.stacks.capture().map(drop)
            };
            crate::session::thread::THREAD.with(|thread| session.guarded(thread, grow));
        }
        filter.obey();
    });
}
