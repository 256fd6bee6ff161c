//! The parts of HIP's structures that the table reads, on x86-64. The library builds without
//! HIP's headers.
//!
//! Every `unsafe fn` here takes the address of such a structure, or null.

use hipleak_recording::kind::Kind;
use hipleak_tracker::{Handle, Tie};

use super::rules::{LAYOUTS_OF_6, TEXTURES_PIN_IMAGES};
use super::runtime::Runtime;

pub const PER_THREAD_STREAM: u64 = 2;
const LAYERED: u32 = 1;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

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

/// The null, legacy and per-thread streams, which the runtime owns.
pub fn is_special_stream(stream: u64) -> bool {
    stream <= PER_THREAD_STREAM
}

/// What a call with the suffix `_spt` takes the stream for.
pub fn per_thread(stream: u64) -> u64 {
    if stream == 0 { PER_THREAD_STREAM } else { stream }
}

pub unsafe fn field<T: Default>(structure: u64, offset: u64) -> T {
    if structure == 0 {
        return T::default();
    }
    // SAFETY: the caller vouches for the structure.
    unsafe { ((structure + offset) as *const T).read_unaligned() }
}

/// The address of a structure within a structure.
fn member(structure: u64, offset: u64) -> u64 {
    if structure == 0 { 0 } else { structure + offset }
}

/// The word that a call has stored, or is given by address.
pub unsafe fn at(address: u64) -> u64 {
    // SAFETY: the caller vouches for the address.
    unsafe { field(address, 0) }
}

pub unsafe fn words(address: u64, count: i32) -> Vec<u64> {
    // SAFETY: the caller vouches for the array.
    (0..u64::try_from(count).unwrap_or(0)).map(|index| unsafe { field(address, 8 * index) }).collect()
}

/// A call that fails, or is asked for nothing, may leave the pitch unwritten.
pub fn pitched(pitch: u64, width: u64, rows: &[u64]) -> u64 {
    const LARGEST_ALIGNMENT: u64 = 4096;
    let is_written = width > 0 && pitch.checked_sub(width).is_some_and(|padding| padding < LARGEST_ALIGNMENT);
    product(rows).saturating_mul(if is_written { pitch } else { width })
}

fn product(factors: &[u64]) -> u64 {
    factors.iter().fold(1, |product, &factor| product.saturating_mul(factor))
}

/// An array or a mipmapped array.
#[derive(Clone, Copy)]
pub struct Image {
    pub element_bytes: u64,
    pub extent: Extent,
    pub flags: u32,
}

impl Image {
    /// From a `hipChannelFormatDesc`.
    pub unsafe fn of_channels(description: u64, extent: Extent, flags: u32) -> Image {
        // SAFETY: the caller vouches for the structure.
        let bits: [u32; 4] = unsafe { field(description, 0) };
        Image { element_bytes: bits.into_iter().map(u64::from).sum::<u64>() / 8, extent, flags }
    }

    /// From a `HIP_ARRAY_DESCRIPTOR`.
    pub unsafe fn of_2d(description: u64) -> Image {
        // SAFETY: the caller vouches for the structure.
        let ([width, height], [format, channels]) =
            unsafe { (field(description, 0), field(description, 16)) };
        Image {
            element_bytes: element_bytes(format, channels),
            extent: Extent { width, height, depth: 0 },
            flags: 0,
        }
    }

    /// From a `HIP_ARRAY3D_DESCRIPTOR`.
    pub unsafe fn of_3d(description: u64) -> Image {
        // SAFETY: the caller vouches for the structure.
        let (extent, [format, channels, flags]) = unsafe { (field(description, 0), field(description, 24)) };
        Image { element_bytes: element_bytes(format, channels), extent, flags }
    }

    pub fn bytes(self, levels: u32) -> u64 {
        let Extent { width, height, depth } = self.extent;
        let level_bytes = |level: u32| {
            let depth = if self.flags & LAYERED != 0 { depth } else { depth >> level };
            product(&[self.element_bytes, (width >> level).max(1), (height >> level).max(1), depth.max(1)])
        };
        (0..levels.clamp(1, u64::BITS)).map(level_bytes).fold(0, u64::saturating_add)
    }
}

fn element_bytes(format: u32, channels: u32) -> u64 {
    let channel_bytes = match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        _ => 4,
    };
    channel_bytes * u64::from(channels)
}

/// What a `hipResourceDesc` or `HIP_RESOURCE_DESC` names.
pub unsafe fn resource(description: u64) -> Handle {
    // SAFETY: the caller vouches for the structure.
    let (resource_type, value): (u32, u64) = unsafe { (field(description, 0), field(description, 8)) };
    let kind = match resource_type {
        0 => Kind::Array,
        1 => Kind::Mipmap,
        _ => Kind::Device,
    };
    Handle { kind, value }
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
pub fn texture_tie(runtime: &Runtime, parent: Kind, has_view: bool) -> Tie {
    let pins = parent == Kind::Device || has_view || runtime.follows(TEXTURES_PIN_IMAGES);
    if pins { Tie::Pins } else { Tie::Refers }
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

/// What a node of a graph does to memory each time that it runs.
#[derive(Clone, Copy, Debug)]
pub enum MemoryNode {
    Allocates { pointer: u64, bytes: u64, device: i32 },
    Frees { pointer: u64 },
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
