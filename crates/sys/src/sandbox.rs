//! Which system calls the program's own seccomp filters would end it for, or always refuse.
//!
//! A program may forbid all that it has no more use for, and it does not know what we need. So each
//! filter is read before it takes effect, and we then do without those calls.

use std::collections::BTreeSet;
use std::ffi::c_long;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::*;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// What our work with files may call: the recording, `/proc`, and a report's debug data.
const FILE_CALLS: [c_long; 28] = [
    SYS_chmod,
    SYS_close,
    SYS_fallocate,
    SYS_fcntl,
    SYS_flock,
    SYS_fstat,
    SYS_getcwd,
    SYS_getdents64,
    SYS_getpid,
    SYS_getrandom,
    SYS_gettid,
    SYS_lseek,
    SYS_madvise,
    SYS_mkdir,
    SYS_mmap,
    SYS_mprotect,
    SYS_munmap,
    SYS_newfstatat,
    SYS_openat,
    SYS_pread64,
    SYS_prlimit64,
    SYS_read,
    SYS_readlink,
    SYS_rename,
    SYS_renameat2,
    SYS_sched_getaffinity,
    SYS_statx,
    SYS_unlink,
];

/// One bit for each system call, by number.
static FORBIDDEN: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

/// Whether these calls are safe to make. They may still fail.
#[inline]
pub fn allows(calls: &[c_long]) -> bool {
    calls.iter().all(|&call| FORBIDDEN[call as usize / 64].load(Relaxed) & 1 << (call % 64) == 0)
}

/// Whether it is safe to open, examine, map and remove files.
pub fn allows_files() -> bool {
    allows(&FILE_CALLS)
}

/// None for a descriptor that is not open, and where we may not ask.
pub fn file_status(descriptor: std::ffi::c_int) -> Option<libc::stat> {
    let mut status = std::mem::MaybeUninit::uninit();
    // SAFETY: the status is read only once it is filled in.
    unsafe {
        (allows_files() && libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ruling {
    Allowed,
    /// With some arguments.
    Doubtful,
    Refused,
    Fatal,
}

pub struct Filter<'a>(pub &'a [sock_filter]);

impl Filter<'_> {
    /// Stands for the strict mode, which leaves us nothing.
    pub const STRICT: Filter<'static> = Filter(&[]);

    pub fn hinders_files(&self) -> bool {
        FILE_CALLS.iter().any(|&call| self.fate(call as u32) != Ruling::Allowed)
    }

    /// From now on, [`allows`] answers for this filter too, on every thread.
    pub fn obey(&self) {
        for call in (0..64 * FORBIDDEN.len()).filter(|&call| self.fate(call as u32) >= Ruling::Refused) {
            FORBIDDEN[call / 64].fetch_or(1 << (call % 64), Relaxed);
        }
    }

    /// The worst that can come of a call, whatever its arguments are.
    fn fate(&self, call: u32) -> Ruling {
        // The next instruction, and the accumulator where it is known. Jumps only go forward.
        let mut paths = BTreeSet::from([(0, None::<u32>)]);
        let mut fates = BTreeSet::new();
        while let Some((at, value)) = paths.pop_first() {
            let Some(&sock_filter { code, jt, jf, k }) = self.0.get(at) else { return Ruling::Fatal };
            let (code, next) = (u32::from(code), at + 1);
            match code & 7 {
                BPF_RET => {
                    _ = fates.insert(if code == BPF_RET | BPF_K { Ruling::of(k) } else { Ruling::Fatal })
                }
                BPF_JMP if code == BPF_JMP | BPF_JA => _ = paths.insert((next + k as usize, value)),
                BPF_JMP => {
                    let holds = value.and_then(|value| comparison(code & !BPF_JMP, value, k));
                    let jumps = [(true, jt), (false, jf)].into_iter().filter(|&(way, _)| holds != Some(!way));
                    paths.extend(jumps.map(|(_, jump)| (next + usize::from(jump), value)));
                }
                BPF_ST | BPF_STX | BPF_LDX => _ = paths.insert((next, value)),
                _ if code == BPF_LD | BPF_W | BPF_ABS => {
                    _ = paths.insert((next, known_word(k as usize, call)))
                }
                _ if code == BPF_ALU | BPF_AND | BPF_K => {
                    _ = paths.insert((next, value.map(|value| value & k)))
                }
                _ => _ = paths.insert((next, None)),
            }
        }
        match (fates.first(), fates.last()) {
            (Some(Ruling::Allowed), Some(Ruling::Refused)) => Ruling::Doubtful,
            (_, worst) => worst.copied().unwrap_or(Ruling::Fatal),
        }
    }
}

impl Ruling {
    fn of(action: u32) -> Ruling {
        match action & SECCOMP_RET_ACTION_FULL {
            SECCOMP_RET_ALLOW | SECCOMP_RET_LOG => Ruling::Allowed,
            SECCOMP_RET_ERRNO => Ruling::Refused,
            _ => Ruling::Fatal,
        }
    }
}

fn known_word(offset: usize, call: u32) -> Option<u32> {
    let known = [(offset_of!(seccomp_data, nr), call), (offset_of!(seccomp_data, arch), AUDIT_ARCH_X86_64)];
    known.into_iter().find(|&(place, _)| place == offset).map(|(_, word)| word)
}

fn comparison(operation: u32, value: u32, constant: u32) -> Option<bool> {
    match operation {
        BPF_JEQ => Some(value == constant),
        BPF_JGT => Some(value > constant),
        BPF_JGE => Some(value >= constant),
        BPF_JSET => Some(value & constant != 0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_read_as_the_kernel_would_with_any_arguments() {
        let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let unless = |value: u32, skipped| step(BPF_JMP | BPF_JEQ, value, 0, skipped);
        let answer = |action| step(BPF_RET, action, 0, 0);
        let steps = [
            load(4),
            step(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
            answer(SECCOMP_RET_KILL_PROCESS),
            load(0),
            unless(SYS_unlink as u32, 1),
            answer(SECCOMP_RET_ERRNO | 1),
            unless(SYS_openat as u32, 3),
            load(32),
            step(BPF_JMP | BPF_JSET, O_RDWR as u32, 0, 1),
            answer(SECCOMP_RET_TRAP),
            answer(SECCOMP_RET_ALLOW),
        ];
        let fates = [SYS_read, SYS_unlink, SYS_openat].map(|call| Filter(&steps).fate(call as u32));
        assert_eq!(fates, [Ruling::Allowed, Ruling::Refused, Ruling::Fatal]);
        assert_eq!(Filter::STRICT.fate(SYS_openat as u32), Ruling::Fatal);
    }
}
