//! Reads where a module's x86-64 calls and jumps lead. It decodes no instruction stream: bytes
//! that only look like a jump are weeded out later, since they lead to no function's first byte.

use std::ops::Range;
use std::path::Path;

use blazesym::Mmap;
use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SectionKind,
};
use rustc_hash::FxHashMap;

const CALL: &[u8] = &[0xe8];
const CALL_THROUGH_SLOT: &[u8] = &[0xff, 0x15];
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BOUND_PREFIX: &[u8] = &[0xf2];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// In the same module.
    Address(u64),
    /// A symbol that the loader looks up.
    Import(String),
}

pub struct Code {
    file: Mmap,
    /// Each executable section's address, and its place in the file.
    sections: Vec<(u64, Range<usize>)>,
    /// The addresses of the procedure linkage tables.
    stubs: Vec<Range<u64>>,
    /// By the address of their slots.
    imports: FxHashMap<u64, String>,
    /// The exported functions, and `main`.
    entries: FxHashMap<String, u64>,
}

impl Code {
    /// None for a file without code, such as a separate debug file.
    pub fn open(path: &Path) -> Option<Code> {
        let file = Mmap::builder().open(path).ok()?;
        let elf = ElfFile64::<LittleEndian>::parse(&*file).ok()?;
        let sections: Vec<_> = (elf.sections().filter(|section| section.kind() == SectionKind::Text))
            .filter_map(|section| {
                let (start, size) = section.file_range()?;
                Some((section.address(), start as usize..start.checked_add(size)? as usize))
            })
            .collect();
        if sections.is_empty() || elf.architecture() != Architecture::X86_64 {
            return None;
        }
        let stubs =
            (elf.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".plt"))))
                .map(|section| section.address()..section.address().saturating_add(section.size()))
                .collect();
        let symbols = elf.dynamic_symbol_table();
        let imports = elf.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            Some((slot, symbols.as_ref()?.symbol_by_index(index).ok()?.name().ok()?.to_owned()))
        });
        let main = elf.symbols().find(|symbol| symbol.name_bytes() == Ok(b"main"));
        let entries = (elf.dynamic_symbols().chain(main).filter(ObjectSymbol::is_definition))
            .filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.address())));
        let (imports, entries) = (imports.collect(), entries.collect());
        Some(Code { file, sections, stubs, imports, entries })
    }

    pub fn entry(&self, name: &str) -> Option<u64> {
        self.entries.get(name).copied()
    }

    /// None for a call through a register, such as a virtual one.
    pub fn called_from(&self, return_address: u64) -> Option<Destination> {
        let target =
            |opcode: &[u8]| self.target(return_address.checked_sub(opcode.len() as u64 + 4)?, opcode);
        let direct = || self.destination(target(CALL)?);
        direct().or_else(|| self.import(target(CALL_THROUGH_SLOT)?))
    }

    /// What may be jumps out of a function, each with the address after it.
    pub fn jumps_out_of(&self, function: &Range<u64>) -> Vec<(u64, Destination)> {
        let bytes = self.bytes_at(function.start);
        let jump = |(address, index): (u64, usize)| {
            let (length, target) = match bytes[index..] {
                [0xeb, near, ..] => (2, address.wrapping_add_signed(2 + i64::from(near.cast_signed()))),
                [0xe9, ..] => (5, self.target(address, &[0xe9])?),
                [0x0f, condition @ 0x80..=0x8f, ..] => (6, self.target(address, &[0x0f, condition])?),
                [0xff, 0x25, ..] => return Some((address.wrapping_add(6), self.jump_through_slot(address)?)),
                _ => return None,
            };
            let destination = self.destination(target).filter(|_| !function.contains(&target))?;
            Some((address.wrapping_add(length), destination))
        };
        function.clone().zip(0..bytes.len()).filter_map(jump).collect()
    }

    /// To the end of the section. Empty where there is no code.
    fn bytes_at(&self, address: u64) -> &[u8] {
        let within = |(start, place): &(u64, Range<usize>)| {
            let bytes = self.file.get(place.clone())?.get(address.checked_sub(*start)? as usize..)?;
            (!bytes.is_empty()).then_some(bytes)
        };
        self.sections.iter().find_map(within).unwrap_or_default()
    }

    /// What an instruction with this opcode and a 32-bit displacement refers to.
    fn target(&self, address: u64, opcode: &[u8]) -> Option<u64> {
        let displacement = i32::from_le_bytes(*self.bytes_at(address).strip_prefix(opcode)?.first_chunk()?);
        address.checked_add_signed(opcode.len() as i64 + 4 + i64::from(displacement))
    }

    fn destination(&self, address: u64) -> Option<Destination> {
        if self.stubs.iter().any(|table| table.contains(&address)) {
            return self.jump_through_slot(address);
        }
        (!self.bytes_at(address).is_empty()).then_some(Destination::Address(address))
    }

    fn jump_through_slot(&self, mut address: u64) -> Option<Destination> {
        for prefix in [END_BRANCH, BOUND_PREFIX] {
            if self.bytes_at(address).starts_with(prefix) {
                address = address.checked_add(prefix.len() as u64)?;
            }
        }
        self.import(self.target(address, JUMP_THROUGH_SLOT)?)
    }

    fn import(&self, slot: u64) -> Option<Destination> {
        self.imports.get(&slot).cloned().map(Destination::Import)
    }
}
