//! Reads where a module's calls and jumps lead. Bytes that only look like a jump are weeded out
//! later, since they lead to no function's first byte.

use std::ops::Range;
use std::path::Path;

use blazesym::Mmap;
use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SectionKind,
};
use rustc_hash::FxHashMap;

use crate::x86::{self, Target};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallTarget {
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
    pub fn called_from(&self, return_address: u64) -> Option<CallTarget> {
        x86::calls_before(&|address| self.bytes_at(address), return_address)
            .find_map(|target| self.destination(target))
    }

    /// What may be jumps out of a function, each with the address after it.
    pub fn jumps_out_of(&self, function: &Range<u64>) -> Vec<(u64, CallTarget)> {
        let jump = |address| {
            let (next, target) = x86::jump_at(&|address| self.bytes_at(address), address)?;
            let stays = matches!(target, Target::Address(address) if function.contains(&address));
            Some((next, self.destination(target).filter(|_| !stays)?))
        };
        function.clone().take(self.bytes_at(function.start).len()).filter_map(jump).collect()
    }

    /// To the end of the section. Empty where there is no code.
    fn bytes_at(&self, address: u64) -> &[u8] {
        let within = |(start, place): &(u64, Range<usize>)| {
            let bytes = self.file.get(place.clone())?.get(address.checked_sub(*start)? as usize..)?;
            (!bytes.is_empty()).then_some(bytes)
        };
        self.sections.iter().find_map(within).unwrap_or_default()
    }

    fn destination(&self, target: Target) -> Option<CallTarget> {
        let slot = match target {
            Target::Slot(slot) => slot,
            Target::Address(stub) if self.stubs.iter().any(|table| table.contains(&stub)) => {
                x86::slot_of_stub(&|address| self.bytes_at(address), stub)?
            }
            Target::Address(address) => {
                return (!self.bytes_at(address).is_empty()).then_some(CallTarget::Address(address));
            }
        };
        self.imports.get(&slot).cloned().map(CallTarget::Import)
    }
}
