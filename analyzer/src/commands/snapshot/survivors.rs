//! Copies the recording of a process that changes too much for a copy of one instant: the handles
//! that were live when the copy began and that outlived it, with counters to match.

use std::collections::HashMap;
use std::fs::File;

use anyhow::Result;
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::{HEADER_BYTES, Tag};
use hipleak_recording::{
    DeviceRecord, HandleRecord, Header, Note, PoolRecord, SiteRecord, Source, chunks, read_header,
};

use super::image::{Image, counts_handles};

const REMARK: &str = "A process was too busy for a snapshot of one instant. What it released while it \
    was being copied is left out.";

pub fn copy(file: &File) -> Result<Image> {
    let header = read_header(file)?;
    let mut bytes = vec![0; HEADER_BYTES as usize];
    file.read_at(&mut bytes, 0)?;
    for chunk in chunks(file) {
        let chunk = chunk?;
        let mut word = [0; 8];
        file.read_at(&mut word, chunk.offset - 8)?;
        bytes.extend(word);
        bytes.extend(match chunk.tag {
            None | Some(Tag::Padding | Tag::Note | Tag::Stack) => chunk.payload(file)?,
            Some(_) => chunk.page(file, true)?.0,
        });
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    let remark = hipleak_recording::of_notes(Header::default(), &[Note::Remark { text: REMARK.to_owned() }]);
    bytes.extend(&remark[HEADER_BYTES as usize..]);

    let mut image = Image { bytes };
    // The newest handle may not have reached the table yet. Then it is for a later diff to show.
    let mut last_id = header.last_id.saturating_sub(1);
    image.edit(|_, handle: &mut HandleRecord| {
        if handle.id > header.last_id {
            *handle = HandleRecord::default();
        }
        last_id = last_id.max(handle.id);
    })?;
    // Tracking may have stopped during the copy.
    let (length, troubles) = (image.bytes.len() as u64, read_header(file)?.troubles);
    image.edit_header(|copied| {
        *copied = Header { length, troubles, last_id, changes: header.changes & !1, ..header }
    });
    recount(&mut image)?;
    Ok(image)
}

fn recount(image: &mut Image) -> Result<()> {
    let (tally, mut device_bytes) = (image.tally()?, HashMap::<u32, u64>::new());
    image.edit(|slot, site: &mut SiteRecord| {
        if counts_handles(site) {
            site.live = tally.sites.get(&slot).copied().unwrap_or_default();
        }
        if let Some(device) = site.device().filter(|_| site.kind().is_some_and(Kind::occupies_device)) {
            let bytes = device_bytes.entry(device).or_default();
            *bytes = bytes.wrapping_add(site.live.bytes);
        }
    })?;
    image.edit(|_, device: &mut DeviceRecord| {
        device.live_bytes = device_bytes.get(&device.ordinal()).copied().unwrap_or(0);
    })?;
    image.edit(|slot, pool: &mut PoolRecord| {
        pool.used_bytes = tally.pool_bytes.get(&slot).copied().unwrap_or(0)
    })
}
