//! Follows the counters of a recording that is being written. It never reads a handle, so a look
//! costs the same however many are live.

use std::fs::File;

use anyhow::Result;

use crate::layout::{HEADER_BYTES, Tag};
use crate::read::chunks_from;
use crate::{Chunk, Recording, is_being_written, read_header};

#[derive(Default)]
pub struct Follower {
    /// Of the tables, it has only the sites, the devices, and what growth is judged from.
    pub recording: Recording,
    counter_pages: Vec<Chunk>,
    /// Where the last chunk that was seen ends.
    seen: u64,
}

impl Follower {
    pub fn refresh(&mut self, file: &File) -> Result<()> {
        self.recording.running = is_being_written(file);
        self.recording.header = read_header(file)?;
        self.read_new_chunks(file)?;
        self.recording.sites.0.clear();
        self.recording.devices.0.clear();
        self.recording.trails.0.clear();
        self.recording.marks.0.clear();
        self.recording.failures.0.clear();
        for page in &self.counter_pages {
            self.recording.add_chunk(page, file)?;
        }
        self.recording.join_shards();
        self.recording.part_vendors();
        // A site that was just read may name a stack that is newer still.
        self.read_new_chunks(file)
    }

    fn read_new_chunks(&mut self, file: &File) -> Result<()> {
        for chunk in chunks_from(file, self.seen.max(HEADER_BYTES)) {
            let chunk = chunk?;
            self.seen = (chunk.offset + chunk.bytes as u64).next_multiple_of(8);
            match chunk.tag {
                Some(Tag::Note | Tag::Stack) => self.recording.add_chunk(&chunk, file)?,
                Some(Tag::Sites | Tag::Devices | Tag::Work | Tag::Trails | Tag::Marks | Tag::Failures) => {
                    self.counter_pages.push(chunk)
                }
                _ => {}
            }
        }
        Ok(())
    }
}
