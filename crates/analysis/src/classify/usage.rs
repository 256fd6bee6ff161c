//! Who held the memory: at each device's peak, over time, and when it ran out.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, DeviceRecord, FailureRecord, HistoryRecord, Recording, SiteRecord, Subject};
use hipleak_report::{
    Holding, Keepers, OutOfMemory, ReserveSeries, SiteSeries, Timeline, from_culprit, site_key,
};
use rustc_hash::{FxHashMap, FxHashSet};
use zerocopy::FromZeros;

use super::clock::{Buckets, add_series};
use super::keepers::collector_note;
use super::{Case, blocks};

/// More than any machine has. Each costs a pass over the sites.
pub const MAX_DEVICES: usize = 128;
const MAX_PEAK_HOLDERS: usize = 10_000;
const MAX_TIMELINE_SITES: usize = 8;
/// An unrolled loop makes many stacks of one site, which merge once they are named.
const MAX_TIMELINE_STACKS: usize = 64;

pub fn describe(case: &mut Case) {
    let recording = case.recording;
    for position in 0..case.process.devices.len().min(MAX_DEVICES) {
        let summary = &mut case.process.devices[position];
        let Some(device) = recording.device(summary.device) else {
            summary.timeline = super::accounting::timeline(recording, summary);
            continue;
        };
        let at_peak = sites_on(recording, device)
            .map(|site| (site, site.at_peak(device), site.collected_since_peak(device), Keepers::default()));
        let holders = holdings(case, at_peak.collect());
        case.process.devices[position].collector_note = collector_note(&holders, device.peak_bytes);
        case.process.devices[position].peak_holders = holders;
        case.process.devices[position].timeline = timeline(case, device);
    }
    super::parts::describe_peaks(case);
    let mut failures: Vec<_> = recording.failures.records().collect();
    failures.sort_by_key(|failure| Reverse((failure.number, failure.last_ns)));
    let mut failures: Vec<_> =
        failures.into_iter().filter_map(|failure| out_of_memory(case, failure)).collect();
    // Before a pool gives up it tries the runtime, which is the same failure.
    let line = |failure: &OutOfMemory| (failure.device, site_key(from_culprit(&failure.stack)));
    let of_pools: FxHashSet<_> =
        failures.iter().filter(|failure| failure.allocator.is_some()).map(line).collect();
    failures.retain(|failure| failure.allocator.is_some() || !of_pools.contains(&line(failure)));
    case.process.out_of_memory = merged(
        failures,
        |failure: &OutOfMemory| (failure.device, failure.call.clone(), site_key(&failure.stack)),
        |latest, earlier| {
            latest.count = latest.count.saturating_add(earlier.count);
            latest.first_ns = latest.first_ns.min(earlier.first_ns);
        },
    );
}

fn sites_on<'a>(recording: &'a Recording, device: &DeviceRecord) -> impl Iterator<Item = &'a SiteRecord> {
    let device = Some(device.key());
    recording.sites.records().filter(move |site| site.occupied_device() == device)
}

/// A site, what it held, how many of those bytes the collector later freed, and what kept them.
type Held<'a> = (&'a SiteRecord, Amount, u64, Keepers);

/// Largest first, with equal sites merged.
fn holdings(case: &mut Case, mut sites: Vec<Held>) -> Vec<Holding> {
    sites.retain(|(_, held, ..)| held.bytes > 0);
    sites.sort_by_key(|(_, held, ..)| Reverse(held.bytes));
    let named = sites.into_iter().take(MAX_PEAK_HOLDERS).filter_map(
        |(site, Amount { count, bytes }, collected, keepers)| {
            let (call, stack) = (case.call(site.place), case.stacks.get(site.place.stack()));
            let (allocator, stack) =
                (blocks::allocator_name(case.recording, site), blocks::without_native_frames(site, stack));
            Some(Holding {
                kind: site.kind()?,
                call,
                allocator,
                count,
                bytes,
                stack,
                collected_bytes: collected.min(bytes),
                keepers,
            })
        },
    );
    let mut holdings = merged(
        named.collect(),
        |holding: &Holding| {
            (holding.kind, holding.call.clone(), holding.allocator.clone(), site_key(&holding.stack))
        },
        |total, other| {
            total.count = total.count.saturating_add(other.count);
            total.bytes = total.bytes.saturating_add(other.bytes);
            total.collected_bytes = total.collected_bytes.saturating_add(other.collected_bytes);
            total.keepers.absorb(other.keepers);
        },
    );
    holdings.sort_by_key(|holding| Reverse(holding.bytes));
    holdings
}

fn out_of_memory(case: &mut Case, failure: &FailureRecord) -> Option<OutOfMemory> {
    let sites = &case.recording.sites;
    let holders = failure.holders.iter().filter_map(|holder| {
        let (slot, collected) = (holder.site.get()?, u64::from(holder.collected_kib) << 10);
        Some((sites.get(slot)?, holder.live, collected, case.searches.at_failure(slot, failure)))
    });
    let holders = holdings(case, holders.collect());
    let (kind, mut stack) = (Kind::from_repr(failure.kind)?, case.stacks.get(failure.place.stack()));
    if matches!(kind, Kind::Scratch | Kind::Runtime) {
        stack = super::parts::outside_runtime(&stack, case.recording).0;
    }
    let (driver, driver_holders) = super::parts::at_failure(case, failure);
    Some(OutOfMemory {
        kind,
        call: case.call(failure.place),
        device: u32::try_from(failure.device).ok(),
        count: failure.count,
        requested_bytes: failure.requested_bytes,
        live_bytes: failure.live_bytes,
        first_ns: failure.first_ns,
        last_ns: failure.last_ns,
        fatal: is_fatal(case, failure),
        allocator: case.recording.allocators.get(&failure.pool.allocator).map(|pool| pool.name.clone()),
        pool: blocks::pool_use(case.recording, failure),
        stack,
        driver,
        driver_holders,
        collector_note: collector_note(&holders, failure.live_bytes),
        holders,
    })
}

fn is_fatal(case: &Case, failure: &FailureRecord) -> bool {
    let (recording, is_later) = (case.recording, |time_ns| time_ns > failure.last_ns);
    let has_failed = case.process.exit_code != Some(0) && !recording.is_in_mid_run();
    // A program that got its memory at a second try went on, and ended of something else.
    let is_served_later = |site: &SiteRecord| {
        failure.number > 0 && site.occupied_device().is_some() && site.activity.last.calls > failure.last_call
    };
    has_failed
        && !recording.failures.records().any(|other| other.number > failure.number || is_later(other.last_ns))
        && !recording.sites.records().any(is_served_later)
        && !recording.devices_in_use().any(|device| is_later(device.peak_ns))
        && !recording.handles.records().any(|handle| is_later(handle.created_ns))
}

fn timeline(case: &mut Case, device: &DeviceRecord) -> Option<Timeline> {
    let recording = case.recording;
    let clock = Buckets::of(recording)?;
    let subject = Subject::Device(device.key()).to_word();
    let blank = blank_history(recording)?;
    let total = recording.histories.records().find(|record| record.subject == subject).unwrap_or(&blank);
    let mut most_bytes = clock.series(total, &total.most_bytes, device.live_bytes, u64::max);
    // The peak may lie in the bucket that was still open.
    let peak_bucket = device.peak_ns.saturating_sub(clock.start_ns) / clock.bucket_ns;
    most_bytes[(peak_bucket as usize).min(clock.buckets - 1)] = device.peak_bytes;

    let height = |bytes: &[u64], at_peak: u64| bytes.iter().copied().fold(at_peak, u64::max);
    let series = sites_on(recording, device).filter_map(|site| {
        let at_peak = site.at_peak(device).bytes;
        let history = recording.histories.follow(site.history);
        let history = history.or((at_peak > 0 && !site.is_ignored()).then_some(&blank))?;
        // A site may make the peak, and have nothing at any bucket's end.
        Some((site, history, at_peak, height(&clock.last_bytes(history, site.live.bytes), at_peak)))
    });
    let mut largest: Vec<_> = series.filter(|&(.., height)| height > 0).collect();
    largest.sort_by_key(|&(.., height)| Reverse(height));
    let mut handles_bytes = vec![0; clock.buckets];
    for (site, history, ..) in largest.iter().filter(|(site, ..)| !site.is_block()) {
        add_series(&mut handles_bytes, &clock.last_bytes(history, site.live.bytes));
    }
    let named = largest.into_iter().take(MAX_TIMELINE_STACKS).filter_map(|(site, history, at_peak, _)| {
        let bytes = clock.last_bytes(history, site.live.bytes);
        let (call, stack) = (case.call(site.place), case.stacks.get(site.place.stack()));
        let (allocator, stack) = (blocks::allocator_name(recording, site), blocks::from_line(site, stack));
        Some((SiteSeries { kind: site.kind()?, call, allocator, stack, bytes, peak_bytes: None }, at_peak))
    });
    let mut sites = merged(
        named.collect(),
        |(series, _): &(SiteSeries, u64)| {
            (series.kind, series.call.clone(), series.allocator.clone(), site_key(&series.stack))
        },
        |(total, total_at_peak), (other, at_peak)| {
            add_series(&mut total.bytes, &other.bytes);
            *total_at_peak = total_at_peak.saturating_add(at_peak);
        },
    );
    sites.sort_by_cached_key(|(series, at_peak)| Reverse(height(&series.bytes, *at_peak)));
    let sites = sites
        .into_iter()
        .take(MAX_TIMELINE_SITES)
        .map(|(series, at_peak)| SiteSeries { peak_bytes: Some(at_peak), ..series })
        .collect();
    let bytes = clock.last_bytes(total, device.live_bytes);
    let driver_bytes = super::accounting::series(recording, device.ordinal(), clock);
    let reserves = recording.devices.records().filter(|reserve| reserve.ordinal() == device.ordinal());
    let reserves = reserves.filter_map(|reserve| {
        let title = blocks::title(recording.allocators.get(&reserve.key().layer)?);
        let subject = Subject::Device(reserve.key()).to_word();
        let history =
            recording.histories.records().find(|record| record.subject == subject).unwrap_or(&blank);
        Some(ReserveSeries { title, reserved_bytes: clock.last_bytes(history, reserve.live_bytes) })
    });
    let allocators: Vec<_> = reserves.take(MAX_TIMELINE_SITES).collect();
    let handles_bytes = if allocators.is_empty() { Vec::new() } else { handles_bytes };
    let Buckets { start_ns, bucket_ns, .. } = clock;
    Some(Timeline { start_ns, bucket_ns, bytes, most_bytes, driver_bytes, sites, allocators, handles_bytes })
}

/// For what was first used after the last bucket closed, and so has no record: nothing until then.
pub fn blank_history(recording: &Recording) -> Option<HistoryRecord> {
    let latest = recording.histories.records().max_by_key(|record| (record.bucket_ns, record.closed))?;
    let HistoryRecord { start_ns, bucket_ns, closed, .. } = *latest;
    Some(HistoryRecord { start_ns, bucket_ns, closed, ..HistoryRecord::new_zeroed() })
}

/// Folds each item into the first one with its key.
pub fn merged<T, K: Eq + std::hash::Hash>(
    items: Vec<T>,
    key: impl Fn(&T) -> K,
    absorb: impl Fn(&mut T, T),
) -> Vec<T> {
    let (mut kept, mut positions) = (Vec::new(), FxHashMap::default());
    for item in items {
        match positions.entry(key(&item)) {
            Entry::Occupied(position) => absorb(&mut kept[*position.get()], item),
            Entry::Vacant(position) => {
                position.insert(kept.len());
                kept.push(item);
            }
        }
    }
    kept
}
