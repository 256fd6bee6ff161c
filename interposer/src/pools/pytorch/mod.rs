//! PyTorch's caching allocator. It tells its profiler of every block, whether or not one runs, through
//! two functions of `libc10.so`. A ROCm build is made from the same source.

mod backward;
mod pinned;

use hipleak_recording::{Layer, PoolLimit};
use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;
use hipleak_tracker::Device;

use super::pool::{self, Facts, Pool};

pub static POOL: Pool = Pool::new(Facts {
    layer: Layer(1),
    name: "pytorch",
    call: "c10::CachingAllocator::malloc",
    native_frames: 8,
    keeps_segments: true,
    blocks_are_owed: false,
    limit,
});

fn limit() -> Option<PoolLimit> {
    let names = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
    let settings = names.into_iter().flat_map(std::env::var).next()?;
    let mut pairs = settings.split(',').filter_map(|setting| setting.split_once(':'));
    pool::share_of_device(pairs.rfind(|(key, _)| key.trim() == "per_process_memory_fraction")?.1, 1.0)
}

/// `c10::Device`
#[derive(Clone, Copy)]
#[repr(C)]
struct TorchDevice {
    kind: i8,
    index: i8,
}

impl TorchDevice {
    /// `CUDA`, or `HIP`, which older ROCm builds use inside the allocator.
    fn is_gpu(self) -> bool {
        matches!(self.kind, 1 | 6)
    }
}

type Usage = unsafe extern "C-unwind" fn(u64, i64, usize, usize, TorchDevice);
type OutOfMemory = unsafe extern "C-unwind" fn(i64, usize, usize, TorchDevice);

// SAFETY: the mangled names have these prototypes.
static REPORTS: [Detour; 2] = unsafe {
    [
        Detour::new(c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", usage as Usage as _),
        Detour::new(
            c"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
            out_of_memory as OutOfMemory as _,
        ),
    ]
};

pub fn attach(library: &Object, file: &str) {
    for report in &REPORTS {
        pool::attach(&[report], library);
    }
    match file {
        "libc10_hip.so" | "libc10_cuda.so" if !is_seen(library) && !is_switched_off() => {
            POOL.cannot_see_into(library)
        }
        "libtorch_cpu.so" => backward::attach(library),
        "libtorch_hip.so" | "libtorch_cuda.so" => pinned::attach(library),
        _ => {}
    }
}

/// Whether the allocator's library calls the function that we know.
fn is_seen(allocator: &Object) -> bool {
    let is_imported = std::cell::Cell::new(false);
    // SAFETY: it replaces nothing.
    let _ = unsafe {
        allocator.rebind_imports(|name, _| {
            is_imported.set(is_imported.get() || name == REPORTS[0].name);
            None
        })
    };
    is_imported.get()
}

fn is_switched_off() -> bool {
    ["PYTORCH_NO_HIP_MEMORY_CACHING", "PYTORCH_NO_CUDA_MEMORY_CACHING"]
        .iter()
        .any(|name| std::env::var_os(name).is_some())
}

/// The allocator holds its device's lock, so no other thread gets the address meanwhile.
unsafe extern "C-unwind" fn usage(
    address: u64,
    bytes: i64,
    in_use: usize,
    reserved: usize,
    device: TorchDevice,
) {
    match bytes {
        _ if !device.is_gpu() => {}
        1.. => drop(POOL.made(address, bytes.unsigned_abs(), backward::served())),
        _ => POOL.freed(address),
    }
    // SAFETY: it is attached.
    unsafe { REPORTS[0].real::<Usage>()(address, bytes, in_use, reserved, device) }
}

unsafe extern "C-unwind" fn out_of_memory(bytes: i64, in_use: usize, reserved: usize, device: TorchDevice) {
    if device.is_gpu() {
        let device = Device { ordinal: device.index.into(), ..POOL.last_device() };
        POOL.ran_out(bytes.unsigned_abs(), device, backward::served());
    }
    // SAFETY: it is attached.
    unsafe { REPORTS[1].real::<OutOfMemory>()(bytes, in_use, reserved, device) }
}
