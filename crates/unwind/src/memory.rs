//! Reads stack memory, whatever address a wrong unwind rule or a fiber's last frame comes up with.

use std::mem::MaybeUninit;
use std::ops::Range;

use hipleak_sys::mapping::PAGE_BYTES;

/// The kernel maps nothing else this close to the main thread's stack. Without a limit on its size,
/// glibc reports all the room down to the heap, which may be taken later.
const LARGEST_STACK: usize = 128 << 20;

/// The stack that the calling thread was started on, or nothing where that is unknown.
pub fn thread_stack() -> Range<usize> {
    // For the main thread, glibc reads `/proc`.
    if !hipleak_sys::sandbox::allows_files() {
        return 0..0;
    }
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut bytes) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they are filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    let end = start.addr() + bytes;
    end - bytes.min(LARGEST_STACK)..end
}

/// Lasts for one walk, since a fiber's stack may be unmapped before the next.
pub struct Memory {
    /// Known to be readable.
    start: usize,
    bytes: usize,
    /// Every read so far was from the live part of the thread's own stack.
    pub at_home: bool,
}

impl Memory {
    #[inline]
    pub fn new(thread_stack: &Range<usize>, sp: usize) -> Memory {
        let at_home = thread_stack.contains(&sp);
        Memory { start: sp, bytes: if at_home { (thread_stack.end - sp) & !7 } else { 0 }, at_home }
    }

    /// How far the memory from `address` on is known to be readable, or 0.
    #[inline]
    pub fn readable_end(&self, address: usize) -> usize {
        if address.wrapping_sub(self.start) < self.bytes { self.start + self.bytes } else { 0 }
    }

    #[inline]
    pub fn word(&mut self, address: usize) -> Option<usize> {
        if !address.is_multiple_of(8) || address.wrapping_sub(self.start) >= self.bytes {
            (self.start, self.bytes, self.at_home) = (readable_page(address)?, PAGE_BYTES, false);
        }
        // SAFETY: the word is aligned, and lies in this thread's stack or a page that was just probed.
        Some(unsafe { (address as *const usize).read_volatile() })
    }
}

#[cold]
fn readable_page(address: usize) -> Option<usize> {
    let start = address & !(PAGE_BYTES - 1);
    (address.is_multiple_of(8) && start != 0 && hipleak_sys::is_readable(address)).then_some(start)
}
