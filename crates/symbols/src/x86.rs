//! Where x86-64 calls and jumps lead. It decodes no instruction stream, so bytes may only look like
//! one; callers weed those out by where they lead.
//!
//! `code` gives the bytes from an address on, or none where there is no code.

const CALL: &[u8] = &[0xe8];
const CALL_THROUGH_SLOT: &[u8] = &[0xff, 0x15];
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BOUND_PREFIX: &[u8] = &[0xf2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Address(u64),
    /// The address of the word that holds the address.
    Slot(u64),
}

/// Each call that may end at the return address. None for one through a register, such as a virtual call.
pub fn calls_before<'a>(
    code: &impl Fn(u64) -> &'a [u8],
    return_address: u64,
) -> impl Iterator<Item = Target> {
    let ending = |opcode: &[u8]| operand(code, return_address.checked_sub(opcode.len() as u64 + 4)?, opcode);
    ending(CALL).map(Target::Address).into_iter().chain(ending(CALL_THROUGH_SLOT).map(Target::Slot))
}

/// The jump that starts at the address, and the address after it.
pub fn jump_at<'a>(code: &impl Fn(u64) -> &'a [u8], address: u64) -> Option<(u64, Target)> {
    let (length, target) = match *code(address) {
        [0xeb, near, ..] => {
            (2, Target::Address(address.wrapping_add_signed(2 + i64::from(near.cast_signed()))))
        }
        [0xe9, ..] => (5, Target::Address(operand(code, address, &[0xe9])?)),
        [0x0f, condition @ 0x80..=0x8f, ..] => {
            (6, Target::Address(operand(code, address, &[0x0f, condition])?))
        }
        _ => (6, Target::Slot(operand(code, address, JUMP_THROUGH_SLOT)?)),
    };
    Some((address.wrapping_add(length), target))
}

/// The slot through which a stub of a procedure linkage table jumps.
pub fn slot_of_stub<'a>(code: &impl Fn(u64) -> &'a [u8], mut address: u64) -> Option<u64> {
    for prefix in [END_BRANCH, BOUND_PREFIX] {
        if code(address).starts_with(prefix) {
            address = address.checked_add(prefix.len() as u64)?;
        }
    }
    operand(code, address, JUMP_THROUGH_SLOT)
}

/// The address of the global word that a `mov` at the address loads into a register.
pub fn load_at<'a>(code: &impl Fn(u64) -> &'a [u8], address: u64) -> Option<u64> {
    match *code(address) {
        [width @ (0x48 | 0x4c), 0x8b, mode, ..] if mode & 0xc7 == 0x05 => {
            operand(code, address, &[width, 0x8b, mode])
        }
        _ => None,
    }
}

/// What an instruction with this opcode and a 32-bit displacement refers to.
fn operand<'a>(code: &impl Fn(u64) -> &'a [u8], address: u64, opcode: &[u8]) -> Option<u64> {
    let displacement = i32::from_le_bytes(*code(address).strip_prefix(opcode)?.first_chunk()?);
    address.checked_add_signed(opcode.len() as i64 + 4 + i64::from(displacement))
}
