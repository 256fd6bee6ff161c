//! The kernel driver's requests, which HSA makes through libc's `ioctl`. The layouts are those of
//! Linux's `kfd_ioctl.h`.

use std::ffi::{c_int, c_ulong, c_void};

use hipleak_sys::SavedErrno;
use hipleak_tracker::{DriverEvent, Requester};

use super::{PURPOSE, Purpose, enter, gpus, is_in_call, lock, report, requester, watch};

const DESTROY_QUEUE: u32 = 0xC008_4B03;
const SET_SCRATCH_BACKING_VA: u32 = 0xC010_4B11;
const ACQUIRE_VM: u32 = 0x4008_4B15;
const ALLOC_MEMORY_OF_GPU: u32 = 0xC028_4B16;
const FREE_MEMORY_OF_GPU: u32 = 0x4008_4B17;
/// Its arguments grow between releases, and a request's number holds their size.
const CREATE_QUEUE: u32 = 0xC000_4B02;
const SIZE_MASK: u32 = 0x3FFF << 16;

const VRAM: u32 = 1;
/// A queue's ring, which is mapped twice, and asked for at twice its size.
const MAPPED_TWICE: u32 = 1 << 27;

#[repr(C)]
struct Allocation {
    address: u64,
    bytes: u64,
    handle: u64,
    mmap_offset: u64,
    gpu: u32,
    flags: u32,
}

#[repr(C)]
struct NewQueue {
    ring: u64,
    pointers_and_doorbell: [u64; 3],
    ring_bytes: u32,
    gpu: u32,
    type_and_priorities: [u32; 3],
    queue: u32,
}

redhook::hook! {
    unsafe fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int => watch_ioctl {
        // SAFETY: the caller's own arguments go to the next `ioctl`.
        let real = || unsafe { redhook::real!(ioctl)(descriptor, request, argument) };
        // The kernel reads only these bits, and some callers extend the sign.
        let request = request as u32;
        // SAFETY: `real` makes this request with this argument.
        if is_watched(request) { unsafe { watched(request, argument, real) } } else { real() }
    }
}

/// The lookup must not be left to a first `ioctl` in a signal handler, or between a `dlopen` and
/// its `dlerror`.
#[ctor::ctor(unsafe)]
fn find_next_ioctl() {
    let _errno = SavedErrno::new();
    let _ = redhook::real!(ioctl);
}

#[inline]
fn is_watched(request: u32) -> bool {
    matches!(
        request,
        DESTROY_QUEUE | SET_SCRATCH_BACKING_VA | ACQUIRE_VM | ALLOC_MEMORY_OF_GPU | FREE_MEMORY_OF_GPU
    ) || request & !SIZE_MASK == CREATE_QUEUE && (request & SIZE_MASK) as usize >> 16 >= size_of::<NewQueue>()
}

/// Calls `real` exactly once.
///
/// # Safety
/// `real` makes the request with `argument`.
#[cold]
unsafe fn watched(request: u32, argument: *mut c_void, real: impl Fn() -> c_int) -> c_int {
    let call = || {
        let errno = SavedErrno::new();
        let turn = lock(&watch().driver_call);
        drop(errno);
        let status = real();
        let _errno = SavedErrno::new();
        if status == 0 && !argument.is_null() {
            // SAFETY: the driver has just read and written that many bytes there.
            unsafe { record(request, argument) };
        }
        drop(turn);
        status
    };
    enter(call).unwrap_or_else(&real)
}

/// # Safety
/// `argument` points to the request's arguments.
unsafe fn record(request: u32, argument: *const c_void) {
    // SAFETY: each type is the start of its request's arguments.
    unsafe {
        match request {
            ALLOC_MEMORY_OF_GPU => allocated(argument.cast::<Allocation>().read_unaligned()),
            FREE_MEMORY_OF_GPU => {
                let block = argument.cast::<u64>().read_unaligned();
                report(|session| {
                    Ok(DriverEvent::BlockFreed { block, in_call: session.is_some() && is_in_call() })
                });
            }
            ACQUIRE_VM => {
                let [_, gpu] = argument.cast::<[u32; 2]>().read_unaligned();
                report(|_| Ok(DriverEvent::GpuOpened { gpu, ordinal: gpus::opened(gpu) }));
            }
            SET_SCRATCH_BACKING_VA => {
                let [address, gpu] = argument.cast::<[u64; 2]>().read_unaligned();
                report(|_| Ok(DriverEvent::ScratchPlaced { gpu: gpu as u32, address: address << 16 }));
            }
            DESTROY_QUEUE => {
                let queue = argument.cast::<u32>().read_unaligned();
                report(|_| Ok(DriverEvent::QueueDestroyed { queue }));
            }
            _ => {
                let NewQueue { ring, gpu, queue, .. } = argument.cast::<NewQueue>().read_unaligned();
                report(|_| Ok(DriverEvent::QueueCreated { gpu, queue, ring }));
            }
        }
    }
}

fn allocated(Allocation { address, bytes, handle, gpu, flags, .. }: Allocation) {
    if flags & VRAM == 0 {
        return;
    }
    let bytes = if flags & MAPPED_TWICE == 0 { bytes } else { bytes / 2 };
    report(|session| {
        let requester = match PURPOSE.get() {
            Purpose::Piece => None,
            Purpose::Scratch => Some(Requester::Scratch),
            purpose => Some(requester::find(session, purpose)?),
        };
        Ok(DriverEvent::BlockAllocated { gpu, block: handle, address, bytes, requester })
    });
}
