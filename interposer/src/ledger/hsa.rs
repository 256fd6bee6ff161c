//! HSA's calls that take VRAM. They are routed as HIP's are, with none of their names exported.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use hipleak_sys::elf::{Object, for_each_object};
use hipleak_tracker::DriverEvent;

use super::{ERRAND, Errand, asker, enter, is_in_call, report};

type Status = u32;
/// Each of these calls takes up to five words, and ignores the registers beyond its own.
type Function = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64) -> Status;

const SUCCESS: Status = 0;
const HOOKS: [(&CStr, Function); 6] = [
    (c"hsa_amd_memory_pool_allocate", allocate::<0, 3>),
    (c"hsa_memory_allocate", allocate::<1, 2>),
    (c"hsa_amd_memory_pool_free", free::<2>),
    (c"hsa_memory_free", free::<3>),
    (c"hsa_executable_load_agent_code_object", load_code::<4>),
    (c"hsa_amd_vmem_handle_create", make_physical::<5>),
];

static REAL: [AtomicUsize; HOOKS.len()] = [const { AtomicUsize::new(0) }; HOOKS.len()];

pub fn is_hsa(object: &Object) -> bool {
    object.soname().is_some_and(|name| name.to_bytes().starts_with(b"libhsa-runtime"))
}

/// Runs under the loader's list lock. Of two copies of HSA, only the first is routed.
pub fn route_hsa() {
    let (marker, hook) = HOOKS[0];
    let (mut any, mut is_routed) = (false, false);
    for_each_object(|object| {
        if is_hsa(object) {
            any = true;
            is_routed = object.export(marker).is_some_and(|export| export.address == hook as usize);
        }
        !is_routed
    });
    if any && !is_routed {
        for_each_object(|object| {
            if is_hsa(object) {
                route(object);
            }
            !is_hsa(object)
        });
    }
}

/// Where this fails, the ledger still has the driver's blocks.
fn route(hsa: &Object) {
    let mut routes = Vec::new();
    for ((name, hook), real) in HOOKS.into_iter().zip(&REAL) {
        let Some(export) = hsa.export(name).filter(|export| export.address != hook as usize) else {
            continue;
        };
        real.store(export.address, Ordering::Release);
        // SAFETY: the hook passes on every argument that the export has.
        if unsafe { hsa.redirect(&export, hook as usize) }.is_err() {
            return;
        }
        routes.push((export.address, hook as usize));
    }
    let hook_for = |address| routes.iter().find(|route| route.0 == address).map(|route| route.1);
    // SAFETY: as above.
    for_each_object(|object| unsafe { object.rebind(hook_for) }.is_ok());
}

/// # Safety
/// The arguments suit the call in that row.
unsafe fn call(row: usize, errand: Errand, [a, b, c, d, e]: [u64; 5]) -> Status {
    let outer = ERRAND.replace(errand);
    // SAFETY: the address was stored before the hook was routed, and is that of such a function.
    let status =
        unsafe { std::mem::transmute::<usize, Function>(REAL[row].load(Ordering::Acquire))(a, b, c, d, e) };
    ERRAND.set(outer);
    status
}

/// `OUT` is the position of the argument through which the address comes back.
unsafe extern "C-unwind" fn allocate<const ROW: usize, const OUT: usize>(
    pool: u64,
    bytes: u64,
    c: u64,
    d: u64,
    e: u64,
) -> Status {
    let arguments = [pool, bytes, c, d, e];
    // SAFETY: they are the caller's own arguments.
    let status = unsafe { call(ROW, Errand::CuttingPiece, arguments) };
    if status == SUCCESS && bytes > 0 {
        // SAFETY: HSA has just stored the address there.
        let address = unsafe { (arguments[OUT] as *const u64).read_unaligned() };
        enter(|| {
            report(|session| {
                Ok(DriverEvent::PieceAllocated {
                    address,
                    bytes,
                    asker: asker::find(session, Errand::CuttingPiece)?,
                })
            })
        });
    }
    status
}

/// The record comes first, since another thread may get the address before the call returns.
unsafe extern "C-unwind" fn free<const ROW: usize>(address: u64, b: u64, c: u64, d: u64, e: u64) -> Status {
    enter(|| {
        report(|session| Ok(DriverEvent::PieceFreed { address, in_call: session.is_some() && is_in_call() }))
    });
    // SAFETY: they are the caller's own arguments.
    unsafe { call(ROW, Errand::Other, [address, b, c, d, e]) }
}

unsafe extern "C-unwind" fn load_code<const ROW: usize>(a: u64, b: u64, c: u64, d: u64, e: u64) -> Status {
    // SAFETY: they are the caller's own arguments.
    unsafe { call(ROW, Errand::LoadingCode, [a, b, c, d, e]) }
}

unsafe extern "C-unwind" fn make_physical<const ROW: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
) -> Status {
    // SAFETY: they are the caller's own arguments.
    unsafe { call(ROW, Errand::MakingPhysical, [a, b, c, d, e]) }
}
