//! HSA's tools table, through which the runtime tells of scratch memory from ROCm 6.1 on. The
//! layouts are those of `hsa_api_trace.h` and `hsa_amd_tool.h`.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use hipleak_recording::ScratchOperation;
use hipleak_tracker::{DriverEvent, ScratchEvent};

use super::{ERRAND, Errand, now_ns, report_plain};

type Listener = unsafe extern "C-unwind" fn(*const Event) -> u32;

/// A start and an end for each of these.
const OPERATIONS: [ScratchOperation; 3] =
    [ScratchOperation::Allocate, ScratchOperation::Free, ScratchOperation::Reclaim];
const SLOTS: usize = 2 * OPERATIONS.len();
const LISTENERS: [Listener; SLOTS] =
    [listen::<0>, listen::<1>, listen::<2>, listen::<3>, listen::<4>, listen::<5>];

#[repr(C)]
struct TableVersion {
    major: u32,
    bytes: u32,
    step_and_reserved: [u32; 2],
}

#[repr(C)]
struct ApiTable {
    version: TableVersion,
    other_tables: [usize; 4],
    tools: *mut ToolsTable,
}

#[repr(C)]
struct ToolsTable {
    version: TableVersion,
    slots: [usize; SLOTS],
}

#[repr(C)]
struct Event {
    kind: u32,
    queue: *const Queue,
    flags: u32,
    /// Only an allocation has this,
    dispatch: u64,
    /// and only its end this.
    bytes: u64,
}

#[repr(C)]
struct Queue {
    type_and_features: [u32; 2],
    ring: u64,
    doorbell: u64,
    size_and_reserved: [u32; 2],
    id: u64,
}

/// The listeners of the tools that were there before us.
static EARLIER: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];

thread_local! {
    /// For each operation, since a free or a reclaim can come in the middle of an allocation.
    static STARTED_NS: [Cell<u64>; OPERATIONS.len()] = const { [const { Cell::new(0) }; OPERATIONS.len()] };
}

/// HSA loads each library that exports this, lowest first. We come last, and pass events on, so
/// that we neither displace another tool nor are displaced.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 1 << 30;

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(api: *const ApiTable, _major: u64, _failed: u64, _names: usize) -> bool {
    // SAFETY: each table starts with its version, which says how much more of it there is.
    let tools = unsafe {
        let has = |version: *const TableVersion, major, bytes| {
            version.as_ref().is_some_and(|version| version.major == major && version.bytes as usize >= bytes)
        };
        if !has(api.cast(), 3, size_of::<ApiTable>()) || !has((*api).tools.cast(), 1, size_of::<ToolsTable>())
        {
            return true;
        }
        &mut *(*api).tools
    };
    for ((slot, listener), earlier) in tools.slots.iter_mut().zip(LISTENERS).zip(&EARLIER) {
        if *slot != listener as usize {
            earlier.store(std::mem::replace(slot, listener as usize), Ordering::Release);
        }
    }
    report_plain(DriverEvent::ScratchWatched);
    true
}

unsafe extern "C-unwind" fn listen<const SLOT: usize>(event: *const Event) -> u32 {
    let (operation, is_end) = (OPERATIONS[SLOT / 2], SLOT % 2 == 1);
    let is_allocation = operation == ScratchOperation::Allocate;
    if is_allocation {
        ERRAND.set(if is_end { Errand::Other } else { Errand::GivingScratch });
    }
    if is_end {
        // SAFETY: HSA passes an event of this slot's kind, about a live queue.
        let (queue, flags, bytes) =
            unsafe { (&*(*event).queue, (*event).flags, if is_allocation { (*event).bytes } else { 0 }) };
        report_plain(DriverEvent::Scratch(ScratchEvent {
            operation,
            ring: queue.ring,
            queue: queue.id,
            flags: flags as u8,
            bytes,
            duration_ns: now_ns().saturating_sub(STARTED_NS.with(|started| started[SLOT / 2].get())),
            thread: hipleak_sys::thread_id(),
        }));
    }
    // SAFETY: the slot held null, or a function that takes this event.
    let status = unsafe {
        let earlier = std::mem::transmute::<usize, Option<Listener>>(EARLIER[SLOT].load(Ordering::Acquire));
        earlier.map_or(0, |earlier| earlier(event))
    };
    if !is_end {
        STARTED_NS.with(|started| started[SLOT / 2].set(now_ns()));
    }
    status
}
