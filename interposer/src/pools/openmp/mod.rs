//! LLVM's OpenMP offload keeps each small block that is freed for a request of that very size, and
//! frees all of them at exit, leaked or not. So the handles below tell nothing, and these are blocks.
//! Larger ones go straight to the GPU's runtime, and are its handles.

mod mappings;

use std::ffi::c_int;
use std::sync::LazyLock;

use hipleak_recording::Layer;
use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;
use hipleak_tracker::Handle;

use super::pool::{self, Facts, Pool, tracking};

const LAYER: Layer = Layer(5);

pub static POOL: Pool = Pool::new(Facts {
    layer: LAYER,
    name: "openmp",
    call: "MemoryManagerTy::allocate",
    native_frames: 32,
    keeps_segments: true,
    blocks_are_owed: true,
    limit: || None,
});

static LARGEST_BLOCK: LazyLock<u64> = LazyLock::new(|| {
    let setting = std::env::var("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD");
    setting.ok().and_then(|bytes| bytes.trim().parse().ok()).unwrap_or(8 << 10)
});

type Alloc = unsafe extern "C-unwind" fn(u64, c_int) -> u64;
type Free = unsafe extern "C-unwind" fn(u64, c_int);

// SAFETY: OpenMP's standard gives the first two these prototypes, and LLVM's `omp.h` the others.
static PAIRS: [[Detour; 2]; 2] = unsafe {
    [
        [
            Detour::new(c"omp_target_alloc", alloc::<0> as Alloc as _),
            Detour::new(c"omp_target_free", free::<0> as Free as _),
        ],
        [
            Detour::new(c"llvm_omp_target_alloc_device", alloc::<1> as Alloc as _),
            Detour::new(c"llvm_omp_target_free_device", free::<1> as Free as _),
        ],
    ]
};

pub fn attach(library: &Object, file: &str) {
    if !file.starts_with("libomptarget.so") {
        return;
    }
    LazyLock::force(&LARGEST_BLOCK);
    let [is_seen, _] = PAIRS.each_ref().map(|pair| pool::attach(&pair.each_ref(), library));
    if !(is_seen && mappings::attach(library)) {
        POOL.cannot_see_into(library);
    }
}

/// Makes a block of the handle around the address, unless that is large or is one already. Returns
/// its start. The host's memory and an image's variables lie in no handle.
fn make_block_around(address: u64) -> Option<u64> {
    let (start, bytes) = tracking(|session, _| {
        let is_new = |start| session.tracker.describe(Handle::block(LAYER, start)).is_none();
        let memory = session.tracker.memory_around(address);
        Ok(memory.filter(|&(start, bytes)| bytes <= *LARGEST_BLOCK && is_new(start)))
    })??;
    POOL.made(start, bytes, None).map(|_| start)
}

unsafe extern "C-unwind" fn alloc<const PAIR: usize>(bytes: u64, device: c_int) -> u64 {
    // SAFETY: it is attached.
    let address = unsafe { PAIRS[PAIR][0].real::<Alloc>()(bytes, device) };
    if address != 0 && bytes <= *LARGEST_BLOCK {
        make_block_around(address);
    }
    address
}

unsafe extern "C-unwind" fn free<const PAIR: usize>(address: u64, device: c_int) {
    POOL.freed(address);
    // SAFETY: it is attached.
    unsafe { PAIRS[PAIR][1].real::<Free>()(address, device) }
}
