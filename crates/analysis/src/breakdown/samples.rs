//! A device's memory at each moment that is known: its timeline's buckets, and the peaks between them.

use std::cmp::Reverse;

use hipleak_report::wording::listed;
use hipleak_report::{DeviceSummary, ProcessSummary, SiteSeries, Timeline, from_culprit, site_key};

use crate::classify::usage::merged;
use crate::totals::driver_dominates;

const MAX_BANDS: usize = 8;
/// In hundredths of the peak. Lower ones would only blur the outline.
const SMALLEST_BAND: u64 = 1;
const SMALLEST_BURST: u64 = 3;

/// Every series has a value for each of `times_ns`.
pub struct Samples<'a> {
    pub times_ns: Vec<u64>,
    pub total: Vec<u64>,
    /// They add up to `total`. Those outside pools come first, and of each sort the steadiest.
    pub bands: Vec<Band<'a>>,
    pub reserve: Option<Reserve>,
    pub driver: Option<Vec<u64>>,
    pub bursts: Vec<Burst>,
    /// The position of the program's peak.
    pub peak: usize,
    /// The same for the driver's, where that needs a sample of its own.
    pub driver_peak: Option<usize>,
}

/// What one line held.
pub struct Band<'a> {
    /// Its largest site and that one's rank by size. None for all the lines that have no band.
    pub site: Option<(&'a SiteSeries, usize)>,
    pub is_in_pool: bool,
    pub bytes: Vec<u64>,
}

/// All pools and arenas on the device together.
pub struct Reserve {
    pub title: String,
    pub reserved: Vec<u64>,
    pub cached: Vec<u64>,
    /// What the program held beside them.
    pub outside: Vec<u64>,
}

/// More was live within a bucket than at either of its ends.
pub struct Burst {
    pub from_ns: u64,
    pub to_ns: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
enum Moment {
    Start,
    EndOf(usize),
    Peak,
}

/// The moments in their order.
struct Axis {
    moments: Vec<Moment>,
    times_ns: Vec<u64>,
    peak_bucket: usize,
}

impl Axis {
    fn of(timeline: &Timeline, device: &DeviceSummary, duration_ns: u64) -> Axis {
        let (start_ns, step_ns, last) = (timeline.start_ns, timeline.bucket_ns, timeline.bytes.len() - 1);
        let start_of = |bucket: usize| start_ns.saturating_add(step_ns.saturating_mul(bucket as u64));
        let end_ns = start_of(last).saturating_add(step_ns / 10).max(duration_ns).max(device.peak_ns);
        let peak_bucket = last.min((device.peak_ns.saturating_sub(start_ns) / step_ns.max(1)) as usize);
        let mut moments = Vec::from_iter([Moment::Start].into_iter().chain((0..=last).map(Moment::EndOf)));
        moments.insert(peak_bucket + 1, Moment::Peak);
        let time = |moment: &Moment| match *moment {
            Moment::Start => start_ns,
            Moment::EndOf(bucket) => start_of(bucket + 1).min(end_ns),
            Moment::Peak => device.peak_ns.max(start_ns),
        };
        Axis { times_ns: moments.iter().map(time).collect(), moments, peak_bucket }
    }

    /// Adds a sample that repeats the one before it, and gives its position.
    fn insert(&mut self, time_ns: u64) -> usize {
        let time_ns = time_ns.max(self.times_ns[0]).min(self.times_ns[self.times_ns.len() - 1]);
        let position = self.times_ns.partition_point(|&other| other <= time_ns).max(1);
        self.times_ns.insert(position, time_ns);
        self.moments.insert(position, self.moments[position - 1]);
        position
    }

    fn series(&self, ends: &[u64], at_peak: u64) -> Vec<u64> {
        let value = |moment: &Moment| match *moment {
            Moment::Start => 0,
            Moment::EndOf(bucket) => ends.get(bucket).copied().unwrap_or(0),
            Moment::Peak => at_peak,
        };
        self.moments.iter().map(value).collect()
    }

    /// For a series that has no value of its own at the program's peak.
    fn beside_peak(&self, ends: &[u64]) -> u64 {
        let beside = ends.iter().take(self.peak_bucket + 1).skip(self.peak_bucket.saturating_sub(1));
        beside.copied().max().unwrap_or(0)
    }

    fn sum(&self, all: impl Iterator<Item = impl AsRef<[u64]>>) -> Vec<u64> {
        all.fold(self.series(&[], 0), |sum, one| combined(&sum, one.as_ref(), u64::saturating_add))
    }
}

impl<'a> Samples<'a> {
    /// None for a device without a history.
    pub fn of(process: &ProcessSummary, device: &'a DeviceSummary) -> Option<Samples<'a>> {
        let timeline = device.timeline.as_ref().filter(|timeline| !timeline.bytes.is_empty())?;
        let mut axis = Axis::of(timeline, device, process.duration_ns);
        let (driver, driver_peak) = driver_series(&mut axis, timeline, device).unzip();
        let driver_peak = driver_peak.flatten();
        let total = axis.series(&timeline.bytes, device.peak_bytes);
        let mut bands = named_bands(&axis, timeline, device);
        let reserve = reserve(&axis, process, device, timeline, &bands, &total);
        for band in &mut bands {
            band.is_in_pool &= reserve.is_some();
        }
        let outside = reserve.as_ref().map_or(&total, |reserve| &reserve.outside);
        let inside = combined(&total, outside, u64::saturating_sub);
        for (is_in_pool, all) in [(false, outside), (true, &inside)] {
            let named = bands.iter().filter(|band| band.is_in_pool == is_in_pool).map(|band| &band.bytes);
            let bytes = combined(all, &axis.sum(named), u64::saturating_sub);
            bands.extend((highest(&bytes) > 0).then_some(Band { site: None, is_in_pool, bytes }));
        }
        bands.sort_by_key(|band| band.is_in_pool);
        let peak = axis.moments.iter().position(|moment| matches!(moment, Moment::Peak))?;
        let bursts = bursts(&axis, timeline, device);
        Some(Samples { times_ns: axis.times_ns, total, bands, reserve, driver, bursts, peak, driver_peak })
    }
}

/// With the position of its peak, if that is far from the program's and worth showing.
fn driver_series(
    axis: &mut Axis,
    timeline: &Timeline,
    device: &DeviceSummary,
) -> Option<(Vec<u64>, Option<usize>)> {
    let ends = timeline.driver_bytes.as_deref()?;
    let peak = device.accounting.as_ref().map(|accounting| &accounting.peak);
    let close = peak.filter(|peak| peak.time_ns.abs_diff(device.peak_ns) <= timeline.bucket_ns);
    // Scratch comes and goes between two samples, and may be the peak.
    let apart = peak.filter(|peak| {
        close.is_none()
            && (peak.driver_bytes > highest(ends) || driver_dominates(peak.driver_bytes, device.peak_bytes))
    });
    let apart = apart.map(|peak| (axis.insert(peak.time_ns), peak.driver_bytes));
    let mut series =
        axis.series(ends, close.map_or_else(|| axis.beside_peak(ends), |peak| peak.driver_bytes));
    series[0] = ends.first().copied().unwrap_or(0);
    if let Some((position, bytes)) = apart {
        series[position] = bytes;
    }
    Some((series, apart.map(|(position, _)| position)))
}

/// The steadiest come first: at the bottom of a stack, they leave the shape of the others alone.
fn named_bands<'a>(axis: &Axis, timeline: &'a Timeline, device: &DeviceSummary) -> Vec<Band<'a>> {
    let among_holders = |site: &SiteSeries| {
        let key = (&site.call, site_key(&site.stack));
        let holder = device.peak_holders.iter().find(|holder| (&holder.call, site_key(&holder.stack)) == key);
        holder.map_or(0, |holder| holder.bytes)
    };
    let sites = timeline.sites.iter().take(MAX_BANDS);
    let sites = sites
        .map(|site| (site, axis.series(&site.bytes, site.peak_bytes.unwrap_or_else(|| among_holders(site)))));
    let mut lines = merged(
        sites.collect(),
        |(site, _)| (site.allocator.is_some(), site_key(from_culprit(&site.stack))),
        |(_, sum), (_, bytes)| *sum = combined(sum, &bytes, u64::saturating_add),
    );
    lines.retain(|(_, bytes)| highest(bytes) >= hundredths(device.peak_bytes, SMALLEST_BAND));
    let band = |(rank, (site, bytes)): (usize, (&'a SiteSeries, _))| Band {
        site: Some((site, rank)),
        is_in_pool: site.allocator.is_some(),
        bytes,
    };
    let mut bands = Vec::from_iter(lines.into_iter().enumerate().map(band));
    bands.sort_by_key(|Band { bytes, .. }| {
        let area: u128 = bytes.iter().copied().map(u128::from).sum();
        Reverse(100 * area / u128::from(highest(bytes).max(1)))
    });
    bands
}

/// None where the pools are too small to see.
fn reserve(
    axis: &Axis,
    process: &ProcessSummary,
    device: &DeviceSummary,
    timeline: &Timeline,
    bands: &[Band],
    total: &[u64],
) -> Option<Reserve> {
    let pools = &timeline.allocators;
    let reserved = pools.iter().map(|pool| &pool.reserved_bytes);
    let reserved = axis.sum(reserved.map(|ends| axis.series(ends, axis.beside_peak(ends))));
    let summaries = process.allocators.iter().filter(|pool| pool.device == Some(device.device));
    let at_peak = summaries.filter_map(|pool| pool.peak_in_use_bytes).fold(0, u64::saturating_add);
    let reserved = combined(&reserved, &axis.series(&[], at_peak), u64::max);
    let handles = axis.series(&timeline.handles_bytes, device.peak_bytes.saturating_sub(at_peak));
    // A short-lived site may have no history of its own, so the series bound each other.
    let named = |is_in_pool| {
        axis.sum(bands.iter().filter(|band| band.is_in_pool == is_in_pool).map(|band| &band.bytes))
    };
    let in_use = combined(total, &combined(&handles, &named(false), u64::max), u64::saturating_sub);
    let in_use = combined(&combined(&in_use, &reserved, u64::min), &named(true), u64::max);
    let reserved = combined(&reserved, &in_use, u64::max);
    (!pools.is_empty() && highest(&reserved) >= hundredths(device.peak_bytes, SMALLEST_BAND)).then(|| {
        Reserve {
            title: listed(pools.iter().map(|pool| pool.title.clone())),
            cached: combined(&reserved, &in_use, u64::saturating_sub),
            outside: combined(total, &in_use, u64::saturating_sub),
            reserved,
        }
    })
}

fn bursts(axis: &Axis, timeline: &Timeline, device: &DeviceSummary) -> Vec<Burst> {
    let end_ns = axis.times_ns[axis.times_ns.len() - 1];
    let start_of = |bucket: usize| {
        timeline.start_ns.saturating_add(timeline.bucket_ns.saturating_mul(bucket as u64)).min(end_ns)
    };
    let buckets = timeline.bytes.iter().zip(&timeline.most_bytes).enumerate();
    let bursts = buckets.filter_map(|(bucket, (&after, &bytes))| {
        let before = bucket.checked_sub(1).map_or(0, |earlier| timeline.bytes[earlier]);
        let is_high = bytes.saturating_sub(after.max(before)) > hundredths(device.peak_bytes, SMALLEST_BURST);
        (is_high && bucket != axis.peak_bucket).then(|| Burst {
            from_ns: start_of(bucket),
            to_ns: start_of(bucket + 1),
            bytes,
        })
    });
    bursts.collect()
}

fn combined(one: &[u64], other: &[u64], combine: fn(u64, u64) -> u64) -> Vec<u64> {
    one.iter().zip(other).map(|(&one, &other)| combine(one, other)).collect()
}

fn highest(series: &[u64]) -> u64 {
    series.iter().copied().max().unwrap_or(0)
}

fn hundredths(whole: u64, count: u64) -> u64 {
    whole / 100 * count
}
