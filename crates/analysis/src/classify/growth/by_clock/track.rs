//! The summed history of one or more sites, and what the rule makes of it.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Recording, SiteRecord};
use hipleak_report::Growth;

use super::later::Later;
use super::twelfths::{Climb, before_teardown, climb};
use crate::classify::clock::{Clock, add_series};

/// Where the count is level, a smaller rise in bytes is the drift of buffers sized to each request.
fn is_large(climb: &Climb) -> bool {
    climb.to as f64 >= 1.25 * climb.from as f64
}

#[derive(Default)]
pub struct Track {
    floor_count: Vec<u64>,
    floor_bytes: Vec<u64>,
    last_bytes: Vec<u64>,
    most_bytes: Vec<u64>,
    pub peak_count: u64,
    peak_bytes: u64,
}

impl Track {
    pub fn of<'a>(
        sites: impl IntoIterator<Item = &'a SiteRecord>,
        recording: &Recording,
        clock: Clock,
    ) -> Track {
        let mut track = Track::default();
        for site in sites {
            let has_memory = site.kind().is_some_and(Kind::has_own_memory);
            track.peak_count = track.peak_count.saturating_add(site.most.count);
            track.peak_bytes = track.peak_bytes.saturating_add(if has_memory { site.most.bytes } else { 0 });
            let Some(record) = site.history.slot().and_then(|slot| recording.histories.get(slot)) else {
                continue;
            };
            add_series(
                &mut track.floor_count,
                &clock.series(record, &record.floor_count, site.live.count, u64::min),
            );
            if has_memory {
                let now = site.live.bytes;
                add_series(&mut track.floor_bytes, &clock.series(record, &record.floor_bytes, now, u64::min));
                add_series(&mut track.most_bytes, &clock.series(record, &record.most_bytes, now, u64::max));
                add_series(&mut track.last_bytes, &clock.last_bytes(record, now));
            }
        }
        let later = Later::of(clock);
        for series in
            [&mut track.floor_count, &mut track.floor_bytes, &mut track.last_bytes, &mut track.most_bytes]
        {
            later.stretch(series);
        }
        // The floors miss a first release in the bucket of the peak, after which the runtime may wait long.
        let teardown = before_teardown(&track.most_bytes);
        if track.most_bytes.get(teardown).is_some_and(|&most| most == track.floor_bytes[teardown]) {
            for floors in [&mut track.floor_count, &mut track.floor_bytes] {
                floors.iter_mut().skip(teardown).for_each(|floor| *floor = 0);
            }
        }
        track
    }

    /// How many more handles it has kept at some time than it did after the start-up.
    pub fn kept_later(&self) -> u64 {
        let later = self.floor_count.get(self.floor_count.len() / 12..).unwrap_or_default();
        later.iter().max().zip(later.first()).map_or(0, |(most, first)| most - first)
    }

    pub fn has_kept_any(&self) -> bool {
        self.floor_count.iter().any(|&count| count > 0)
    }

    /// Without the time until the device is full.
    pub fn growth(&self, clock: Clock) -> Option<Growth> {
        let count = climb(&self.floor_count, clock.bucket_ns);
        let is_telling =
            |bytes: &Climb| count.is_some() || bytes.is_unbroken || is_large(bytes) && self.peak_count <= 2;
        let bytes =
            climb(&self.floor_bytes, clock.bucket_ns).filter(is_telling).or_else(|| self.outgrown(clock));
        let buckets = count.or(bytes)?.buckets;
        let count_per_second = count.map_or(0.0, |count| count.per_second);
        // Churn of many sizes can hide a rise in bytes that the count shows.
        let estimate = || count_per_second * self.peak_bytes as f64 / self.peak_count.max(1) as f64;
        Some(Growth {
            count_per_second,
            bytes_per_second: bytes.map_or_else(estimate, |bytes| bytes.per_second),
            duration_ns: clock.bucket_ns.saturating_mul(buckets as u64),
            peak_count: self.peak_count,
            peak_bytes: self.peak_bytes,
            ..Growth::default()
        })
    }

    /// A block that is freed and at once made larger has a floor of nothing, but is nearly always live.
    fn outgrown(&self, clock: Clock) -> Option<Climb> {
        let climb = climb(&self.most_bytes, clock.bucket_ns).filter(|_| self.peak_count <= 2)?;
        let live = self.last_bytes.iter().take(climb.buckets).filter(|&&bytes| bytes > 0).count();
        (2 * live > climb.buckets && is_large(&climb)).then_some(climb)
    }
}
