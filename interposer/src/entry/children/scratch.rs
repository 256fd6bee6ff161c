//! Memory for a child's environment. After `vfork`, a successful `exec` leaves the parent all that
//! is not on the stack; but a thread's stack may be small.

use std::{ptr, slice};

/// Calls `work` with that many words of zero, or with None if they cannot be had.
pub fn with_words<T>(count: usize, work: impl FnOnce(Option<&mut [usize]>) -> T) -> T {
    match count {
        ..=256 => on_stack::<256, T>(work),
        257..=1024 => on_stack::<1024, T>(work),
        1025..=4096 => on_stack::<4096, T>(work),
        _ => mapped(count, work),
    }
}

#[inline(never)]
fn on_stack<const COUNT: usize, T>(work: impl FnOnce(Option<&mut [usize]>) -> T) -> T {
    work(Some(&mut [0; COUNT]))
}

fn mapped<T>(count: usize, work: impl FnOnce(Option<&mut [usize]>) -> T) -> T {
    let (bytes, rights) = (count * size_of::<usize>(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the mapping is new, zeroed and of that size, and is used only until it is unmapped.
    unsafe {
        let start =
            libc::mmap(ptr::null_mut(), bytes, rights, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        if start == libc::MAP_FAILED {
            return work(None);
        }
        let result = work(Some(slice::from_raw_parts_mut(start.cast(), count)));
        libc::munmap(start, bytes);
        result
    }
}
