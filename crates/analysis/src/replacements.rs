//! A framework's program changes its state by making new arrays and dropping the old ones. So in a
//! check, each older block that was freed makes up for one new block of about its size, or for a smaller
//! one of its line.

use std::collections::BTreeMap;

use hipleak_recording::{Check, DeviceKey, FrameId, HandleId, Layer, RawFrame, Recording, SiteSlot, StackId};
use hipleak_symbols::is_library_script;
use rustc_hash::FxHashSet;

use crate::libraries::pool_of;

/// An array may give way to one of a narrower type. Freeing a far larger one is no excuse for a leak.
const MAX_SHRINKING: u64 = 4;

/// Blocks stand in for each other only within one allocator and device.
type Home = (Layer, u8, u32);

/// The lines of some blocks, or the blocks themselves, by home and size.
type BySize<T> = BTreeMap<(Home, u64), Vec<T>>;

struct NewBlock {
    id: HandleId,
    line: Line,
}

/// The user's Python line, whoever called it, or else the whole stack.
type Line = Result<FrameId, StackId>;

/// Ignores the new handles that are the program's state or have replaced older ones.
pub fn excuse(recording: &mut Recording, check: &Check) {
    let key = |site, bytes| Some((home(recording, site)?, bytes));
    let (mut freed, mut new) = (BySize::<Line>::new(), BySize::<NewBlock>::new());
    // These are no leak, but use up what they replaced, which could otherwise hide one.
    let mut settled = Vec::new();
    for block in &check.freed {
        let Some(key) = key(block.site, block.bytes) else { continue };
        if block.id <= check.since && check.covers(block.freed) && !block.was_garbage {
            freed.entry(key).or_default().push(line(recording, block.site));
        } else if check.covers(block.id) && block.freed > check.until {
            settled.push(key);
        }
    }
    let mut excused = FxHashSet::default();
    for handle in recording.handles.records().filter(|handle| handle.is_owed_itself()) {
        if check.is_state(handle.handle, handle.bytes) {
            excused.insert(handle.id);
            settled.extend(key(handle.site, handle.bytes));
        } else if let Some(key) = key(handle.site, handle.bytes) {
            new.entry(key).or_default().push(NewBlock { id: handle.id, line: line(recording, handle.site) });
        }
    }
    let least = |(home, bytes): (Home, u64)| if rounds_up(recording, home.0) { bytes / 2 + 1 } else { bytes };
    for key in settled {
        _ = take(&mut freed, key.0, key.1..=key.1, 1) || take(&mut freed, key.0, least(key)..=u64::MAX, 1);
    }
    // Where some of one size are leaks, only their lines can tell which.
    for (key, blocks) in &mut new {
        let Some(lines) = freed.get_mut(key) else { continue };
        let is_all = lines.len() >= blocks.len();
        lines.sort_unstable();
        blocks.retain(|block| {
            let replaced = if is_all { Some(lines.len() - 1) } else { lines.binary_search(&block.line).ok() };
            replaced.inspect(|&position| _ = (lines.remove(position), excused.insert(block.id))).is_none()
        });
    }
    let mut doubtful = 0;
    for (&key, blocks) in new.iter().rev().filter(|(_, blocks)| !blocks.is_empty()) {
        if take(&mut freed, key.0, least(key)..=key.1.saturating_mul(MAX_SHRINKING), blocks.len()) {
            excused.extend(blocks.iter().map(|block| block.id));
            continue;
        }
        doubtful += freed.remove(&key).map_or(0, |lines| lines.len());
        for block in blocks {
            let mut others = freed.range_mut((key.0, least(key))..=(key.0, u64::MAX));
            let of_its_line = others.find_map(|(_, lines)| {
                lines.iter().position(|line| *line == block.line).map(|position| lines.remove(position))
            });
            excused.extend(of_its_line.map(|_| block.id));
        }
    }
    recording.narrow(|handle| !excused.contains(&handle.id));
    if doubtful > 0 {
        recording.remarks.push(format!(
            "{doubtful} of these may only have replaced older ones of the same size, which were freed meanwhile."
        ));
    }
}

/// None for all but a framework's blocks on a device. Its pinned ones come and go by themselves.
fn home(recording: &Recording, site: SiteSlot) -> Option<Home> {
    let site = recording.sites.get(site).filter(|site| site.is_block())?;
    let DeviceKey { vendor, ordinal, .. } = site.occupied_device()?;
    (!recording.allocator(site)?.is_declared).then_some((site.layer, vendor, ordinal))
}

fn line(recording: &Recording, site: SiteSlot) -> Line {
    let stack = recording.sites.get(site).map(|site| site.place.stack()).unwrap_or_default();
    let is_users = |id: &FrameId| {
        recording.interpreted_frames.get(id).is_some_and(|frame| !is_library_script(&frame.file))
    };
    let frames = recording.stack(stack).iter();
    frames
        .filter_map(|&frame| if let RawFrame::Interpreted { id } = frame { Some(id) } else { None })
        .find(is_users)
        .ok_or(stack)
}

fn rounds_up(recording: &Recording, layer: Layer) -> bool {
    let pool = recording.allocators.get(&layer).and_then(|allocator| pool_of(&allocator.name));
    pool.is_some_and(|(_, blocks)| blocks.gives_up_to_twice)
}

/// Takes out the `count` smallest of these sizes, if there are so many.
fn take(
    freed: &mut BySize<Line>,
    home: Home,
    sizes: std::ops::RangeInclusive<u64>,
    mut count: usize,
) -> bool {
    let range = (home, *sizes.start())..=(home, *sizes.end());
    let has_enough = freed.range(range.clone()).flat_map(|(_, lines)| lines).nth(count - 1).is_some();
    for (_, lines) in freed.range_mut(range).take_while(|_| has_enough) {
        let left = lines.len().saturating_sub(count);
        count -= lines.len() - left;
        lines.truncate(left);
        if count == 0 {
            break;
        }
    }
    has_enough
}
