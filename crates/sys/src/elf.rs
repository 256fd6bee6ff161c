//! The objects that the dynamic loader has mapped: their symbols, and the slots it has bound.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{Elf64_Phdr, Elf64_Sym};

use crate::mapping::PAGE_BYTES;

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
/// `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`: those that store a symbol's address.
const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
const STT_OBJECT: u8 = 1;
const STT_FUNC: u8 = 2;

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// Valid only inside [`for_each_object`], which keeps it from being unloaded.
pub struct Object<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    pub bias: usize,
    pub segments: &'a [Elf64_Phdr],
    /// How many objects the loader has ever added and removed, in all namespaces.
    pub loads: u64,
    pub unloads: u64,
}

/// A function that an object defines.
pub struct Export<'a> {
    pub name: &'a CStr,
    pub address: usize,
    pub bytes: usize,
    /// Where its symbol holds the address, less the bias.
    value_slot: usize,
}

/// Visits objects while `visit` returns true. It holds the loader's list lock and keeps forks
/// waiting, so it is not for the hot path.
pub fn for_each_object(mut visit: impl FnMut(&Object) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&Object) -> bool;

    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `visit` is the argument given below.
        let (object, visit) = unsafe {
            let info = &*info;
            let object = Object {
                path: if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) },
                bias: info.dlpi_addr as usize,
                segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                loads: info.dlpi_adds,
                unloads: info.dlpi_subs,
            };
            (object, &mut *visit.cast::<Visit>())
        };
        c_int::from(!visit(&object))
    }

    let _no_fork = crate::fork::NoFork::enter();
    // A panic must not unwind through the loader, which holds its lock.
    let mut fault = None;
    let mut visit: Visit = &mut |object| {
        catch_unwind(AssertUnwindSafe(|| visit(object))).map_err(|panic| fault = Some(panic)).unwrap_or(false)
    };
    // SAFETY: `each` expects this argument, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
    if let Some(panic) = fault {
        resume_unwind(panic);
    }
}

impl<'a> Object<'a> {
    fn span(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    pub fn addresses(&self) -> Range<usize> {
        let spans = self.segments_of(libc::PT_LOAD).map(|segment| self.span(segment));
        spans.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or_default()
    }

    /// What is mapped from the address to the end of its segment. Empty where nothing is readable.
    pub fn bytes_at(&self, address: usize) -> &'a [u8] {
        let readable = self.segments_of(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_R != 0);
        let span = readable.map(|segment| self.span(segment)).find(|span| span.contains(&address));
        // SAFETY: the segment is readable, and stays loaded during the visit.
        span.map_or(&[], |span| unsafe { slice::from_raw_parts(address as *const u8, span.end - address) })
    }

    /// Whether it is this very copy of the library.
    pub fn is_ours(&self) -> bool {
        self.addresses().contains(&(Self::is_ours as *const ()).addr())
    }

    fn dynamic(&self, wanted: usize) -> Option<usize> {
        let span = self.span(self.segments_of(libc::PT_DYNAMIC).next()?);
        // SAFETY: the dynamic segment is mapped, and is an array of tags and values.
        let entries = unsafe { slice::from_raw_parts(span.start as *const [usize; 2], span.len() / 16) };
        entries
            .iter()
            .take_while(|[tag, _]| *tag != 0)
            .find(|[tag, _]| *tag == wanted)
            .map(|[_, value]| *value)
    }

    /// The loader adds the bias to these entries, unless the segment is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.dynamic(tag)?;
        Some(if self.addresses().contains(&value) { value } else { value.wrapping_add(self.bias) } as *const T)
    }

    pub fn soname(&self) -> Option<&'a CStr> {
        // SAFETY: the entry is an offset into the mapped string table.
        Some(unsafe { CStr::from_ptr(self.table::<libc::c_char>(DT_STRTAB)?.add(self.dynamic(DT_SONAME)?)) })
    }

    pub fn exports(&self) -> impl Iterator<Item = Export<'a>> {
        self.exports_in(self.symbol_numbers(None), STT_FUNC)
    }

    pub fn export(&self, name: &CStr) -> Option<Export<'a>> {
        self.exports_in(self.symbol_numbers(Some(name)), STT_FUNC).find(|export| export.name == name)
    }

    /// The address of a variable that it exports.
    pub fn variable(&self, name: &CStr) -> Option<usize> {
        let mut variables = self.exports_in(self.symbol_numbers(Some(name)), STT_OBJECT);
        variables.find(|variable| variable.name == name).map(|variable| variable.address)
    }

    /// The symbols that can be looked up; with a name, those among which it would be.
    fn symbol_numbers(&self, name: Option<&CStr>) -> Range<usize> {
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of a System V hash table is the number of symbols.
            return 0..self.table::<u32>(DT_HASH).map_or(0, |table| unsafe { *table.add(1) } as usize);
        };
        // SAFETY: the loader reads this table in the same way: four words, the Bloom filter, the
        // buckets, and for each hashed symbol a word whose low bit ends its bucket's chain.
        unsafe {
            let [bucket_count, first_hashed, filter_words] = [0, 1, 2].map(|word| *table.add(word) as usize);
            let buckets = slice::from_raw_parts(table.add(4 + 2 * filter_words), bucket_count);
            let hash = |name: &CStr| {
                name.to_bytes()
                    .iter()
                    .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
            };
            let chain_start = match name {
                Some(name) => buckets.get(hash(name) as usize % bucket_count.max(1)),
                None => buckets.iter().max(),
            };
            let Some(start) = chain_start.map(|&start| start as usize).filter(|&start| start != 0) else {
                return 0..0;
            };
            let mut last = start;
            while *buckets.as_ptr_range().end.add(last - first_hashed) & 1 == 0 {
                last += 1;
            }
            (if name.is_some() { start } else { first_hashed })..last + 1
        }
    }

    fn exports_in(&self, numbers: Range<usize>, kind: u8) -> impl Iterator<Item = Export<'a>> {
        let tables = self.table::<Elf64_Sym>(DT_SYMTAB).zip(self.table::<libc::c_char>(DT_STRTAB));
        let bias = self.bias;
        numbers.filter_map(move |number| {
            let (symbols, strings) = tables?;
            // SAFETY: the hash table vouches for the number, and the symbol for the name's offset.
            unsafe {
                let symbol = symbols.add(number);
                let Elf64_Sym { st_name, st_info, st_shndx, st_value, st_size, .. } = *symbol;
                (st_shndx != 0 && st_info & 0xf == kind).then(|| Export {
                    name: CStr::from_ptr(strings.add(st_name as usize)),
                    address: bias.wrapping_add(st_value as usize),
                    bytes: st_size as usize,
                    value_slot: (&raw const (*symbol).st_value).addr(),
                })
            }
        })
    }

    /// Makes every later lookup of the export yield `address`.
    ///
    /// # Safety
    /// `address` is a function with the export's prototype.
    pub unsafe fn redirect(&self, export: &Export, address: usize) -> io::Result<()> {
        // SAFETY: the slot is a symbol's value in this object, to which the loader adds the bias.
        unsafe { self.write(export.value_slot, address.wrapping_sub(self.bias)) }
    }

    /// Replaces the addresses that the loader has already bound, where `replacement` gives one.
    ///
    /// # Safety
    /// Each replacement is a function with the prototype of the one that it replaces.
    pub unsafe fn rebind(&self, replacement: impl Fn(usize) -> Option<usize>) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.rebind_symbols(|_, address| replacement(address)) }
    }

    /// The same, where `replacement` also gets the symbol's name.
    ///
    /// # Safety
    /// As for [`Self::rebind`].
    pub unsafe fn rebind_imports(
        &self,
        replacement: impl Fn(&CStr, usize) -> Option<usize>,
    ) -> io::Result<()> {
        let tables = self.table::<Elf64_Sym>(DT_SYMTAB).zip(self.table::<libc::c_char>(DT_STRTAB));
        let (symbols, strings) = tables.ok_or(io::ErrorKind::InvalidData)?;
        // SAFETY: a relocation vouches for the number, and the symbol for the name's offset.
        unsafe {
            self.rebind_symbols(|number, address| {
                replacement(CStr::from_ptr(strings.add((*symbols.add(number)).st_name as usize)), address)
            })
        }
    }

    unsafe fn rebind_symbols(&self, replacement: impl Fn(usize, usize) -> Option<usize>) -> io::Result<()> {
        let relative = self.dynamic(DT_RELACOUNT).unwrap_or(0);
        for (table, size, skipped) in [(DT_RELA, DT_RELASZ, relative), (DT_JMPREL, DT_PLTRELSZ, 0)] {
            let Some((first, bytes)) = self.table::<Relocation>(table).zip(self.dynamic(size)) else {
                continue;
            };
            // SAFETY: the dynamic section gives the place and size of this mapped table.
            let relocations = unsafe { slice::from_raw_parts(first, bytes / size_of::<Relocation>()) };
            for relocation in relocations.iter().skip(skipped) {
                let slot = self.bias.wrapping_add(relocation.offset);
                if ADDRESS_RELOCATIONS.contains(&relocation.kind) && relocation.symbol != 0 {
                    // SAFETY: the loader stored an address in this slot, and the caller vouches
                    // for the new one.
                    unsafe {
                        let bound = (slot as *const usize).read_unaligned();
                        if let Some(address) = replacement(relocation.symbol as usize, bound) {
                            self.write(slot, address)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn protection(&self, address: usize) -> Option<c_int> {
        let page_of = |address| address / PAGE_BYTES;
        let mut sealed = self.segments_of(libc::PT_GNU_RELRO).map(|segment| self.span(segment));
        if sealed.any(|span| (page_of(span.start)..page_of(span.end)).contains(&page_of(address))) {
            return Some(libc::PROT_READ);
        }
        let segment =
            self.segments_of(libc::PT_LOAD).find(|segment| self.span(segment).contains(&address))?;
        let rights =
            [(libc::PF_R, libc::PROT_READ), (libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        Some(rights.iter().filter(|(flag, _)| segment.p_flags & flag != 0).map(|(_, right)| right).sum())
    }

    /// # Safety
    /// The object must work with `value` at `slot`.
    pub(crate) unsafe fn write(&self, slot: usize, value: usize) -> io::Result<()> {
        let protection = self.protection(slot).filter(|_| slot.is_multiple_of(8));
        let protection = protection.ok_or(io::ErrorKind::InvalidInput)?;
        let protect = |rights| {
            let page = (slot & !(PAGE_BYTES - 1)) as *mut c_void;
            // SAFETY: the page is this object's, and never has fewer rights than the loader gave it.
            let done = protection & libc::PROT_WRITE != 0
                || unsafe { libc::mprotect(page, PAGE_BYTES, rights) } == 0;
            if done { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        protect(protection | libc::PROT_WRITE)?;
        // SAFETY: the slot is aligned and now writable. Other threads may be reading it.
        unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(value, Ordering::Release);
        protect(protection)
    }
}
