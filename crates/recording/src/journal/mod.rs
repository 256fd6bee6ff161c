//! Writes the recording: a header, and chunks appended to a shared mapping of the file.

mod file;
mod table;

use std::io;
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use crate::layout::{COUNTER_MARGIN, Tag, VERSION, chunk_word};
use crate::{Header, Note, Process, RawFrame, Source, StackId, State, Trouble};

pub use file::{MappedFile, write_whole};
pub use table::Table;

use crate::Tracked;
use hipleak_sys::mapping::{Mapping, PAGE_BYTES};

const SMALLEST_SEGMENT: usize = 64 << 10;
const LARGEST_SEGMENT: usize = 64 << 20;
/// Enough for 250,000 more live handles.
const ROOM_IN_SANDBOX: usize = 32 << 20;

pub struct Journal {
    /// None where no file could be made, and the recording serves only the report at exit.
    pub file: Option<MappedFile>,
    /// The one part that a forked child keeps, to say that it went unseen.
    header: Mapping,
    started_ns: u64,
    mapped: Mutex<Mappings>,
    /// How many pages each table has, by its tag.
    pages: Mutex<FxHashMap<u32, usize>>,
    has_gap_note: AtomicBool,
}

struct Mappings {
    mappings: Vec<Mapping>,
    /// The bytes used of the last mapping.
    used: usize,
    length: u64,
    /// The mappings no longer lead to the file.
    is_sealed: bool,
}

/// The start of a recording, which is a whole recording by itself.
fn preamble(process: &Process, length: usize) -> Vec<u8> {
    let header = Header {
        length: length as u64,
        leaving: crate::Leaving::NotYet as u64,
        started_boot_ns: hipleak_sys::clock_ns(libc::CLOCK_BOOTTIME),
        started_unix_ns: hipleak_sys::clock_ns(libc::CLOCK_REALTIME),
        ..Header::default()
    };
    crate::of_notes(header, &[Note::Process(process.clone())])
}

impl Journal {
    /// Makes a recording at `path`, or at a free name like it. Without a path it is in memory.
    pub fn create(path: Option<&std::path::Path>, process: &Process) -> io::Result<Journal> {
        let length = (preamble(process, 0).len() + SMALLEST_SEGMENT).next_multiple_of(PAGE_BYTES);
        // Next to the header's own start, since every time in the file counts from both.
        let started_ns = hipleak_sys::clock_ns(libc::CLOCK_MONOTONIC);
        let start = preamble(process, length);
        let fill = |mapping: Mapping| {
            // SAFETY: the mapping is new, and longer than the preamble.
            unsafe { mapping.start().copy_from_nonoverlapping(start.as_ptr(), start.len()) }
        };
        let (file, first, header) = match path {
            Some(path) => {
                let (file, first, header) = MappedFile::create(path, length, fill)?;
                (Some(file), first, header)
            }
            None => {
                let first = Mapping::shared(length)?;
                fill(first);
                (None, first, first)
            }
        };
        let mapped =
            Mappings { mappings: vec![first], used: start.len(), length: length as u64, is_sealed: false };
        Ok(Journal {
            file,
            header,
            started_ns,
            mapped: Mutex::new(mapped),
            pages: Mutex::default(),
            has_gap_note: false.into(),
        })
    }

    /// The time since the start, to within a scheduler tick. The exact clock costs several times
    /// as much.
    #[inline]
    pub fn coarse_now_ns(&self) -> u64 {
        hipleak_sys::clock_ns(libc::CLOCK_MONOTONIC_COARSE).saturating_sub(self.started_ns)
    }

    pub fn exact_now_ns(&self) -> u64 {
        hipleak_sys::clock_ns(libc::CLOCK_MONOTONIC).saturating_sub(self.started_ns)
    }

    #[inline]
    pub fn changes(&self) -> &'static AtomicU64 {
        self.header.word(offset_of!(Header, changes))
    }

    /// Returns whether that is news.
    #[inline]
    pub fn still_running_at(&self, now_ns: u64) -> bool {
        let updated_ns = self.header.word(offset_of!(Header, updated_ns));
        // It changes once a tick, so threads mostly share the line without writing to it.
        let is_later = updated_ns.load(Ordering::Relaxed) < now_ns;
        if is_later {
            updated_ns.store(now_ns, Ordering::Relaxed);
        }
        is_later
    }

    #[inline]
    pub fn last_id(&self) -> &'static AtomicU64 {
        self.header.word(offset_of!(Header, last_id))
    }

    /// Safe in a forked child and in a signal handler.
    pub fn flag(&self, trouble: Trouble) {
        self.header.word(offset_of!(Header, troubles)).fetch_or(trouble.bit(), Ordering::Relaxed);
    }

    /// Safe in a signal handler.
    pub fn announce(&self, leaving: crate::Leaving) {
        self.header.word(offset_of!(Header, leaving)).store(leaving as u64, Ordering::Relaxed);
    }

    pub fn mark_exited(&self, exit_code: u8) {
        self.still_running_at(self.coarse_now_ns());
        self.header.word(offset_of!(Header, exit_code)).store(exit_code.into(), Ordering::Relaxed);
        let version_and_state = u64::from(VERSION) | (State::Exited as u64) << 32;
        self.header.word(offset_of!(Header, version)).store(version_and_state, Ordering::Release);
    }

    /// Gives the file its checksum. Threads that are still in a hook go on writing, so the mappings
    /// first become this process's own.
    pub fn seal(&self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let (file, mut mapped) = (file.open()?, self.mapped.lock());
        mapped.is_sealed = true;
        let mut offset = 0;
        for mapping in &mapped.mappings {
            mapping.detach_from(&file, offset)?;
            offset += mapping.bytes as u64;
        }
        self.header.detach_from(&file, 0)?;
        crate::seal::seal(&file)
    }

    pub fn has_gap(&self) -> bool {
        let troubles = self.header.word(offset_of!(Header, troubles));
        troubles.load(Ordering::Relaxed) != 0 || self.has_gap_note.load(Ordering::Relaxed)
    }

    pub fn note(&self, note: &Note) -> Tracked {
        if matches!(note, Note::Gap { .. }) {
            self.has_gap_note.store(true, Ordering::Relaxed);
        }
        let json = serde_json::to_vec(note).expect("notes hold only text and numbers");
        self.append(Tag::Note, &json, json.len()).map(drop)
    }

    pub fn stack(&self, id: StackId, frames: impl Iterator<Item = RawFrame>) -> Tracked {
        let words: Vec<u64> = [id.0.into()].into_iter().chain(frames.map(RawFrame::to_word)).collect();
        self.append(Tag::Stack, words.as_bytes(), words.as_bytes().len()).map(drop)
    }

    /// A new word in the recording, which shares its cache line with nothing.
    pub fn counter(&self, tag: Tag) -> Tracked<&'static AtomicU64> {
        Ok(&self.words(tag, 2 * COUNTER_MARGIN / 8)?[COUNTER_MARGIN / 8])
    }

    pub fn words(&self, tag: Tag, count: usize) -> Tracked<&'static [AtomicU64]> {
        let payload = self.append(tag, &[], 8 * count)?;
        // SAFETY: the payload is aligned, is ours alone, and stays mapped.
        Ok(unsafe { std::slice::from_raw_parts(payload.cast(), count) })
    }

    /// Returns the page's number among those with its tag, and its records.
    fn add_page(&self, tag: Tag, width: usize, slots: usize) -> Tracked<(usize, *mut u8)> {
        let mut pages = self.pages.lock();
        let count = pages.entry(tag as u32).or_default();
        let payload = self.append(tag, (width as u64).as_bytes(), 8 + slots * width)?;
        *count += 1;
        Ok((*count - 1, payload.wrapping_add(8)))
    }

    /// Publishes a chunk of `bytes` that starts with `start` and goes on with zeros. Returns its
    /// payload, which is aligned to a word and is the caller's alone.
    fn append(&self, tag: Tag, start: &[u8], bytes: usize) -> Tracked<*mut u8> {
        assert!(start.len() <= bytes);
        let needed = 8 + bytes.next_multiple_of(8);
        let mut mapped = self.mapped.lock();
        if mapped.last().bytes - mapped.used < needed {
            self.grow(&mut mapped, needed).map_err(|_| Trouble::NoRoom)?;
        }
        let (mapping, at) = (mapped.last(), mapped.used);
        mapped.used += needed;
        // SAFETY: the payload lies in the mapping, in a part that was never handed out.
        let payload = unsafe {
            let payload = mapping.start().add(at + 8);
            payload.copy_from_nonoverlapping(start.as_ptr(), start.len());
            payload
        };
        mapping.word(at).store(chunk_word(tag, bytes as u32), Ordering::Release);
        Ok(payload)
    }

    /// Takes room now, since the program is about to forbid what that needs. If there is none, the
    /// gap comes when the rest is used up.
    pub fn grow_ahead(&self) {
        let mut mapped = self.mapped.lock();
        if mapped.last().bytes - mapped.used < ROOM_IN_SANDBOX / 2 {
            let _ = self.grow(&mut mapped, ROOM_IN_SANDBOX);
        }
    }

    /// Small steps keep the file close to the size of its content.
    fn grow(&self, mapped: &mut Mappings, needed: usize) -> io::Result<()> {
        if !hipleak_sys::sandbox::allows_files() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let _uncancellable = hipleak_sys::Uncancellable::new();
        let step = (mapped.length as usize / 16).clamp(SMALLEST_SEGMENT, LARGEST_SEGMENT);
        let bytes = step.max(needed).next_multiple_of(PAGE_BYTES);
        let mapping = match self.file.as_ref().filter(|_| !mapped.is_sealed) {
            Some(file) => file.extend(mapped.length, bytes)?,
            None => Mapping::private(bytes)?,
        };
        if let Some(rest) = (mapped.last().bytes - mapped.used).checked_sub(8) {
            mapped.last().word(mapped.used).store(chunk_word(Tag::Padding, rest as u32), Ordering::Release);
        }
        mapped.mappings.push(mapping);
        mapped.used = 0;
        mapped.length += bytes as u64;
        self.header.word(offset_of!(Header, length)).store(mapped.length, Ordering::Release);
        Ok(())
    }
}

impl Mappings {
    fn last(&self) -> Mapping {
        self.mappings[self.mappings.len() - 1]
    }
}

/// The report at exit reads the mappings, since the file may be out of reach by then.
impl Source for Journal {
    fn size(&self) -> io::Result<u64> {
        Ok(self.mapped.lock().length)
    }

    fn read_at(&self, mut buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut offset = offset as usize;
        for mapping in &self.mapped.lock().mappings {
            let (part, rest) = buffer.split_at_mut(mapping.bytes.saturating_sub(offset).min(buffer.len()));
            if !part.is_empty() {
                // SAFETY: the range lies in the mapping, and any bytes are a valid copy.
                unsafe {
                    part.as_mut_ptr().copy_from_nonoverlapping(mapping.start().add(offset), part.len())
                };
            }
            (buffer, offset) = (rest, offset.saturating_sub(mapping.bytes));
        }
        if buffer.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
