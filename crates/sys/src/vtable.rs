//! The virtual functions of a C++ class that its library does not export, by the file's symbol table.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use object::NativeEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC, STT_OBJECT};
use object::read::elf::{FileHeader, Sym};

use crate::detour::Detour;
use crate::elf::Object;

/// Only objects of these sizes have their names read, which spares most of a huge string table.
const VTABLE_BYTES: std::ops::RangeInclusive<u64> = 32..=1024;

/// Whether a mangled name is the one that is looked for.
pub type Name = fn(&[u8]) -> bool;

#[derive(Clone, Copy)]
pub struct Method {
    slot: usize,
    pub address: usize,
}

/// None unless the loaded vtable has them all, at the addresses that the file gives.
pub fn methods<const N: usize>(library: &Object, vtable: Name, names: [Name; N]) -> Option<[Method; N]> {
    let _uncancellable = crate::Uncancellable::new();
    let path = crate::sandbox::allows_files().then(|| OsStr::from_bytes(library.path.to_bytes()))?;
    // SAFETY: the loader has the file mapped too, so nobody may change it.
    let file = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
    let sections = FileHeader64::<NativeEndian>::parse(&*file).ok()?.sections(NativeEndian, &*file).ok()?;
    let symbols = sections.symbols(NativeEndian, &*file, SHT_SYMTAB).ok()?;
    let name = |symbol| symbols.symbol_name(NativeEndian, symbol).unwrap_or_default();
    let address = |value: u64| library.bias.wrapping_add(value as usize);
    let table = symbols.iter().find(|symbol| {
        symbol.st_type() == STT_OBJECT
            && VTABLE_BYTES.contains(&symbol.st_size(NativeEndian))
            && vtable(name(symbol))
    })?;
    let start = address(table.st_value(NativeEndian));
    let words = library.bytes_at(start).get(..table.st_size(NativeEndian) as usize)?.as_chunks().0;
    let entries: Vec<_> = words.iter().copied().map(usize::from_ne_bytes).collect();
    let mut found = [None; N];
    for symbol in symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC) {
        let address = address(symbol.st_value(NativeEndian));
        if let Some(entry) = entries.iter().position(|&entry| entry == address)
            && let Some(wanted) = names.iter().position(|is_wanted| is_wanted(name(symbol)))
        {
            found[wanted] = Some(Method { slot: start + 8 * entry, address });
        }
    }
    found.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Method {
    /// # Safety
    /// It is a method of this library's, and has the detour's prototype.
    pub unsafe fn route(self, library: &Object, detour: &Detour) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { library.write(self.slot, detour.stand_for(self.address)) }
    }
}
