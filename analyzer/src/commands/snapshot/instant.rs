//! Copies a recording as it was at one instant, while its process goes on.
//!
//! A busy process never rests for as long as a whole copy takes, but it changes few of its blocks.
//! So only those are read between two of its changes. If each other block is the same before and
//! after, it was the same at that instant too.

use std::fs::File;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::time::{Duration, Instant};

use anyhow::Result;
use hipleak_recording::layout::{HEADER_BYTES, Tag};
use hipleak_recording::{Header, chunks, read_header};
use memmap2::{MmapOptions, MmapRaw};

use super::image::RecordingBytes;

const BLOCK_BYTES: usize = HEADER_BYTES as usize;
const PATIENCE: Duration = Duration::from_secs(1);
/// After so many tries in vain, the process gets our processor: it may be waiting for it in the
/// middle of a change.
const TRIES_IN_A_ROW: u32 = 256;

/// None where the process changes too much, too fast.
pub fn copy(file: &File) -> Result<Option<RecordingBytes>> {
    let (mut image, mut is_busy) = (RecordingBytes { bytes: Vec::new() }, vec![true]);
    let mut deadline = None;
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let view = View::of(file)?;
        let known = image.bytes.len().min(view.len());
        image.bytes.resize(view.len(), 0);
        is_busy.resize(view.len().div_ceil(BLOCK_BYTES), false);
        view.read(known..view.len(), &mut image.bytes[known..]);

        let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        // A copy that was made while the file grew may end in the middle of a chunk.
        let counters = change_counters(&image).unwrap_or_default();
        if view.read_between_changes(&counters, &ranges(&is_busy, view.len()), &mut image.bytes, deadline)
            && !view.find_more_busy_blocks(&image.bytes, &mut is_busy)
            && image.header().length == view.len() as u64
            && change_counters(&image)? == counters
            // A slot that was taken and freed again may look the same before and after.
            && image.is_sound()?
        {
            return Ok(Some(image));
        }
    }
    Ok(None)
}

/// Where the words are that count the changes to each part of the tables.
fn change_counters(image: &RecordingBytes) -> Result<Vec<usize>> {
    let mut offsets = vec![offset_of!(Header, changes)];
    for chunk in chunks(&image.bytes.as_slice()) {
        let chunk = chunk?;
        if chunk.tag == Some(Tag::Changes) {
            offsets.push(chunk.counter_offset()? as usize);
        }
    }
    Ok(offsets)
}

fn ranges(is_busy: &[bool], length: usize) -> Vec<Range<usize>> {
    let mut end = 0;
    let runs = is_busy.chunk_by(|one, other| one == other).filter_map(|run| {
        let start = end;
        end = length.min(start + run.len() * BLOCK_BYTES);
        run[0].then_some(start..end)
    });
    runs.collect()
}

/// The file, mapped: a system call for each range would take longer than the process rests.
struct View(MmapRaw);

impl View {
    fn of(file: &File) -> Result<View> {
        let length = read_header(file)?.length.max(HEADER_BYTES);
        Ok(View(MmapOptions::new().len(length as usize).map_raw_read_only(file)?))
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn read(&self, range: Range<usize>, into: &mut [u8]) {
        assert!(range.end <= self.len() && range.len() == into.len());
        // SAFETY: the range lies in the mapping, and any bytes are a valid copy.
        unsafe { into.as_mut_ptr().copy_from_nonoverlapping(self.0.as_ptr().add(range.start), into.len()) }
    }

    /// Their sum, unless a change is under way. Each only goes up, so an equal sum means no change.
    fn changes(&self, counters: &[usize]) -> Option<u64> {
        fence(Ordering::Acquire);
        let sum = counters.iter().try_fold(0u64, |sum, &offset| {
            assert!(offset.is_multiple_of(8) && offset + 8 <= self.len());
            // SAFETY: the word is aligned and mapped, and a relaxed load is allowed on read-only memory.
            let changes = unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
                .load(Ordering::Relaxed);
            changes.is_multiple_of(2).then(|| sum.wrapping_add(changes))
        });
        fence(Ordering::Acquire);
        sum
    }

    /// Returns whether it could before the deadline.
    fn read_between_changes(
        &self,
        counters: &[usize],
        ranges: &[Range<usize>],
        image: &mut [u8],
        deadline: Instant,
    ) -> bool {
        loop {
            for _ in 0..TRIES_IN_A_ROW {
                let before = self.changes(counters);
                let mut is_read_in_time = |range: &Range<usize>| {
                    self.read(range.clone(), &mut image[range.clone()]);
                    self.changes(counters) == before
                };
                if before.is_some() && ranges.iter().all(&mut is_read_in_time) {
                    return true;
                }
            }
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }

    fn find_more_busy_blocks(&self, image: &[u8], is_busy: &mut [bool]) -> bool {
        let (mut found, mut now) = (false, [0; BLOCK_BYTES]);
        let blocks = (0..).step_by(BLOCK_BYTES).zip(image.chunks(BLOCK_BYTES));
        for ((start, block), is_busy) in blocks.zip(is_busy).filter(|(_, is_busy)| !**is_busy) {
            let now = &mut now[..block.len()];
            self.read(start..start + block.len(), now);
            *is_busy = now != block;
            found |= *is_busy;
        }
        found
    }
}
