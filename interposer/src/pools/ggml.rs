//! ggml's pools of temporary buffers: one that caches whole allocations, and one on virtual memory.

use hipleak_recording::Layer;
use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;

use super::pool::{self, Facts, Pool};

pub static POOL: Pool = Pool::new(Facts {
    layer: Layer(4),
    name: "ggml",
    call: "ggml_cuda_pool::alloc",
    native_frames: 32,
    limit: || None,
    keeps_segments: false,
    blocks_are_owed: false,
});

type Alloc = unsafe extern "C-unwind" fn(usize, usize, *mut usize) -> u64;
type Free = unsafe extern "C-unwind" fn(usize, u64, usize);

// SAFETY: the mangled names have these prototypes.
static METHODS: [[Detour; 2]; 2] = unsafe {
    [
        [
            Detour::new(c"_ZN18ggml_cuda_pool_leg5allocEmPm", alloc::<0> as Alloc as _),
            Detour::new(c"_ZN18ggml_cuda_pool_leg4freeEPvm", free::<0> as Free as _),
        ],
        [
            Detour::new(c"_ZN18ggml_cuda_pool_vmm5allocEmPm", alloc::<1> as Alloc as _),
            Detour::new(c"_ZN18ggml_cuda_pool_vmm4freeEPvm", free::<1> as Free as _),
        ],
    ]
};

pub fn attach(library: &Object, file: &str) {
    // Every build has the first pool. Older ones have it in a library of another name.
    let [is_seen, _] = METHODS.each_ref().map(|methods| pool::attach(&methods.each_ref(), library));
    if !is_seen && (file.starts_with("libggml-hip") || file.starts_with("libggml-cuda")) {
        POOL.cannot_see_into(library);
    }
}

unsafe extern "C-unwind" fn alloc<const CLASS: usize>(pool: usize, bytes: usize, given: *mut usize) -> u64 {
    // SAFETY: it is attached, and has written the size of any block that it returns.
    unsafe {
        let address = METHODS[CLASS][0].real::<Alloc>()(pool, bytes, given);
        if address != 0 {
            POOL.made(address, *given as u64, None);
        }
        address
    }
}

unsafe extern "C-unwind" fn free<const CLASS: usize>(pool: usize, address: u64, bytes: usize) {
    POOL.freed(address);
    // SAFETY: it is attached.
    unsafe { METHODS[CLASS][1].real::<Free>()(pool, address, bytes) }
}
