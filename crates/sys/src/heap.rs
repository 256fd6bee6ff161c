//! The library's allocator. Rust aborts when an allocation fails, which would kill a program that
//! copes with a full address space. So a failed one is served from a reserve, which lasts until
//! the hook returns and tracking stops.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::mapping::Mapping;

const RESERVE_BYTES: usize = 16 << 20;

static RESERVE: OnceLock<Mapping> = OnceLock::new();
static RESERVE_USED: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

/// Takes address space only: its pages stay untouched until they are needed.
pub fn set_reserve_aside() -> io::Result<()> {
    let _ = RESERVE.set(Mapping::private(RESERVE_BYTES)?);
    Ok(())
}

#[inline]
pub fn ran_out() -> bool {
    RESERVE_USED.load(Relaxed) > 0
}

fn from_reserve(layout: Layout) -> *mut u8 {
    let needed = layout.size() + layout.align();
    let offset = RESERVE_USED.fetch_add(needed, Relaxed);
    match RESERVE.get() {
        Some(reserve) if offset.saturating_add(needed) <= reserve.bytes => {
            reserve.start().map_addr(|start| (start + offset).next_multiple_of(layout.align()))
        }
        _ => std::ptr::null_mut(),
    }
}

fn is_from_reserve(block: *mut u8) -> bool {
    RESERVE.get().is_some_and(|reserve| block.addr().wrapping_sub(reserve.start().addr()) < reserve.bytes)
}

// SAFETY: a block is the system allocator's, or an aligned part of the reserve that is handed out
// once and never reused.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the system allocator's.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() { from_reserve(layout) } else { block }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_from_reserve(block) {
            // SAFETY: the block came from the system allocator, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
