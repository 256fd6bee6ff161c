//! The parts of the driver's own structures that the table reads, on x86-64. The library builds
//! without `cuda.h`.
//!
//! Every `unsafe fn` here takes the address of such a structure, or null.

use crate::intercept::arguments::{ArrayShape, Extent, field, member, words};
pub use crate::runtimes::layouts::*;

const ARRAY_MEMORY: u32 = 3;

/// What a call of the first version has stored, whose pointers and sizes have 32 bits.
pub unsafe fn narrow(address: u64) -> u64 {
    // SAFETY: the caller vouches for the address.
    unsafe { field::<u32>(address, 0) }.into()
}

/// From a `CUDA_ARRAY_DESCRIPTOR_v1`.
pub unsafe fn narrow_image_2d(description: u64) -> ArrayShape {
    // SAFETY: the caller vouches for the structure.
    let [width, height, format, channels]: [u32; 4] = unsafe { field(description, 0) };
    image(Extent { width: width.into(), height: height.into(), depth: 0 }, format, channels, 0)
}

/// From a `CUDA_ARRAY3D_DESCRIPTOR_v1`.
pub unsafe fn narrow_image_3d(description: u64) -> ArrayShape {
    // SAFETY: the caller vouches for the structure.
    let [width, height, depth, format, channels, flags]: [u32; 6] = unsafe { field(description, 0) };
    image(Extent { width: width.into(), height: height.into(), depth: depth.into() }, format, channels, flags)
}

/// The source and target arrays of a `CUDA_MEMCPY2D`, or zeros.
pub unsafe fn arrays_of_2d_copy(parameters: u64) -> [u64; 2] {
    // SAFETY: the caller vouches for the structure.
    [16, 72].map(|offset| unsafe { array_of_side(parameters, offset, ARRAY_MEMORY) })
}

/// The same of a `CUDA_MEMCPY3D` or `CUDA_MEMCPY3D_PEER`.
pub unsafe fn arrays_of_3d_copy(parameters: u64) -> [u64; 2] {
    // SAFETY: the caller vouches for the structure.
    [32, 120].map(|offset| unsafe { array_of_side(parameters, offset, ARRAY_MEMORY) })
}

/// The device of a `CUmemAllocationProp`.
pub unsafe fn allocation_device(properties: u64) -> i32 {
    // SAFETY: the caller vouches for the structure.
    unsafe { location_device(member(properties, 8)) }
}

/// From a `CUlaunchConfig`.
pub unsafe fn stream_of_launch(configuration: u64) -> u64 {
    // SAFETY: the caller vouches for the structure.
    unsafe { field(configuration, 32) }
}

/// Whether code is in nvcc's wrapper, as the kernels of a program or a library are. The CUDA
/// runtime loads those for itself.
pub unsafe fn is_compiled_in(code: u64) -> bool {
    const WRAPPER: u32 = 0x4662_43b1;
    // SAFETY: the caller vouches for the code, of which no kind is shorter.
    unsafe { field::<u32>(code, 0) == WRAPPER }
}

/// The child that a `CUgraphNodeParams` hands over to its parent, or 0.
pub unsafe fn moved_graph(parameters: u64) -> u64 {
    const MOVE: u32 = 1;
    // SAFETY: the caller vouches for the structure.
    unsafe { if field::<u32>(parameters, 24) == MOVE { child_graph(parameters) } else { 0 } }
}

/// The graphs that belong to the node which was added with a `CUgraphNodeParams`.
pub unsafe fn graphs_of_node(parameters: u64) -> Vec<u64> {
    const CONDITIONAL: u32 = 13;
    // SAFETY: the caller vouches for the structure, whose type says what its union holds.
    unsafe {
        match field::<u32>(parameters, 0) {
            CONDITIONAL => words(field(parameters, 32), field(parameters, 28)),
            _ => vec![moved_graph(parameters)],
        }
    }
}
