//! Reads a recording, which its process may be changing at that moment.
//!
//! It uses `pread` and no mapping, so a file that shrinks gives an error and not SIGBUS.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::layout::{COUNTER_MARGIN, HEADER_BYTES, MAGIC, Tag, VERSION};
use crate::{
    Header, Note, RawFrame, Record, Recording, StackId, Table, WORK_LANE_WORDS, Work, is_being_written,
};

/// How often a page is read again to settle the records that change under the reader.
const SETTLE_ROUNDS: usize = 8;
/// Far more than any machine has. Sites look their devices up one by one.
const MAX_DEVICE_SLOTS: usize = 1024;

/// Where a recording's bytes come from.
pub trait Source {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

impl Source for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }
}

impl Source for &[u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}

pub fn read_header(source: &impl Source) -> Result<Header> {
    let mut header = Header::new_zeroed();
    let present = source.size()?.min(size_of::<Header>() as u64) as usize;
    ensure!(present > 0, "the file is empty");
    source.read_at(&mut header.as_mut_bytes()[..present], 0)?;
    let compared = present.min(MAGIC.len());
    ensure!(header.magic[..compared] == MAGIC[..compared], "this is not a hipleak recording");
    ensure!(
        header.version <= VERSION,
        "the recording has format version {}, and this hipleak reads up to {VERSION}; use a newer hipleak",
        header.version
    );
    // The size is taken again, after the header: the file grows before its header says so.
    let (size, length) = (source.size()?, header.length.max(HEADER_BYTES));
    ensure!(size >= length, "the recording is truncated: it ends at byte {size} of {length}");
    Ok(header)
}

pub struct Chunk {
    /// Where its payload starts.
    pub offset: u64,
    pub bytes: usize,
    /// None for a tag of a later release.
    pub tag: Option<Tag>,
}

impl Chunk {
    pub fn payload(&self, source: &impl Source) -> io::Result<Vec<u8>> {
        let mut payload = vec![0; self.bytes];
        source.read_at(&mut payload, self.offset)?;
        Ok(payload)
    }

    /// Where the word of a counter is.
    pub fn counter_offset(&self) -> Result<u64> {
        ensure!(self.bytes >= COUNTER_MARGIN + 8, "its counter is cut short");
        Ok(self.offset + COUNTER_MARGIN as u64)
    }

    pub fn counter(&self, source: &impl Source) -> Result<u64> {
        let mut word = 0u64;
        source.read_at(word.as_mut_bytes(), self.counter_offset()?)?;
        Ok(word)
    }

    /// The payload of a table's page, and the size of its records. With `changing`, each record
    /// is one that two reads in a row agreed on. One that never settles is a busy counter or a
    /// short-lived handle, and is taken as last read.
    pub fn page(&self, source: &impl Source, changing: bool) -> Result<(Vec<u8>, usize)> {
        let mut page = self.payload(source)?;
        let width = u64::read_from_prefix(&page).map_or(0, |(width, _)| width) as usize;
        // Short records are padded in memory, so a damaged size could multiply what a file takes.
        let least = if matches!(self.tag, Some(Tag::History | Tag::Trails)) { 512 } else { 16 };
        ensure!(width >= least && width <= page.len(), "its records have the impossible size {width}");
        let mut unsettled: Vec<usize> = (8..=page.len() - width).step_by(width).collect();
        for _ in 0..if changing { SETTLE_ROUNDS } else { 0 } {
            let again = self.payload(source)?;
            unsettled.retain(|&at| page[at..at + width] != again[at..at + width]);
            if unsettled.is_empty() {
                break;
            }
            for &at in &unsettled {
                page[at..at + width].copy_from_slice(&again[at..at + width]);
            }
        }
        Ok((page, width))
    }
}

/// The chunks in order, those included that are added meanwhile: a record that was just read may
/// name a stack that came after the header was read.
pub fn chunks(source: &impl Source) -> impl Iterator<Item = Result<Chunk>> {
    chunks_from(source, HEADER_BYTES)
}

/// The same, from the start of one of them.
pub(super) fn chunks_from(source: &impl Source, mut at: u64) -> impl Iterator<Item = Result<Chunk>> {
    let mut size = 0;
    let mut next = move || -> Result<Option<Chunk>> {
        let mut holds = |end: u64| -> io::Result<bool> {
            if end > size {
                size = source.size()?;
            }
            Ok(end <= size)
        };
        if !holds(at + 8)? {
            return Ok(None);
        }
        let mut word = 0u64;
        source.read_at(word.as_mut_bytes(), at)?;
        if word == 0 {
            return Ok(None);
        }
        let (offset, bytes) = (at + 8, word >> 32);
        if !holds(offset + bytes)? {
            bail!("the recording is damaged: the chunk at byte {at} runs past the end of the file");
        }
        at = (offset + bytes).next_multiple_of(8);
        Ok(Some(Chunk { offset, bytes: bytes as usize, tag: Tag::from_repr(word as u32) }))
    };
    std::iter::from_fn(move || next().transpose())
}

impl Recording {
    /// Errors name the file.
    pub fn open(path: &Path) -> Result<Recording> {
        let open = || {
            let file = File::open(path)?;
            Recording::read_stored(&file, is_being_written(&file))
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Also refuses a finished recording that has changed since.
    pub(super) fn read_stored(source: &impl Source, running: bool) -> Result<Recording> {
        let header = read_header(source)?;
        let recording = Recording::read(source, running)?;
        crate::seal::verify(source, header).map(|()| recording)
    }

    pub fn read(source: &impl Source, running: bool) -> Result<Recording> {
        let mut recording = Recording { header: read_header(source)?, running, ..Recording::default() };
        if running {
            // An idle server's run goes on.
            let started = UNIX_EPOCH + Duration::from_nanos(recording.header.started_unix_ns);
            let age_ns = started.elapsed().unwrap_or_default().as_nanos() as u64;
            recording.header.updated_ns = recording.header.updated_ns.max(age_ns);
        }
        // Room that is never touched costs nothing, and growing would need the table twice.
        let _ = recording.handles.0.try_reserve(source.size()? as usize / size_of::<crate::HandleRecord>());
        for chunk in chunks(source) {
            let chunk = chunk?;
            recording.add_chunk(&chunk, source).with_context(|| {
                format!("the recording is damaged in the chunk at byte {}", chunk.offset - 8)
            })?;
        }
        recording.join_shards();
        recording.part_vendors();
        ensure!(
            recording.process.pid != 0,
            "the recording is damaged: it does not say which process wrote it"
        );
        ensure!(
            recording.devices.0.len() <= MAX_DEVICE_SLOTS,
            "the recording is damaged: it lists more than {MAX_DEVICE_SLOTS} devices"
        );
        Ok(recording)
    }

    pub(super) fn add_chunk(&mut self, chunk: &Chunk, source: &impl Source) -> Result<()> {
        let running = self.running;
        let page = || chunk.page(source, running);
        match chunk.tag {
            Some(Tag::Note) => self.add_note(serde_json::from_slice(&chunk.payload(source)?)?),
            Some(Tag::Stack) => {
                let payload = chunk.payload(source)?;
                let mut words = payload.as_chunks().0.iter().copied().map(u64::from_le_bytes);
                let id = words.next().context("the stack has no id")?;
                self.stacks.insert(StackId(id as u32), words.map(RawFrame::from_word).collect());
            }
            Some(Tag::Changes) => {
                self.header.changes = self.header.changes.wrapping_add(chunk.counter(source)?)
            }
            Some(Tag::Work) => {
                let payload = chunk.payload(source)?;
                let lanes = payload.as_chunks().0.chunks(WORK_LANE_WORDS);
                self.work =
                    Some(Work::of_lanes(lanes.map(|lane| lane.iter().copied().map(u64::from_le_bytes))));
            }
            Some(Tag::Trails) => self.trails.add_page(page()?),
            Some(Tag::Handles) => self.handles.add_page(page()?),
            Some(Tag::Sites) => self.sites.add_page(page()?),
            Some(Tag::Devices) => self.devices.add_page(page()?),
            Some(Tag::Cases) => self.cases.add_page(page()?),
            Some(Tag::Marks) => self.marks.add_page(page()?),
            Some(Tag::Pools) => self.pools.add_page(page()?),
            Some(Tag::Misuses) => self.misuses.add_page(page()?),
            Some(Tag::History) => self.histories.add_page(page()?),
            Some(Tag::Failures) => self.failures.add_page(page()?),
            Some(Tag::DriverBlocks) => self.costs.add_page(page()?),
            Some(Tag::DriverSites) => self.piles.add_page(page()?),
            Some(Tag::DriverParts) => self.driver_parts.add_page(page()?),
            Some(Tag::DriverDevices) => self.driver_devices.add_page(page()?),
            Some(Tag::Shares) => self.shares.add_page(page()?),
            Some(Tag::Pace) => self.pace = crate::Pace::of_bytes(&chunk.payload(source)?),
            Some(Tag::Scratch) => self.scratch.add_page(page()?),
            _ => {}
        }
        Ok(())
    }

    fn add_note(&mut self, note: Note) {
        match note {
            // The first release stored them.
            Note::Process(process) => self.process = process.without_secrets(),
            Note::Runtime(runtime) => drop(self.runtimes.insert(runtime.id, runtime)),
            Note::Api(api) => drop(self.apis.insert(api.runtime, api)),
            Note::Allocator(allocator) => drop(self.allocators.insert(allocator.id, allocator)),
            Note::Module(module) => drop(self.modules.insert(module.id, module)),
            Note::InterpretedFrame(frame) => drop(self.interpreted_frames.insert(frame.id, frame)),
            Note::Call { id, name } => drop(self.calls.insert(id, name)),
            Note::Scope { id, label } => drop(self.scopes.insert(id, label)),
            Note::HsaClient { id, path } => drop(self.hsa_clients.insert(id, path)),
            Note::Gap { reason } => self.noted_gaps.push(reason),
            Note::Remark { text } => self.remarks.push(text),
            Note::Search(search) => self.searches.push(search),
            Note::Unknown => {}
        }
    }
}

impl<R: Record> Table<R> {
    /// Another release's records may be longer, and are cut, or shorter, and get zeros.
    pub(super) fn add_page(&mut self, (page, width): (Vec<u8>, usize)) {
        let shared = width.min(size_of::<R>());
        self.0.extend(page[8..].chunks_exact(width).map(|stored| {
            let mut record = R::new_zeroed();
            record.as_mut_bytes()[..shared].copy_from_slice(&stored[..shared]);
            record
        }));
    }
}
