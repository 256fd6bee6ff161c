//! The parts of HIP's structures that the table reads, on x86-64. The library builds without
//! HIP's headers.
//!
//! Every `unsafe fn` here takes the address of such a structure, or null.

use hipleak_recording::kind::Kind;
use hipleak_tracker::Hold;

use crate::intercept::effects::Named;

use super::rules::{LAYOUTS_OF_6, TEXTURES_PIN_IMAGES};
use crate::intercept::Runtime;
use crate::intercept::arguments::{Extent, Image, field, member};
use crate::intercept::graphs::{AutoFree, MemoryNode};

pub const PER_THREAD_STREAM: u64 = 2;
const LAYERED: u32 = 1;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3([u32; 3]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PitchedPointer([u64; 4]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle([u64; 8]);

impl IpcHandle {
    pub fn bytes(self) -> u64 {
        self.0[4]
    }
}

/// What a call with the suffix `_spt` takes the stream for.
pub fn per_thread(stream: u64) -> u64 {
    if stream == 0 { PER_THREAD_STREAM } else { stream }
}

/// From a `hipChannelFormatDesc`.
pub unsafe fn image_of_channels(description: u64, extent: Extent, flags: u32) -> Image {
    // SAFETY: the caller vouches for the structure.
    let bits: [u32; 4] = unsafe { field(description, 0) };
    Image { element_bits: bits.into_iter().map(u64::from).sum(), extent, is_layered: flags & LAYERED != 0 }
}

/// From a `HIP_ARRAY_DESCRIPTOR`.
pub unsafe fn image_2d(description: u64) -> Image {
    // SAFETY: the caller vouches for the structure.
    let ([width, height], [format, channels]) = unsafe { (field(description, 0), field(description, 16)) };
    Image {
        element_bits: element_bits(format, channels),
        extent: Extent { width, height, depth: 0 },
        is_layered: false,
    }
}

/// From a `HIP_ARRAY3D_DESCRIPTOR`.
pub unsafe fn image_3d(description: u64) -> Image {
    // SAFETY: the caller vouches for the structure.
    let (extent, [format, channels, flags]) = unsafe { (field(description, 0), field(description, 24)) };
    Image { element_bits: element_bits(format, channels), extent, is_layered: flags & LAYERED != 0 }
}

fn element_bits(format: u32, channels: u32) -> u64 {
    let channel_bits = match format {
        0x01 | 0x08 => 8,
        0x02 | 0x09 | 0x10 => 16,
        _ => 32,
    };
    channel_bits * u64::from(channels)
}

/// What a `hipResourceDesc` or `HIP_RESOURCE_DESC` names.
pub unsafe fn resource(description: u64) -> Named {
    // SAFETY: the caller vouches for the structure.
    let (resource_type, value): (u32, u64) = unsafe { (field(description, 0), field(description, 8)) };
    let kind = match resource_type {
        0 => Kind::Array,
        1 => Kind::Mipmap,
        _ => Kind::Device,
    };
    Named { kind, value }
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
pub unsafe fn arrays_of_2d_copy(runtime: &Runtime, parameters: u64) -> [u64; 2] {
    // SAFETY: the caller vouches for the structure.
    [16, 72].map(|offset| unsafe { array_of_side(runtime, parameters, offset) })
}

/// The same of a `HIP_MEMCPY3D`.
pub unsafe fn arrays_of_3d_copy(runtime: &Runtime, parameters: u64) -> [u64; 2] {
    let offsets = if runtime.follows(LAYOUTS_OF_6) { [32, 112] } else { [16, 72] };
    // SAFETY: the caller vouches for the structure.
    offsets.map(|offset| unsafe { array_of_side(runtime, parameters, offset) })
}

/// Each side of a copy has a memory type, and three words later an array.
unsafe fn array_of_side(runtime: &Runtime, parameters: u64, type_offset: u64) -> u64 {
    let array_type = if runtime.follows(LAYOUTS_OF_6) { 10 } else { 2 };
    // SAFETY: the caller vouches for the structure.
    unsafe {
        if field::<u32>(parameters, type_offset) == array_type {
            field(parameters, type_offset + 24)
        } else {
            0
        }
    }
}

/// What a query about a stream's capture has stored. Without a capture, it may store nothing.
pub unsafe fn captured_graph(status: u64, graph: u64) -> u64 {
    const ACTIVE: u32 = 1;
    // SAFETY: the caller vouches for both addresses.
    unsafe { if field::<u32>(status, 0) == ACTIVE { field(graph, 0) } else { 0 } }
}

/// The device of a `hipMemPoolProps`.
pub unsafe fn pool_device(properties: u64) -> i32 {
    // SAFETY: the caller vouches for the structure.
    unsafe { location_device(member(properties, 8)) }
}

/// The device of a `hipMemLocation`, or -1 for the host.
pub unsafe fn location_device(location: u64) -> i32 {
    const DEVICE: u32 = 1;
    // SAFETY: the caller vouches for the structure.
    unsafe { if field::<u32>(location, 0) == DEVICE { field(location, 4) } else { -1 } }
}

/// The device of a `hipMemAllocationProp`.
pub unsafe fn allocation_device(runtime: &Runtime, properties: u64) -> i32 {
    // SAFETY: the caller vouches for the structure.
    unsafe { location_device(member(properties, if runtime.follows(LAYOUTS_OF_6) { 8 } else { 4 })) }
}

/// From the flags of an instantiation.
pub fn auto_free(flags: u64) -> AutoFree {
    if flags & 1 != 0 { AutoFree::EveryGraphsBlocks } else { AutoFree::Nothing }
}

/// From a `hipMemAllocNodeParams`.
pub unsafe fn allocation_node(parameters: u64) -> Option<MemoryNode> {
    // SAFETY: the caller vouches for the structure.
    let ([bytes, pointer], device) = unsafe { (field(parameters, 104), pool_device(parameters)) };
    Some(MemoryNode::Allocates { pointer, bytes, device })
}

/// From a `hipGraphNodeParams`.
pub unsafe fn any_node(parameters: u64) -> Option<MemoryNode> {
    // SAFETY: the caller vouches for the structure, whose type says what its union holds.
    unsafe {
        match field::<u32>(parameters, 0) {
            10 => allocation_node(parameters + 16),
            11 => Some(MemoryNode::Frees { pointer: field(parameters, 16) }),
            _ => None,
        }
    }
}

/// From a `hipGraphNodeParams`, or 0 for a node of another type.
pub unsafe fn child_graph(parameters: u64) -> u64 {
    // SAFETY: the caller vouches for the structure, whose type says what its union holds.
    unsafe { if field::<u32>(parameters, 0) == 4 { field(parameters, 16) } else { 0 } }
}
