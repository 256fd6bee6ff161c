//! The exports by which a program's own allocator declares its blocks.

use std::ffi::{CStr, c_char, c_void};

use hipleak_unwind::Registers;

use crate::pools::arenas;

/// # Safety
/// `arena` is null or a C string.
unsafe fn name<'a>(arena: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's contract.
    if arena.is_null() { b"" } else { unsafe { CStr::from_ptr(arena) }.to_bytes() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_block_alloc(arena: *const c_char, pointer: *const c_void, bytes: usize) {
    if !pointer.is_null() {
        // SAFETY: the header's contract.
        arenas::made(unsafe { name(arena) }, pointer.addr() as u64, bytes as u64, Registers::here());
        // The stack's walk starts in this frame, which a tail call would give up.
        std::hint::black_box(());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_block_free(arena: *const c_char, pointer: *const c_void) {
    // SAFETY: the header's contract.
    arenas::freed(unsafe { name(arena) }, pointer.addr() as u64, Registers::here());
    std::hint::black_box(());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipleak_v1_arena_reset(arena: *const c_char) {
    // SAFETY: the header's contract.
    arenas::reset(unsafe { name(arena) });
}
