//! XLA's allocator, in JAX's plugin. Every buffer on a device, and every pinned one, comes through
//! two of its virtual functions.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use hipleak_recording::{Layer, PoolLimit};
use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;
use hipleak_sys::vtable;
use hipleak_tracker::Device;
use parking_lot::Mutex;

use super::pool::{Facts, Pool, share_of_device, tracking};

pub static POOL: Pool = Pool::new(Facts {
    layer: Layer(3),
    name: "xla",
    call: "tsl::BFCAllocator::AllocateRaw",
    native_frames: 10,
    keeps_segments: true,
    blocks_are_owed: false,
    limit,
});

/// It holds whether or not the allocator takes all of that at its start.
fn limit() -> Option<PoolLimit> {
    let names = ["XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"];
    let share = names.into_iter().flat_map(std::env::var).find(|share| !share.is_empty());
    share_of_device(share.as_deref().unwrap_or("0.75"), 1.0)
}

type Allocate = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> u64;
type Deallocate = unsafe extern "C-unwind" fn(usize, u64);
type AllocatedSize = unsafe extern "C-unwind" fn(usize, u64) -> u64;

// SAFETY: the mangled names have these prototypes.
static METHODS: [Detour; 2] = unsafe {
    [
        Detour::new(
            c"_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
            allocate as Allocate as _,
        ),
        Detour::new(c"_ZN3tsl12BFCAllocator13DeallocateRawEPv", deallocate as Deallocate as _),
    ]
};
/// The first plugin's bias, and the address of its function.
static ALLOCATED_SIZE: OnceLock<(usize, Option<usize>)> = OnceLock::new();
/// Of each allocator that has made a block.
static DEVICES: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());

pub fn attach(library: &Object, file: &str) {
    if !matches!(file, "xla_rocm_plugin.so" | "xla_cuda_plugin.so") {
        return;
    }
    let (bias, size) = *ALLOCATED_SIZE.get_or_init(|| (library.bias, route(library)));
    let is_switched_off =
        || std::env::var("XLA_PYTHON_CLIENT_ALLOCATOR").is_ok_and(|name| name == "platform");
    if (bias != library.bias || size.is_none()) && !is_switched_off() {
        POOL.cannot_see_into(library);
    }
}

fn route(library: &Object) -> Option<usize> {
    let [allocate, deallocate, size] = vtable::methods(
        library,
        |name| name == b"_ZTVN3tsl12BFCAllocatorE",
        [
            |name| name == METHODS[0].name.to_bytes(),
            |name| name == METHODS[1].name.to_bytes(),
            |name| name == b"_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv",
        ],
    )?;
    // SAFETY: each was found by its detour's name. Frees come first, so that none is ever missed.
    unsafe { deallocate.route(library, &METHODS[1]).and_then(|()| allocate.route(library, &METHODS[0])) }
        .ok()?;
    Some(size.address)
}

unsafe extern "C-unwind" fn allocate(
    allocator: usize,
    alignment: usize,
    bytes: usize,
    attributes: usize,
) -> u64 {
    // SAFETY: it is attached.
    let address = unsafe { METHODS[0].real::<Allocate>()(allocator, alignment, bytes, attributes) };
    match ALLOCATED_SIZE.get() {
        Some(&(_, Some(size))) if address != 0 => {
            // SAFETY: that is the function's prototype, and the block is live. The allocator counts
            // this size, which may be more than was asked for.
            let given = unsafe { std::mem::transmute::<usize, AllocatedSize>(size)(allocator, address) };
            if let Some(device) = POOL.made(address, given, None) {
                tracking(|_, _| Ok(DEVICES.lock().insert(allocator, device)));
            }
        }
        _ if address == 0 && bytes > 0 => {
            let device = tracking(|_, _| Ok(DEVICES.lock().get(&allocator).copied())).flatten();
            POOL.ran_out(bytes as u64, device.unwrap_or_else(|| POOL.last_device()), None);
        }
        _ => {}
    }
    address
}

unsafe extern "C-unwind" fn deallocate(allocator: usize, address: u64) {
    POOL.freed(address);
    // SAFETY: it is attached.
    unsafe { METHODS[1].real::<Deallocate>()(allocator, address) }
}
