//! HSA's tools table, through which the runtime tells of scratch memory from ROCm 6.1 on. The
//! layouts are those of `hsa_api_trace.h` and `hsa_amd_tool.h`.
//!
//! HSA gives the table to each library that exports `OnLoad`, a name that programs have too. So we
//! find it ourselves, from the table through which HSA's exports jump.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use hipleak_recording::ScratchOperation;
use hipleak_symbols::x86;
use hipleak_sys::elf::Object;
use hipleak_tracker::{DriverEvent, ScratchEvent};

use super::Hsa;
use super::launches::Queue;
use crate::intercept::{Runtime, SUCCESS, Status};
use crate::ledger::{Purpose, report_plain, set_purpose, was_refused};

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
    core: usize,
    other_tables: [usize; 3],
    tools: *mut ToolsTable,
}

#[repr(C)]
struct ToolsTable {
    version: TableVersion,
    slots: [AtomicUsize; SLOTS],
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

/// The listeners of the tools that were there before us.
static EARLIER: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];

thread_local! {
    /// For each operation, since a free or a reclaim can come in the middle of an allocation.
    static STARTED_NS: [Cell<u64>; OPERATIONS.len()] = const { [const { Cell::new(0) }; OPERATIONS.len()] };
}

pub struct Tools {
    /// The address of the variable that points to the table of core functions.
    core_variable: Option<u64>,
    /// Only the first user starts it, and the last one's end empties its tables.
    users: AtomicUsize,
}

impl Tools {
    pub fn of(object: &Object) -> Tools {
        let code = |address: u64| object.bytes_at(address as usize);
        let core_variable = object.export(c"hsa_shut_down").and_then(|export| {
            let mut body = export.address as u64..(export.address + export.bytes) as u64;
            body.find_map(|address| x86::load_at(&code, address))
                .filter(|&variable| code(variable).len() >= 8)
        });
        Tools { core_variable, users: AtomicUsize::new(0) }
    }

    /// None before ROCm 6.1.
    ///
    /// # Safety
    /// HSA has started.
    unsafe fn table(&self) -> Option<&ToolsTable> {
        const LARGEST_API_TABLE: usize = 256;
        // SAFETY: the table of all tables lies just before the core one, and points to it. Each
        // starts with its version, which says how much more of it there is.
        unsafe {
            let core = *(self.core_variable? as *const usize);
            let sizes = (size_of::<TableVersion>() + 8..=LARGEST_API_TABLE.min(core)).step_by(8);
            let api =
                sizes.map(|bytes| (core - bytes) as *const ApiTable).find(|&api| (*api).core == core)?;
            let has = |version: *const TableVersion, major, bytes| {
                version
                    .as_ref()
                    .is_some_and(|version| version.major == major && version.bytes as usize >= bytes)
            };
            (has(api.cast(), 3, size_of::<ApiTable>())
                && has((*api).tools.cast(), 1, size_of::<ToolsTable>()))
            .then(|| &*(*api).tools)
        }
    }
}

/// HSA loads its tools as it starts. We come after them and pass events on, so that we neither
/// displace one nor are displaced.
pub fn starts(runtime: &Runtime, real: impl FnOnce() -> Status) -> Status {
    let (status, hsa) = (real(), runtime.inquiries::<Hsa>());
    if status != SUCCESS || hsa.tools.users.fetch_add(1, Ordering::Relaxed) > 0 {
        return status;
    }
    hsa.agents.forget();
    // SAFETY: it has just started.
    let Some(tools) = (unsafe { hsa.tools.table() }) else { return status };
    for ((slot, listener), earlier) in tools.slots.iter().zip(LISTENERS).zip(&EARLIER) {
        let found = slot.swap(listener as usize, Ordering::AcqRel);
        if found != listener as usize {
            earlier.store(found, Ordering::Release);
        }
    }
    report_plain(DriverEvent::ScratchWatched);
    status
}

pub fn shuts_down(runtime: &Runtime, real: impl FnOnce() -> Status) -> Status {
    let status = real();
    if status == SUCCESS {
        runtime.inquiries::<Hsa>().tools.users.fetch_sub(1, Ordering::Relaxed);
    }
    status
}

fn now_ns() -> u64 {
    hipleak_sys::clock_ns(libc::CLOCK_MONOTONIC)
}

unsafe extern "C-unwind" fn listen<const SLOT: usize>(event: *const Event) -> u32 {
    let (operation, is_end) = (OPERATIONS[SLOT / 2], SLOT % 2 == 1);
    let is_allocation = operation == ScratchOperation::Allocate;
    if is_allocation {
        // SAFETY: HSA passes an event of this slot's kind, about a live queue.
        let launch = || unsafe { (*(*event).queue).launch_of((*event).dispatch) };
        set_purpose(if is_end { Purpose::Other } else { Purpose::Scratch(launch()) });
    }
    // HSA tells of an allocation's end also where it got nothing.
    let is_refused = is_allocation && was_refused();
    if is_end && !is_refused {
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
