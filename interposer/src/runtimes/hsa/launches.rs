//! Which launch needs scratch memory. HSA asks the driver for it later, on a thread of its own.
//!
//! So the stack is taken when a queue's doorbell is rung for a kernel with private memory, once for
//! each kernel, grid and queue. The layouts are those of `hsa.h` and `amd_hsa_signal.h`.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_recording::Place;
use rustc_hash::FxBuildHasher;

use crate::intercept::Status;
use crate::ledger::place_here;

const KERNEL_DISPATCH: u8 = 2;
const DOORBELLS: [i64; 2] = [-1, -2];
/// A graph's launch rings once for many packets.
const LARGEST_BATCH: u64 = 1024;

#[repr(C)]
struct Signal {
    kind: i64,
    value_event_and_times: [u64; 5],
    queue: *const Queue,
}

#[repr(C)]
pub struct Queue {
    type_and_features: [u32; 2],
    pub ring: u64,
    doorbell: u64,
    packets: u32,
    reserved: u32,
    pub id: u64,
}

#[repr(C)]
struct Packet {
    kind: u8,
    flags_and_workgroup: [u8; 11],
    grid: [u32; 3],
    private_bytes: u32,
    group_bytes: u32,
    kernel: u64,
    arguments_and_signal: [u64; 3],
}

/// Each word has half of a launch's hash, and its place. A later launch may take it.
static LAUNCHES: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
/// The packet for which each queue was last rung. Queues may share a word.
static RUNG: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

impl Queue {
    /// The word for a packet that needs scratch, and what its upper half would be.
    ///
    /// # Safety
    /// The queue is live.
    unsafe fn word_of(&self, index: u64) -> Option<(&'static AtomicU64, u64)> {
        let packet = (self.ring as *const Packet)
            .wrapping_add((index & u64::from(self.packets.checked_sub(1)?)) as usize);
        // SAFETY: it lies in the ring, whose size is a power of two. The GPU may be writing to it.
        let Packet { kind, grid, private_bytes, kernel, .. } = unsafe { packet.read_volatile() };
        (kind == KERNEL_DISPATCH && private_bytes > 0).then(|| {
            let hash = FxBuildHasher.hash_one((self.ring, kernel, grid));
            (&LAUNCHES[hash as usize % LAUNCHES.len()], hash >> 32)
        })
    }

    /// # Safety
    /// The queue is live.
    pub unsafe fn launch_of(&self, index: u64) -> Option<Place> {
        // SAFETY: the caller vouches for the queue.
        let (word, tag) = unsafe { self.word_of(index)? };
        let word = word.load(Relaxed);
        (word >> 32 == tag).then_some(Place(word as u32))
    }
}

/// # Safety
/// `signal` is one of HSA's, or 0.
#[inline]
pub unsafe fn stores_signal(signal: u64, index: u64, real: impl FnOnce() -> Status) -> Status {
    let signal = signal as *const Signal;
    // SAFETY: a signal's handle is its address, and a doorbell points to its queue.
    unsafe {
        if !signal.is_null()
            && DOORBELLS.contains(&(*signal).kind)
            && let Some(queue) = (*signal).queue.as_ref()
        {
            let rung = &RUNG[queue.id as usize % RUNG.len()];
            let batch = Some(index.wrapping_sub(rung.load(Relaxed))).filter(|&batch| batch <= LARGEST_BATCH);
            rung.store(index, Relaxed);
            for back in 0..batch.unwrap_or(1).max(1) {
                let word = queue.word_of(index.wrapping_sub(back));
                if let Some((word, tag)) = word.filter(|(word, tag)| word.load(Relaxed) >> 32 != *tag) {
                    word.store(tag << 32 | u64::from(place_here().unwrap_or_default().0), Relaxed);
                }
            }
        }
    }
    real()
}
