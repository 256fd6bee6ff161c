//! The library's allocator. It does not use `malloc`, whose blocks the program's leak checker would
//! count, and which a program may replace with one that calls the GPU's runtime.
//!
//! Rust aborts when an allocation fails, which would kill a program that copes with a full address
//! space. So a failed one is served from a reserve, which lasts until the hook returns and tracking
//! stops.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, ptr};

use dlmalloc::Dlmalloc;

use crate::mapping::{Mapping, PAGE_BYTES};
use crate::sandbox;

const RESERVE_BYTES: usize = 16 << 20;
/// From this size on a block has pages of its own, so that a table which has doubled costs nothing
/// for its earlier sizes.
const LARGE_BYTES: usize = 64 << 10;

/// After each small block, so that no two threads' blocks share a cache line.
const GAP_BYTES: usize = 64;

static RESERVE: OnceLock<Mapping> = OnceLock::new();
static RESERVE_USED: AtomicUsize = AtomicUsize::new(0);
static RAN_OUT: AtomicBool = AtomicBool::new(false);

type SmallBlocks = Dlmalloc<Pages>;

static SMALL_BLOCKS: Mutex<SmallBlocks> = Mutex::new(Dlmalloc::new_with_allocator(Pages));

thread_local! {
    /// A signal handler that allocates must not wait for its own thread.
    static HAS_LOCK: Cell<bool> = const { Cell::new(false) };
    static HELD_ACROSS_FORK: Cell<Option<std::mem::ManuallyDrop<Locked>>> = const { Cell::new(None) };
}

pub struct Heap;

/// Takes address space only: its pages stay untouched until they are needed.
pub fn set_reserve_aside() -> io::Result<()> {
    let _ = RESERVE.set(Mapping::private(RESERVE_BYTES)?);
    Ok(())
}

#[inline]
pub fn ran_out() -> bool {
    RAN_OUT.load(Relaxed)
}

struct Locked(Option<MutexGuard<'static, SmallBlocks>>);

impl Locked {
    /// It holds nothing if this thread has the lock already.
    fn new() -> Locked {
        Locked((!HAS_LOCK.replace(true)).then(|| SMALL_BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if self.0.take().is_some() {
            HAS_LOCK.set(false);
        }
    }
}

pub(crate) fn before_fork() {
    HELD_ACROSS_FORK.set(Some(std::mem::ManuallyDrop::new(Locked::new())));
}

pub(crate) fn after_fork() {
    HELD_ACROSS_FORK.take().map(std::mem::ManuallyDrop::into_inner);
}

fn may_map() -> bool {
    sandbox::allows(&[libc::SYS_mmap, libc::SYS_munmap])
}

/// Zeroed pages, or null.
fn pages(bytes: usize) -> *mut u8 {
    match may_map().then(|| Mapping::private(bytes)) {
        Some(Ok(mapping)) => mapping.start(),
        Some(Err(_)) => {
            RAN_OUT.store(true, Relaxed);
            from_reserve(bytes)
        }
        None => from_reserve(bytes),
    }
}

fn from_reserve(bytes: usize) -> *mut u8 {
    let bytes = bytes.next_multiple_of(PAGE_BYTES);
    let offset = RESERVE_USED.fetch_add(bytes, Relaxed);
    RAN_OUT.fetch_or(offset.saturating_add(bytes) > RESERVE_BYTES / 4, Relaxed);
    match RESERVE.get() {
        Some(reserve) if offset.saturating_add(bytes) <= reserve.bytes => {
            reserve.start().wrapping_add(offset)
        }
        _ => ptr::null_mut(),
    }
}

fn is_from_reserve(block: *mut u8) -> bool {
    RESERVE.get().is_some_and(|reserve| block.addr().wrapping_sub(reserve.start().addr()) < reserve.bytes)
}

/// What small blocks are cut from. It is never given back.
struct Pages;

// SAFETY: each answer is fresh memory of the size given, or null.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, bytes: usize) -> (*mut u8, usize, u32) {
        (pages(bytes), bytes, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE_BYTES
    }
}

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE_BYTES && layout.align() <= PAGE_BYTES
}

// SAFETY: a block is whole pages of its own, or dlmalloc's, which the layout tells apart. The lock
// is held wherever dlmalloc runs.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout) {
            return pages(layout.size());
        }
        match &mut Locked::new().0 {
            // SAFETY: the caller's contract is dlmalloc's.
            Some(blocks) => unsafe { blocks.malloc(layout.size() + GAP_BYTES, layout.align()) },
            None => from_reserve(layout.size()),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from the same branch of `alloc`, with this layout.
        unsafe {
            if is_from_reserve(block) && (is_large(layout) || block.addr().is_multiple_of(PAGE_BYTES)) {
                // Pages of the reserve are handed out once.
            } else if is_large(layout) {
                may_map().then(|| libc::munmap(block.cast(), layout.size()));
            } else if let Some(blocks) = &mut Locked::new().0 {
                blocks.free(block, layout.size() + GAP_BYTES, layout.align());
            }
        }
    }
}
