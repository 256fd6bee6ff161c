//! The structures that HIP and NVIDIA's driver lay out alike on x86-64, under HIP's names.
//!
//! Every `unsafe fn` here takes the address of such a structure, or null.

use hipleak_recording::kind::Kind;

use crate::intercept::arguments::{ArrayShape, Extent, field, member};
use crate::intercept::effects::Named;
use crate::intercept::graphs::MemoryNode;

pub const PER_THREAD_STREAM: u64 = 2;
pub const LAYERED: u32 = 1;
/// The flag by which a graph takes over the caller's references to a user object.
pub const MOVE_TO_GRAPH: u32 = 1;
/// The attribute of a pool that is the high-water mark of its bytes in use.
pub const USED_HIGH: u32 = 8;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle([u64; 8]);

impl IpcHandle {
    /// Only HIP's says.
    pub fn bytes(self) -> u64 {
        self.0[4]
    }
}

/// What a call in its per-thread form takes the stream for.
pub fn per_thread(stream: u64) -> u64 {
    if stream == 0 { PER_THREAD_STREAM } else { stream }
}

/// From a `HIP_ARRAY_DESCRIPTOR`.
pub unsafe fn image_2d(description: u64) -> ArrayShape {
    // SAFETY: the caller vouches for the structure.
    let ([width, height], [format, channels]) = unsafe { (field(description, 0), field(description, 16)) };
    image(Extent { width, height, depth: 0 }, format, channels, 0)
}

/// From a `HIP_ARRAY3D_DESCRIPTOR`.
pub unsafe fn image_3d(description: u64) -> ArrayShape {
    // SAFETY: the caller vouches for the structure.
    let (extent, [format, channels, flags]) = unsafe { (field(description, 0), field(description, 24)) };
    image(extent, format, channels, flags)
}

pub fn image(extent: Extent, format: u32, channels: u32, flags: u32) -> ArrayShape {
    const CUBE_MAP: u32 = 4;
    /// Sparse, or to be mapped later.
    const HAS_NO_MEMORY: u32 = 0xc0;
    let element_bits = if flags & HAS_NO_MEMORY == 0 { element_bits(format, channels) } else { 0 };
    ArrayShape { element_bits, extent, is_layered: flags & (LAYERED | CUBE_MAP) != 0 }
}

fn element_bits(format: u32, channels: u32) -> u64 {
    let channels = u64::from(channels);
    match format {
        0x01 | 0x08 => 8 * channels,
        0x02 | 0x09 | 0x10 => 16 * channels,
        // Normalised integers: one, two and four channels of 8 bits, and then of 16.
        0xc0..=0xcb => [8, 16, 32, 16, 32, 64][(format - 0xc0) as usize % 6],
        // Blocks of compressed texels.
        0x91 | 0x92 | 0x97 | 0x98 => 4,
        0x93..=0x9e => 8,
        // Video, whose colour may have fewer samples.
        0xb0 => 12,
        0xa2 | 0xa5 => 16,
        0x9f | 0xa1 | 0xb2 | 0xb4 => 24,
        0x50 | 0xa3 | 0xa4 | 0xa6..=0xa9 => 32,
        0xb3 | 0xb5 => 48,
        0xb1 => 64,
        _ => 32 * channels,
    }
}

/// Each side of a copy has a memory type, and three words later an array.
pub unsafe fn array_of_side(parameters: u64, type_offset: u64, array_type: u32) -> u64 {
    // SAFETY: the caller vouches for the structure.
    unsafe {
        if field::<u32>(parameters, type_offset) == array_type {
            field(parameters, type_offset + 24)
        } else {
            0
        }
    }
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
