//! What each pool and arena has in use and has reserved, and which pools were seen only from outside.

use std::collections::BTreeMap;
use std::path::Path;

use hipleak_recording::{Allocator, DeviceRecord, Layer, Recording, SiteRecord, Subject};
use hipleak_report::{AllocatorSummary, Balance, PoolShare};

use super::{Case, blocks, caches};
use crate::libraries::pool_of;

pub fn summarize(case: &mut Case) {
    let recording = case.recording;
    let mut sites = BTreeMap::<_, Vec<&SiteRecord>>::new();
    for site in recording.sites.records().filter(|site| site.layer != Layer::RUNTIME) {
        let device = site.occupied_device().map(|device| (device.ordinal, device.vendor));
        sites.entry((site.layer, device)).or_default().push(site);
    }
    for ((layer, device), sites) in sites {
        let Some(allocator) = recording.allocators.get(&layer) else { continue };
        let find = |layer| {
            let is_it = |record: &&DeviceRecord| {
                (record.layer, Some((record.ordinal(), record.vendor))) == (layer, device)
            };
            recording.devices.records().find(is_it)
        };
        let Some(summary) = summary(allocator, &sites, find(Layer::RUNTIME), find(layer)) else { continue };
        let of_device = case.process.devices.iter_mut().find(|device| Some(device.device) == summary.device);
        if let Some((accounting, reserve)) =
            of_device.and_then(|device| device.accounting.as_mut()).zip(find(layer))
        {
            let reserved_then = reserved_around(recording, reserve, accounting.peak.time_ns);
            split(&mut accounting.peak, &summary, summary.peak_in_use_bytes.unwrap_or(0), reserved_then);
            split(&mut accounting.end, &summary, summary.in_use_bytes, summary.reserved_bytes);
        }
        case.process.allocators.push(summary);
    }
    for allocator in recording.allocators.values() {
        mention_if_unseen(case, allocator);
    }
}

/// None for mappings alone, whose memory is that of other handles.
fn summary(
    allocator: &Allocator,
    sites: &[&SiteRecord],
    in_use: Option<&DeviceRecord>,
    reserve: Option<&DeviceRecord>,
) -> Option<AllocatorSummary> {
    let sum = |figure: &dyn Fn(&SiteRecord) -> u64, is_block: bool| {
        let has_memory = |site: &&&SiteRecord| site.kind().is_some_and(|kind| kind.has_own_memory());
        let sites = sites.iter().filter(has_memory).filter(|site| site.is_block() == is_block);
        sites.map(|site| figure(site)).fold(0, u64::saturating_add)
    };
    sites.iter().any(|site| site.is_block()).then(|| AllocatorSummary {
        name: allocator.name.clone(),
        title: blocks::title(allocator),
        device: in_use.map(DeviceRecord::ordinal),
        blocks: sum(&|site| site.live.count, true),
        in_use_bytes: sum(&|site| site.live.bytes, true),
        reserved_bytes: sum(&|site| site.live.bytes, false),
        peak_in_use_bytes: in_use.map(|device| sum(&|site| site.at_peak(device).bytes, true)),
        peak_reserved_bytes: reserve.map(|reserve| reserve.peak_bytes),
    })
}

/// The most that the allocator had in the history's bucket of that time.
fn reserved_around(recording: &Recording, reserve: &DeviceRecord, time_ns: u64) -> u64 {
    let subject = Subject::Device(reserve.key()).to_word();
    let Some(history) = recording.histories.records().find(|record| record.subject == subject) else {
        return reserve.peak_bytes;
    };
    let bucket =
        |time_ns: u64| (time_ns.saturating_sub(history.start_ns) / history.bucket_ns.max(1)) as usize;
    let closed = &history.most_bytes[..history.closed()];
    // The driver gives a segment a moment before it gets its first block.
    let most = closed.iter().skip(bucket(time_ns)).take(2).copied().max();
    let is_own_peak = bucket(reserve.peak_ns).abs_diff(bucket(time_ns)) <= 1;
    if is_own_peak { reserve.peak_bytes } else { most.unwrap_or(reserve.live_bytes) }
}

fn split(balance: &mut Balance, allocator: &AllocatorSummary, in_use: u64, reserved: u64) {
    let reserved = reserved.min(balance.handles_bytes);
    if reserved > 0 {
        balance.handles_bytes -= reserved;
        balance.pools.push(PoolShare {
            allocator: allocator.name.clone(),
            title: allocator.title.clone(),
            in_use_bytes: in_use.min(reserved),
            cached_bytes: reserved.saturating_sub(in_use),
        });
    }
}

/// A report's verdict stands without a pool's inside. A check of some part of the run does not.
fn mention_if_unseen(case: &mut Case, allocator: &Allocator) {
    let Some((path, (pool, _))) = allocator.unrecognised.as_deref().zip(pool_of(&allocator.name)) else {
        return;
    };
    if has_taken_memory(case, path) {
        let text = format!(
            "hipleak saw only the outside of {}, since it does not know this build of {path}. To look inside, {}",
            pool.name, pool.how_to_look
        );
        if case.recording.is_excerpt { case.add_gap(&text) } else { case.remarks.push(text + ".") }
    }
}

/// Whether the pool in this library is in use, and has not been switched off.
fn has_taken_memory(case: &mut Case, library: &str) -> bool {
    let recording = case.recording;
    let mut sites =
        recording.sites.records().filter(|site| site.layer == Layer::RUNTIME && site.most.bytes > 0);
    sites.any(|site| {
        recording.stack(site.place.stack()).iter().any(|frame| blocks::is_in(recording, frame, library)) && {
            let stack = case.stacks.get(site.place.stack());
            let innermost = stack
                .iter()
                .find(|frame| frame.module_name().map(AsRef::as_ref) == Path::new(library).file_name());
            innermost.is_some_and(|frame| frame.function.is_none()) || caches::pool_in(&stack).is_some()
        }
    })
}
