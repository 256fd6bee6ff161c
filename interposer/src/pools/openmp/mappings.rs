//! The blocks that `target data` and `target enter data` make. The runtime counts the references to
//! each, so it is asked what is mapped, and none of its rules is repeated here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use hipleak_sys::SavedErrno;
use hipleak_sys::detour::Detour;
use hipleak_sys::elf::{Object, for_each_object};
use parking_lot::Mutex;

use super::{LARGEST_BLOCK, POOL, make_block_around};
use crate::pools::pool::{self, tracking};

/// The place, the device, the number of items, their bases, starts, sizes, types, names and mappers.
type Data = unsafe extern "C-unwind" fn(usize, i64, i32, usize, *const u64, *const u64, usize, usize, usize);
/// The same, and two lists of dependences.
#[rustfmt::skip]
type NoWait = unsafe extern "C-unwind" fn(
    usize, i64, i32, usize, *const u64, *const u64, usize, usize, usize, i32, usize, i32, usize,
);
type Push = unsafe extern "C-unwind" fn(usize, usize, u64, u64, i64, usize);
type Unregister = unsafe extern "C-unwind" fn(usize);
type MappedPointer = unsafe extern "C-unwind" fn(u64, c_int) -> u64;
type DefaultDevice = unsafe extern "C-unwind" fn() -> c_int;

const BEGIN: usize = 0;
const END: usize = 1;
const BEGIN_NOWAIT: usize = 2;
const END_NOWAIT: usize = 3;
const PUSH: usize = 4;
const UNREGISTER: usize = 5;

// SAFETY: LLVM's `omptarget.h` has these prototypes.
static CALLS: [Detour; 6] = unsafe {
    [
        Detour::new(c"__tgt_target_data_begin_mapper", data::<BEGIN> as Data as _),
        Detour::new(c"__tgt_target_data_end_mapper", data::<END> as Data as _),
        Detour::new(c"__tgt_target_data_begin_nowait_mapper", nowait::<BEGIN_NOWAIT> as NoWait as _),
        Detour::new(c"__tgt_target_data_end_nowait_mapper", nowait::<END_NOWAIT> as NoWait as _),
        Detour::new(c"__tgt_push_mapper_component", push as Push as _),
        Detour::new(c"__tgt_unregister_lib", unregister as Unregister as _),
    ]
};

/// The addresses of `omp_get_mapped_ptr` and `omp_get_default_device`.
static INQUIRIES: OnceLock<(usize, usize)> = OnceLock::new();
/// By their devices, and their starts on the host.
static MAPPINGS: Mutex<BTreeMap<(c_int, u64), Mapping>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The items of the directive that the thread is in, to which the program's mappers add.
    static ITEMS: Cell<*mut Vec<Item>> = const { Cell::new(std::ptr::null_mut()) };
}

#[derive(Clone, Copy)]
struct Item {
    host: u64,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct Mapping {
    bytes: u64,
    on_device: u64,
    block: u64,
}

pub fn attach(library: &Object) -> bool {
    let address_in = |object: &Object, name: &CStr| object.export(name).map(|export| export.address);
    let mut default_device = None;
    for_each_object(|object| {
        default_device = address_in(object, c"omp_get_default_device");
        default_device.is_none()
    });
    let Some(inquiries) = address_in(library, c"omp_get_mapped_ptr").zip(default_device) else {
        return false;
    };
    *INQUIRIES.get_or_init(|| inquiries) == inquiries && pool::attach(&CALLS.each_ref(), library)
}

/// 0 for what is not mapped.
fn on_device(device: c_int, host: u64) -> u64 {
    // SAFETY: that is its prototype, and it reads nothing at the address.
    INQUIRIES
        .get()
        .map_or(0, |&(ask, _)| unsafe { std::mem::transmute::<usize, MappedPointer>(ask)(host, device) })
}

fn resolved(device: i64) -> c_int {
    match INQUIRIES.get() {
        // SAFETY: that is its prototype.
        Some(&(_, ask)) if device == -1 => unsafe { std::mem::transmute::<usize, DefaultDevice>(ask)() },
        _ => device as c_int,
    }
}

fn with_mappings<T: Default>(work: impl FnOnce(&mut BTreeMap<(c_int, u64), Mapping>) -> T) -> T {
    tracking(|_, _| Ok(work(&mut MAPPINGS.lock()))).unwrap_or_default()
}

fn begun(device: c_int, Item { host, bytes }: Item) {
    if !(1..=*LARGEST_BLOCK).contains(&bytes) {
        return;
    }
    let on_device = on_device(device, host);
    let Some(block) = make_block_around(on_device) else { return };
    if let Some(earlier) =
        with_mappings(|mappings| mappings.insert((device, host), Mapping { bytes, on_device, block }))
        && earlier.block != block
    {
        POOL.freed(earlier.block);
    }
}

/// Where the runtime's answer would not tell, the item is taken to end: a leak is then missed, and none
/// made up.
fn ended(device: c_int, Item { host, bytes }: Item, regardless: bool) {
    let touched: Vec<_> = with_mappings(|mappings| {
        let earlier = mappings.range((device, 0)..(device, host.saturating_add(bytes.max(1)))).rev();
        let touched = earlier.take_while(|&(&(_, start), mapping)| start + mapping.bytes > host);
        touched.map(|(&key, &mapping)| (key, mapping)).collect()
    });
    touched.into_iter().for_each(|(key, mapping)| free_if_unmapped(key, mapping, regardless));
}

fn free_if_unmapped(key @ (device, host): (c_int, u64), mapping: Mapping, regardless: bool) {
    let remove = |mappings: &mut BTreeMap<_, _>| {
        mappings.get(&key) == Some(&mapping) && mappings.remove(&key).is_some()
    };
    if (regardless || on_device(device, host) != mapping.on_device) && with_mappings(remove) {
        POOL.freed(mapping.block);
    }
}

/// # Safety
/// There are `count` starts and sizes.
unsafe fn directive(
    call: usize,
    device: i64,
    count: i32,
    starts: *const u64,
    sizes: *const u64,
    real: impl FnOnce(),
) {
    struct Restore(*mut Vec<Item>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ITEMS.set(self.0);
        }
    }

    let mut pushed = Vec::new();
    let outer = Restore(ITEMS.replace(&raw mut pushed));
    real();
    drop(outer);
    // Where nothing is tracked, the work fell back to the host, and the runtime may not be fit to ask.
    if tracking(|_, _| Ok(())).is_none() {
        return;
    }
    let (_errno, device) = (SavedErrno::new(), resolved(device));
    // SAFETY: the caller's promise.
    let given =
        (0..count.max(0) as usize).map(|at| unsafe { Item { host: *starts.add(at), bytes: *sizes.add(at) } });
    for (item, is_mappers) in given.map(|item| (item, false)).chain(pushed.iter().map(|&item| (item, true))) {
        match call {
            BEGIN | BEGIN_NOWAIT => begun(device, item),
            // The one ends later, on another thread. Of the other, LLVM 22 leaves the structure mapped.
            _ => ended(device, item, call == END_NOWAIT || is_mappers),
        }
    }
}

#[rustfmt::skip]
unsafe extern "C-unwind" fn data<const CALL: usize>(
    place: usize, device: i64, count: i32, bases: usize, starts: *const u64, sizes: *const u64, types: usize,
    names: usize, mappers: usize,
) {
    // SAFETY: it is attached, and the runtime reads as many items.
    unsafe {
        directive(CALL, device, count, starts, sizes, || {
            CALLS[CALL].real::<Data>()(place, device, count, bases, starts, sizes, types, names, mappers)
        })
    }
}

#[rustfmt::skip]
unsafe extern "C-unwind" fn nowait<const CALL: usize>(
    place: usize, device: i64, count: i32, bases: usize, starts: *const u64, sizes: *const u64, types: usize,
    names: usize, mappers: usize, dependences: i32, list: usize, others: i32, other_list: usize,
) {
    // SAFETY: it is attached, and the runtime reads as many items.
    unsafe {
        directive(CALL, device, count, starts, sizes, || {
            CALLS[CALL].real::<NoWait>()(
                place, device, count, bases, starts, sizes, types, names, mappers, dependences, list, others, other_list,
            )
        })
    }
}

unsafe extern "C-unwind" fn push(
    mapper: usize,
    base: usize,
    host: u64,
    bytes: u64,
    map_type: i64,
    name: usize,
) {
    // SAFETY: the list is null, or that of a directive further up this thread's stack.
    if let Some(items) = unsafe { ITEMS.get().as_mut() } {
        tracking(|_, _| {
            items.push(Item { host, bytes });
            Ok(())
        });
    }
    // SAFETY: it is attached.
    unsafe { CALLS[PUSH].real::<Push>()(mapper, base, host, bytes, map_type, name) }
}

/// The last chance to ask about mappings that ended unseen, as when a kernel held the last reference.
unsafe extern "C-unwind" fn unregister(image: usize) {
    let errno = SavedErrno::new();
    for (key, mapping) in with_mappings(|mappings| mappings.clone()) {
        free_if_unmapped(key, mapping, false);
    }
    drop(errno);
    // SAFETY: it is attached.
    unsafe { CALLS[UNREGISTER].real::<Unregister>()(image) }
}
