//! Reads what a call's arguments point to, and works out sizes from it.
//!
//! Every `unsafe fn` here takes an address that the runtime uses in the same way, or null.

pub unsafe fn field<T: Default>(structure: u64, offset: u64) -> T {
    if structure == 0 {
        return T::default();
    }
    // SAFETY: the caller vouches for the structure.
    unsafe { ((structure + offset) as *const T).read_unaligned() }
}

/// The address of a structure within a structure.
pub fn member(structure: u64, offset: u64) -> u64 {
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

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// An array or a mipmapped array.
#[derive(Clone, Copy)]
pub struct ArrayShape {
    pub element_bits: u64,
    pub extent: Extent,
    /// Its depth counts layers, which every level has as many of.
    pub is_layered: bool,
}

impl ArrayShape {
    pub fn bytes(self, levels: u32) -> u64 {
        let Extent { width, height, depth } = self.extent;
        let level_bytes = |level: u32| {
            let depth = if self.is_layered { depth } else { depth >> level };
            product(&[self.element_bits, (width >> level).max(1), (height >> level).max(1), depth.max(1)]) / 8
        };
        (0..levels.clamp(1, u64::BITS)).map(level_bytes).fold(0, u64::saturating_add)
    }
}
