//! Copies the recording of a process that changes too much for a copy of one instant: the handles
//! that were all still live when the copy ended, with counters to match.

use std::collections::{HashMap, HashSet};
use std::fs::File;

use anyhow::Result;
use hipleak_recording::layout::{HEADER_BYTES, Tag};
use hipleak_recording::{
    DeviceKey, DeviceRecord, HandleId, HandleRecord, Header, Note, PoolRecord, SiteRecord, Source, chunks,
    read_header,
};

use super::image::{RecordingBytes, counts_handles};

const REMARK: &str = "A process was too busy for a snapshot of one instant. What it released while it \
    was being copied is left out.";

pub fn copy(file: &File) -> Result<RecordingBytes> {
    let header = read_header(file)?;
    let mut bytes = vec![0; HEADER_BYTES as usize];
    file.read_at(&mut bytes, 0)?;
    for chunk in chunks(file) {
        let chunk = chunk?;
        let mut word = [0; 8];
        file.read_at(&mut word, chunk.offset - 8)?;
        bytes.extend(word);
        bytes.extend(match chunk.tag {
            None | Some(Tag::Padding | Tag::Note | Tag::Stack | Tag::Changes | Tag::Work) => {
                chunk.payload(file)?
            }
            Some(_) => chunk.page(file, true)?.0,
        });
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    let remark = hipleak_recording::of_notes(Header::default(), &[Note::Remark { text: REMARK.to_owned() }]);
    bytes.extend(&remark[HEADER_BYTES as usize..]);

    let mut image = RecordingBytes { bytes };
    let (survivors, mut sites) = (live_ids(file)?, HashSet::new());
    image.edit(|slot, _: &mut SiteRecord| sites.extend([slot]))?;
    image.edit(|slot, handle: &mut HandleRecord| {
        let has_survived = survivors.get(slot.index()) == Some(&handle.id);
        if !has_survived || handle.id > header.last_id || !sites.contains(&handle.site) {
            *handle = HandleRecord::default();
        }
    })?;
    // Tracking may have stopped during the copy.
    let (length, troubles) = (image.bytes.len() as u64, read_header(file)?.troubles);
    image.edit_header(|copied| *copied = Header { length, troubles, changes: header.changes & !1, ..header });
    recount(&mut image)?;
    Ok(image)
}

/// By slot.
fn live_ids(file: &File) -> Result<Vec<HandleId>> {
    let mut ids = Vec::new();
    for chunk in chunks(file) {
        let chunk = chunk?;
        if chunk.tag == Some(Tag::Handles) {
            let (page, width) = chunk.page(file, false)?;
            ids.extend(
                page[8..]
                    .chunks_exact(width)
                    .filter_map(|record| record.first_chunk().copied())
                    .map(|id| HandleId(u64::from_le_bytes(id))),
            );
        }
    }
    Ok(ids)
}

fn recount(image: &mut RecordingBytes) -> Result<()> {
    let (tally, mut device_bytes) = (image.tally()?, HashMap::<DeviceKey, u64>::new());
    image.edit(|slot, site: &mut SiteRecord| {
        if counts_handles(site) {
            site.live = tally.sites.get(&slot).copied().unwrap_or_default();
        }
        if let Some(device) = site.occupied_device() {
            let bytes = device_bytes.entry(device).or_default();
            *bytes = bytes.wrapping_add(site.live.bytes);
        }
    })?;
    image.edit(|_, device: &mut DeviceRecord| {
        // Of the shards' records of one device, the first gets it all.
        device.live_bytes = device_bytes.remove(&device.key()).unwrap_or(0);
    })?;
    image.edit(|slot, pool: &mut PoolRecord| {
        pool.used_bytes = tally.pool_bytes.get(&slot).copied().unwrap_or(0)
    })
}
