//! A recording that holds only notes: the start of every recording, and all of one that stands in
//! for a process that could not write its own.

use zerocopy::IntoBytes;

use crate::layout::{HEADER_BYTES, MAGIC, Tag, VERSION, chunk_word};
use crate::{Header, Note};

/// Fills in the header's magic and version, and raises its length to that of the result.
pub fn of_notes(header: Header, notes: &[Note]) -> Vec<u8> {
    let mut bytes = vec![0; HEADER_BYTES as usize];
    for note in notes {
        let json = serde_json::to_vec(note).expect("notes hold only text and numbers");
        bytes.extend(chunk_word(Tag::Note, json.len() as u32).as_bytes());
        bytes.extend(json);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    let length = header.length.max(bytes.len() as u64);
    bytes[..size_of::<Header>()]
        .copy_from_slice(Header { magic: MAGIC, version: VERSION, length, ..header }.as_bytes());
    bytes
}
