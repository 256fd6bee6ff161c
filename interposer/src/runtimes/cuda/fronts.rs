//! The CUDA runtime and HIP, through which programs reach the driver, and their names for its calls.

use std::collections::BTreeMap;

use hipleak_recording::Front;

use super::{plain_name, table};
use crate::intercept::names::has_telling_word;

/// The driver's name, the runtime's and HIP's, each without its prefix. Others differ only in that.
const RENAMED: [[&str; 3]; 25] = [
    ["MemAlloc", "Malloc", "Malloc"],
    ["MemAllocPitch", "MallocPitch", "MallocPitch"],
    ["MemAllocManaged", "MallocManaged", "MallocManaged"],
    ["MemAllocAsync", "MallocAsync", "MallocAsync"],
    ["MemAllocFromPoolAsync", "MallocFromPoolAsync", "MallocFromPoolAsync"],
    ["MemFree", "Free", "Free"],
    ["MemFreeAsync", "FreeAsync", "FreeAsync"],
    ["MemAllocHost", "MallocHost", "MallocHost"],
    ["MemHostAlloc", "HostAlloc", "HostMalloc"],
    ["MemFreeHost", "FreeHost", "HostFree"],
    ["MemHostRegister", "HostRegister", "HostRegister"],
    ["MemHostUnregister", "HostUnregister", "HostUnregister"],
    ["ArrayCreate", "MallocArray", "MallocArray"],
    ["Array3DCreate", "Malloc3DArray", "Malloc3DArray"],
    ["ArrayDestroy", "FreeArray", "FreeArray"],
    ["MipmappedArrayCreate", "MallocMipmappedArray", "MallocMipmappedArray"],
    ["MipmappedArrayGetLevel", "GetMipmappedArrayLevel", "GetMipmappedArrayLevel"],
    ["MipmappedArrayDestroy", "FreeMipmappedArray", "FreeMipmappedArray"],
    ["TexObjectCreate", "CreateTextureObject", "CreateTextureObject"],
    ["TexObjectDestroy", "DestroyTextureObject", "DestroyTextureObject"],
    ["SurfObjectCreate", "CreateSurfaceObject", "CreateSurfaceObject"],
    ["SurfObjectDestroy", "DestroySurfaceObject", "DestroySurfaceObject"],
    ["DevicePrimaryCtxReset", "DeviceReset", "DeviceReset"],
    ["DevicePrimaryCtxRetain", "SetDevice", "DevicePrimaryCtxRetain"],
    ["DevicePrimaryCtxRelease", "DeviceReset", "DevicePrimaryCtxRelease"],
];

fn names(prefix: &str, column: usize) -> BTreeMap<String, String> {
    let calls =
        table::ROWS.all.iter().map(|row| plain_name(row.name())).filter(|call| has_telling_word(call));
    let alike = calls.map(|call| (call.to_owned(), call.replacen("cu", prefix, 1)));
    alike
        .chain(RENAMED.map(|names| (format!("cu{}", names[0]), format!("{prefix}{}", names[column]))))
        .collect()
}

pub fn all() -> Vec<Front> {
    let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    vec![
        Front {
            prefix: "cuda".to_owned(),
            library: Some(super::late::TABLE.library.to_owned()),
            internals: owned(&["libcudart_static_", "__cudart", "cudart::"]),
            headers: owned(&["/cuda_runtime.h", "/cuda_runtime_api.h"]),
            names: names("cuda", 1),
        },
        Front {
            prefix: "hip".to_owned(),
            headers: owned(&["/nvidia_hip_runtime_api.h", "/hip/hip_runtime_api.h"]),
            names: names("hip", 2),
            ..Front::default()
        },
    ]
}
