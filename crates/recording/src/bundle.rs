//! A file that holds the recordings of several processes, as the snapshot of a process tree does.
//!
//! It is [`MAGIC`], the number of recordings as a word, and then each of them, as long as its
//! header says. A file with one recording is just that recording.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zerocopy::IntoBytes;

use crate::layout::HEADER_BYTES;
use crate::{Recording, Source, read_header};

pub const MAGIC: [u8; 8] = *b"HIPLEAKS";
const START_BYTES: u64 = 16;

/// What comes before `count` recordings.
pub fn start(count: usize) -> Vec<u8> {
    if count == 1 { Vec::new() } else { [MAGIC, (count as u64).to_le_bytes()].concat() }
}

/// Where one recording is.
#[derive(Clone, Debug)]
pub struct Location {
    pub path: PathBuf,
    /// Its offset and length, if it is one of several.
    part: Option<(u64, u64)>,
}

impl Location {
    /// Every recording in a file. Errors name the file.
    pub fn all_in(path: &Path) -> Result<Vec<Location>> {
        let parts = File::open(path).map_err(Into::into).and_then(|file| parts(&file));
        let parts = parts.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(parts.into_iter().map(|part| Location { path: path.to_owned(), part }).collect())
    }

    /// Errors name the file.
    pub fn open(&self) -> Result<Recording> {
        let Some((offset, _)) = self.part else { return Recording::open(&self.path) };
        let read = || Recording::read_stored(&self.source()?, false);
        read().with_context(|| format!("cannot read {} from byte {offset}", self.path.display()))
    }

    /// Its bytes alone.
    pub fn source(&self) -> io::Result<impl Source + use<>> {
        let (offset, bytes) = self.part.unwrap_or((0, u64::MAX));
        Ok(Member { file: File::open(&self.path)?, offset, bytes })
    }
}

fn parts(file: &File) -> Result<Vec<Option<(u64, u64)>>> {
    let (mut magic, mut count) = ([0; 8], 0u64);
    if file.read_at(&mut magic, 0).is_err() || magic != MAGIC {
        return Ok(vec![None]);
    }
    file.read_at(count.as_mut_bytes(), 8).context("the snapshot is truncated")?;
    let (mut parts, mut offset, size) = (Vec::new(), START_BYTES, file.size()?);
    for number in 1..=count {
        ensure!(offset < size, "the snapshot is truncated: it ends before process {number} of {count}");
        let header = read_header(&Member { file: file.try_clone()?, offset, bytes: u64::MAX })
            .with_context(|| format!("process {number} of {count}, at byte {offset}"))?;
        let bytes = header.length.max(HEADER_BYTES);
        parts.push(Some((offset, bytes)));
        offset += bytes;
    }
    ensure!(
        count > 0 && offset == size,
        "the snapshot is damaged: its processes end at byte {offset} of {size}"
    );
    Ok(parts)
}

struct Member {
    file: File,
    offset: u64,
    bytes: u64,
}

impl Source for Member {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.size()?.saturating_sub(self.offset).min(self.bytes))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_at(buffer, self.offset.saturating_add(offset))
    }
}
