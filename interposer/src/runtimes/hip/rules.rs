//! The rules that differ by runtime version, each as the first version that follows it.
//! `docs/tracked.md` explains them.

use hipleak_recording::kind::Kind;
use hipleak_tracker::{KindRules, Repeat};

use std::ffi::CStr;

use crate::intercept::Since;

pub const CAPTURE_ADDS_MEMORY_NODES: Since = Since(5, 5);
pub const RESET_ENDS_POOLS: Since = Since(5, 5);
pub const MAPPED_BUFFERS_ARE_OWNED: Since = Since(5, 6);
pub const RESET_FREES_POINTERS: Since = Since(5, 7);
/// Some structures and enumerations changed with the major version.
pub const LAYOUTS_OF_6: Since = Since(6, 0);
pub const TEXTURES_PIN_IMAGES: Since = Since(6, 1);
pub const MAPPINGS_PIN_HANDLES: Since = Since(6, 1);
/// A reset frees what is in the runtime's map of pointers, and only 6.2 takes physical handles out of it.
pub const RESET_SPARES_PHYSICAL_MEMORY: Since = Since(6, 2);
pub const RESET_FREES_PHYSICAL_MEMORY_AGAIN: Since = Since(6, 3);
pub const HOST_ALLOC_IS_PINNED: Since = Since(6, 3);
pub const UNMAP_SPANS_MAPPINGS: Since = Since(7, 0);
pub const RETAINING_COUNTS: Since = Since(7, 12);
pub const VIEWS_END_WITH_PARENT: Since = Since(7, 15);

/// An export that came with each version, newest first. Asking the runtime would start it, so
/// these stand in until the program has.
pub const FIRST_EXPORTS: &[(&CStr, Since)] = &[
    (c"hipMemGetDefaultMemPool", Since(7, 15)),
    (c"hipGreenCtxCreate", Since(7, 14)),
    (c"hipLibraryLoadData", Since(7, 2)),
    (c"hipMemGetHandleForAddressRange", Since(7, 0)),
    (c"hipLinkCreate", Since(6, 4)),
    (c"hipDrvGraphAddMemFreeNode", Since(6, 3)),
    (c"hipGetProcAddress", Since(6, 2)),
    (c"hipGetDevicePropertiesR0600", Since(6, 0)),
    (c"hipGraphAddMemAllocNode", Since(5, 5)),
    (c"hipUserObjectCreate", Since(5, 3)),
    (c"hipMallocAsync", Since(5, 2)),
    (c"hipMalloc", Since(4, 0)),
];

/// What every version does with each kind.
pub fn of_kind(kind: Kind) -> KindRules {
    let repeat = match kind {
        Kind::Ipc | Kind::Context | Kind::UserObject | Kind::VmmHandle => Repeat::Counts,
        // The program chooses the address, and may register it twice.
        Kind::Registered => Repeat::IsMisuse,
        _ => Repeat::Replaces,
    };
    let also_releases: &[Kind] = match kind {
        Kind::Device => &[Kind::Pinned, Kind::Managed, Kind::External],
        Kind::Pinned | Kind::Managed => &[Kind::Device, Kind::Pinned, Kind::Managed],
        Kind::Array => &[Kind::View],
        _ => &[],
    };
    let keeps_vram = matches!(kind, Kind::Stream | Kind::GraphExec | Kind::Module | Kind::Library);
    KindRules { repeat, also_releases, interior: true, in_ledger: true, keeps_vram }
}
