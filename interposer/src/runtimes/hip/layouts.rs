//! The parts of HIP's own structures that the table reads, on x86-64. The library builds without
//! HIP's headers.
//!
//! Every `unsafe fn` here takes the address of such a structure, or null.

use hipleak_recording::kind::Kind;
use hipleak_tracker::Hold;

use super::rules::TEXTURES_PIN_IMAGES;
use crate::intercept::Runtime;
use crate::intercept::arguments::{ArrayShape, Extent, field, member};
use crate::intercept::graphs::AutoFree;
pub use crate::runtimes::layouts::*;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3([u32; 3]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PitchedPointer([u64; 4]);

/// From a `hipChannelFormatDesc`.
pub unsafe fn image_of_channels(description: u64, extent: Extent, flags: u32) -> ArrayShape {
    // SAFETY: the caller vouches for the structure.
    let bits: [u32; 4] = unsafe { field(description, 0) };
    ArrayShape {
        element_bits: bits.into_iter().map(u64::from).sum(),
        extent,
        is_layered: flags & LAYERED != 0,
    }
}

/// Whether a `hipTextureDesc` asks for normalised reads or sRGB.
pub unsafe fn converts(texture: u64) -> bool {
    // SAFETY: the caller vouches for the structure.
    unsafe { field::<[u32; 2]>(texture, 16) != [0, 0] }
}

/// The same of a `HIP_TEXTURE_DESC`.
pub unsafe fn driver_converts(texture: u64) -> bool {
    const READ_AS_INTEGER: u32 = 0x01;
    const SRGB: u32 = 0x10;
    // SAFETY: the caller vouches for the structure.
    unsafe { field::<u32>(texture, 16) & (READ_AS_INTEGER | SRGB) != READ_AS_INTEGER }
}

/// Old runtimes pin an image only through the view that they make for a texture which converts.
pub fn texture_tie(runtime: &Runtime, parent: Kind, has_view: bool) -> Hold {
    let pins = parent == Kind::Device || has_view || runtime.follows(TEXTURES_PIN_IMAGES);
    if pins { Hold::Pins } else { Hold::Refers }
}

/// The source and target arrays of a `hipMemcpy3DParms`, or zeros.
pub unsafe fn arrays_of_copy(parameters: u64) -> [u64; 2] {
    // SAFETY: the caller vouches for the structure.
    [0, 64].map(|offset| unsafe { field(parameters, offset) })
}

/// The same of a `hip_Memcpy2D`.
pub unsafe fn arrays_of_2d_copy(parameters: u64, is_since_6: bool) -> [u64; 2] {
    // SAFETY: the caller vouches for the structure.
    [16, 72].map(|offset| unsafe { array_of_side(parameters, offset, array_type(is_since_6)) })
}

/// The same of a `HIP_MEMCPY3D`.
pub unsafe fn arrays_of_3d_copy(parameters: u64, is_since_6: bool) -> [u64; 2] {
    let offsets = if is_since_6 { [32, 112] } else { [16, 72] };
    // SAFETY: the caller vouches for the structure.
    offsets.map(|offset| unsafe { array_of_side(parameters, offset, array_type(is_since_6)) })
}

fn array_type(is_since_6: bool) -> u32 {
    if is_since_6 { 10 } else { 2 }
}

/// The device of a `hipMemAllocationProp`.
pub unsafe fn allocation_device(properties: u64, is_since_6: bool) -> i32 {
    // SAFETY: the caller vouches for the structure.
    unsafe { location_device(member(properties, if is_since_6 { 8 } else { 4 })) }
}

/// From the flags of an instantiation.
pub fn auto_free(flags: u64) -> AutoFree {
    if flags & 1 != 0 { AutoFree::EveryGraphsBlocks } else { AutoFree::Nothing }
}

/// From a `hipPitchedPtr`.
pub unsafe fn pitch_of(structure: u64) -> u64 {
    // SAFETY: the caller vouches for the structure.
    unsafe { field(structure, 8) }
}

/// From a `hipGraphInstantiateParams`.
pub unsafe fn instantiation_flags(structure: u64) -> u64 {
    // SAFETY: the caller vouches for the structure.
    unsafe { field(structure, 8) }
}

/// From a `hipExternalMemoryHandleDesc`.
pub unsafe fn imported_bytes(structure: u64) -> u64 {
    // SAFETY: the caller vouches for the structure.
    unsafe { field(structure, 24) }
}

/// From a `hipExternalMemoryBufferDesc`.
pub unsafe fn mapped_bytes(structure: u64) -> u64 {
    // SAFETY: the caller vouches for the structure.
    unsafe { field(structure, 8) }
}
