//! The note by which an ELF object names its build.

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};

use crate::elf::Object;

type Header = FileHeader64<NativeEndian>;

pub fn of_loaded(object: &Object) -> Option<String> {
    among(object.segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).filter_map(|segment| {
        let bytes = object.bytes_at(object.bias.wrapping_add(segment.p_vaddr as usize));
        NoteIterator::new(NativeEndian, segment.p_align, bytes.get(..segment.p_memsz as usize)?).ok()
    }))
}

pub fn of_file(data: &[u8]) -> Option<String> {
    let header = Header::parse(data).ok()?;
    let sections = header.section_headers(NativeEndian, data).unwrap_or_default().iter();
    let segments = header.program_headers(NativeEndian, data).unwrap_or_default().iter();
    let lists = (sections.map(|section| section.notes(NativeEndian, data)))
        .chain(segments.map(|segment| segment.notes(NativeEndian, data)));
    among(lists.flatten().flatten())
}

/// Only a note of GNU's counts: a probe's has the same type, and `patchelf` can move it to the front.
fn among<'a>(lists: impl Iterator<Item = NoteIterator<'a, Header>>) -> Option<String> {
    let mut notes = lists.flat_map(|list| list.map_while(Result::ok));
    let id =
        notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID)?;
    Some(id.desc().iter().map(|byte| format!("{byte:02x}")).collect())
}
