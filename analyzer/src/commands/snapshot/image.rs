//! A recording's bytes in memory. Working on bytes keeps the chunks of a later release.

use std::collections::HashMap;

use anyhow::{Context, Result};
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::Tag;
use hipleak_recording::{
    Amount, HandleRecord, Header, Note, PoolRecord, Record, SiteRecord, SiteSlot, Slot, chunks,
};
use zerocopy::{FromBytes, IntoBytes};

pub struct RecordingBytes {
    /// At least a header.
    pub bytes: Vec<u8>,
}

/// What the handles add up to, by slot.
#[derive(Default)]
pub struct Tally {
    pub sites: HashMap<SiteSlot, Amount>,
    pub pool_bytes: HashMap<Slot<PoolRecord>, u64>,
}

/// A site can also count what a library takes straight from HSA, which has no handle.
pub fn counts_handles(site: &SiteRecord) -> bool {
    site.kind() != Some(Kind::Runtime)
}

impl RecordingBytes {
    pub fn header(&self) -> Header {
        Header::read_from_prefix(&self.bytes).expect("an image has a header").0
    }

    pub fn edit_header(&mut self, edit: impl FnOnce(&mut Header)) {
        let mut header = self.header();
        edit(&mut header);
        header.write_to_prefix(&mut self.bytes).expect("an image has a header");
    }

    /// Visits each record of a table that is in use, with its slot.
    pub fn edit<R: Record>(&mut self, mut edit: impl FnMut(Slot<R>, &mut R)) -> Result<()> {
        let pages = chunks(&self.bytes.as_slice()).collect::<Result<Vec<_>>>()?;
        let mut slots = (0..).map(Slot::new);
        for page in pages.iter().filter(|page| page.tag == Some(R::TAG)) {
            let page = &mut self.bytes[page.offset as usize..][..page.bytes];
            let (width, records) = page.split_first_chunk_mut().context("a page has no record size")?;
            let width = Some(u64::from_le_bytes(*width) as usize).filter(|&width| width >= size_of::<R>());
            let width = width.context("it is from an older hipleak; use that one")?;
            for (stored, slot) in records.chunks_exact_mut(width).zip(&mut slots) {
                let stored = &mut stored[..size_of::<R>()];
                let mut record = R::read_from_bytes(stored).expect("the size was checked");
                if record.in_use() {
                    edit(slot, &mut record);
                    stored.copy_from_slice(record.as_bytes());
                }
            }
        }
        Ok(())
    }

    /// Counts as [`SiteRecord::live`] does.
    pub fn tally(&mut self) -> Result<Tally> {
        let mut tally = Tally::default();
        self.edit(|_, handle: &mut HandleRecord| {
            if !handle.is_counted() {
                return;
            }
            let site = tally.sites.entry(handle.site).or_default();
            *site = Amount { count: site.count + 1, bytes: site.bytes.wrapping_add(handle.bytes) };
            if let Some(pool) = handle.pool.get() {
                let bytes = tally.pool_bytes.entry(pool).or_default();
                *bytes = bytes.wrapping_add(handle.bytes);
            }
        })?;
        Ok(tally)
    }

    /// Whether its notes are whole, and its handles add up to its sites' counters.
    pub fn is_sound(&mut self) -> Result<bool> {
        for chunk in chunks(&self.bytes.as_slice()) {
            let chunk = chunk?;
            let payload = &self.bytes[chunk.offset as usize..][..chunk.bytes];
            if chunk.tag == Some(Tag::Note) && serde_json::from_slice::<Note>(payload).is_err() {
                return Ok(false);
            }
        }
        let (tally, mut adds_up) = (self.tally()?, true);
        self.edit(|slot, site: &mut SiteRecord| {
            adds_up &=
                !counts_handles(site) || site.live == tally.sites.get(&slot).copied().unwrap_or_default();
        })?;
        Ok(adds_up)
    }
}
