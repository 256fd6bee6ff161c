//! The kernel driver's requests, which HSA makes through libc's `ioctl`. The layouts are those of
//! Linux's `kfd_ioctl.h` and `drm.h`.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use hipleak_sys::SavedErrno;
use hipleak_tracker::DriverEvent;

use super::names::{File, Name, Names, file_of};
use super::{PURPOSE, Purpose, enter, gpus, is_in_call, lock, report, requester, watch};

const DESTROY_QUEUE: u32 = 0xC008_4B03;
const SET_SCRATCH_BACKING_VA: u32 = 0xC010_4B11;
const ACQUIRE_VM: u32 = 0x4008_4B15;
const ALLOC_MEMORY_OF_GPU: u32 = 0xC028_4B16;
const FREE_MEMORY_OF_GPU: u32 = 0x4008_4B17;
const EXPORT_DMABUF: u32 = 0xC010_4B24;
/// Its arguments grow between releases, and a request's number holds their size.
const CREATE_QUEUE: u32 = 0xC000_4B02;
const SIZE_MASK: u32 = 0x3FFF << 16;
const DRM_IMPORT: u32 = 0xC00C_642E;
const DRM_CLOSE: u32 = 0x4008_6409;

/// Until then, a program's own use of DRM is left alone.
static HAS_DRM_NAMES: AtomicBool = AtomicBool::new(false);

/// The physical block that HSA is making on a thread.
#[derive(Clone, Copy)]
struct UnfinishedBlock {
    block: u64,
    /// The name that it has freed already, and that we go on knowing the block by.
    freed: Option<Name>,
}

/// A block's dma-buf. Its descriptor may since have been closed, and opened anew for another file.
#[derive(Clone, Copy)]
struct Export {
    descriptor: c_int,
    file: Option<File>,
    block: u64,
}

thread_local! {
    static MAKING: Cell<Option<UnfinishedBlock>> = const { Cell::new(None) };
    /// The thread's latest export.
    static EXPORTED: Cell<Option<Export>> = const { Cell::new(None) };
    static WAS_REFUSED: Cell<bool> = const { Cell::new(false) };
}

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
        if is_watched(request) { unsafe { watched(descriptor, request, argument, real) } } else { real() }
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
        DESTROY_QUEUE
            | SET_SCRATCH_BACKING_VA
            | ACQUIRE_VM
            | ALLOC_MEMORY_OF_GPU
            | FREE_MEMORY_OF_GPU
            | EXPORT_DMABUF
    ) || request & !SIZE_MASK == CREATE_QUEUE && (request & SIZE_MASK) as usize >> 16 >= size_of::<NewQueue>()
        || request == DRM_IMPORT && (MAKING.get().is_some() || EXPORTED.get().is_some())
        || request == DRM_CLOSE && HAS_DRM_NAMES.load(Ordering::Relaxed)
}

/// Calls `real` exactly once.
///
/// # Safety
/// `real` makes the request with `argument`.
#[cold]
unsafe fn watched(descriptor: c_int, request: u32, argument: *mut c_void, real: impl Fn() -> c_int) -> c_int {
    let call = || {
        let errno = SavedErrno::new();
        let mut names = lock(&watch().driver_call);
        drop(errno);
        let status = real();
        let is_full = status != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
        let _errno = SavedErrno::new();
        // SAFETY: the driver has just read that many bytes there.
        unsafe {
            match request {
                _ if argument.is_null() => {}
                _ if status == 0 => record(&mut names, descriptor, request, argument),
                ALLOC_MEMORY_OF_GPU if is_full => refused(argument.cast::<Allocation>().read_unaligned()),
                _ => {}
            }
        }
        drop(names);
        status
    };
    enter(call).unwrap_or_else(&real)
}

/// # Safety
/// `argument` points to the request's arguments.
unsafe fn record(names: &mut Names, descriptor: c_int, request: u32, argument: *const c_void) {
    names.remove_closed().into_iter().for_each(freed);
    // SAFETY: each type is the start of its request's arguments.
    unsafe {
        match request {
            EXPORT_DMABUF => {
                let [handle, flags_and_descriptor] = argument.cast::<[u64; 2]>().read_unaligned();
                let descriptor = (flags_and_descriptor >> 32) as c_int;
                names.reuse(descriptor).into_iter().for_each(freed);
                EXPORTED.set(names.block(Name::Kfd(handle)).map(|block| Export {
                    descriptor,
                    file: file_of(descriptor),
                    block,
                }));
            }
            ALLOC_MEMORY_OF_GPU => allocated(names, argument.cast::<Allocation>().read_unaligned()),
            FREE_MEMORY_OF_GPU => unnamed(names, Name::Kfd(argument.cast::<u64>().read_unaligned())),
            DRM_CLOSE => unnamed(names, Name::Drm(descriptor, argument.cast::<u32>().read_unaligned())),
            DRM_IMPORT => {
                let [handle, _, dma_buf] = argument.cast::<[u32; 3]>().read_unaligned();
                imported(names, Name::Drm(descriptor, handle), dma_buf as c_int);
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

fn allocated(names: &mut Names, Allocation { address, bytes, handle, gpu, flags, .. }: Allocation) {
    // The name was freed while its block was made, and we saw no other that would tell of its end.
    if let Some(block) = names.remove(Name::Kfd(handle)) {
        report(|_| Ok(DriverEvent::LostSight));
        freed(block);
    }
    if flags & VRAM == 0 {
        return;
    }
    let (block, purpose) = (names.new_block(Name::Kfd(handle)), PURPOSE.get());
    WAS_REFUSED.set(false);
    MAKING.set((purpose == Purpose::Physical).then_some(UnfinishedBlock { block, freed: None }));
    let bytes = if flags & MAPPED_TWICE == 0 { bytes } else { bytes / 2 };
    report(|session| {
        let requester = (purpose != Purpose::Piece).then(|| requester::find(session, purpose)).transpose()?;
        Ok(DriverEvent::BlockAllocated { gpu, block, address, bytes, requester })
    });
}

/// DRM has given a dma-buf a name, which keeps its block if that is one of this process's.
fn imported(names: &mut Names, name: Name, dma_buf: c_int) {
    let is_that = |export: &Export| {
        export.file.is_some() && export.file == file_of(dma_buf) && export.descriptor == dma_buf
    };
    let making = MAKING.get();
    let exported = || EXPORTED.take().filter(is_that).map(|export| export.block);
    let Some(block) = making.map(|making| making.block).or_else(exported) else { return };
    HAS_DRM_NAMES.store(true, Ordering::Relaxed);
    names.add_alias(name, block);
    if let Some(UnfinishedBlock { freed: Some(freed), .. }) = making {
        MAKING.set(Some(UnfinishedBlock { block, freed: None }));
        names.remove(freed);
    }
}

fn refused(Allocation { bytes, gpu, flags, .. }: Allocation) {
    if flags & VRAM != 0 {
        WAS_REFUSED.set(true);
        report(|session| {
            Ok(DriverEvent::BlockRefused { gpu, bytes, requester: requester::find(session, PURPOSE.get())? })
        });
    }
}

/// Whether the driver refused the thread's latest request for VRAM, since this was last asked.
pub fn was_refused() -> bool {
    WAS_REFUSED.take()
}

fn unnamed(names: &mut Names, name: Name) {
    match MAKING.get() {
        Some(UnfinishedBlock { block, .. }) if names.is_last_name_of(name, block) => {
            MAKING.set(Some(UnfinishedBlock { block, freed: Some(name) }))
        }
        _ => match (names.block(name), names.remove(name)) {
            (_, Some(block)) => freed(block),
            (Some(block), _) if names.leave_to_descriptors(block) => {
                report(|_| Ok(DriverEvent::BlockKeptOpen { block }));
                names.remove_closed().into_iter().for_each(freed);
            }
            _ => {}
        },
    }
}

fn freed(block: u64) {
    report(|session| Ok(DriverEvent::BlockFreed { block, in_call: session.is_some() && is_in_call() }));
}

/// A block that HSA hands out is there, whatever it has freed. One that it failed to make is not.
pub fn creation_ended(succeeded: bool) {
    if let Some(UnfinishedBlock { block, freed: Some(name) }) = MAKING.take().filter(|_| !succeeded) {
        enter(|| {
            let mut names = lock(&watch().driver_call);
            if names.is_last_name_of(name, block) {
                unnamed(&mut names, name);
            }
        });
    }
}

/// The program has got this descriptor from the runtime, and it is the program's to close.
pub fn hands_out(descriptor: c_int) {
    if let Some(Export { block, .. }) = EXPORTED.take().filter(|export| export.descriptor == descriptor) {
        enter(|| lock(&watch().driver_call).add_descriptor(descriptor, block));
    }
}

pub(super) fn look_at_descriptors() {
    let _errno = SavedErrno::new();
    enter(|| lock(&watch().driver_call).remove_closed().into_iter().for_each(freed));
}
