//! Growth in a recording of release 0.1, which has no count of work: whether a site's floor rises
//! through the twelfths of the run's time. It gives that release's findings, so never tune it.

use hipleak_recording::kind::Kind;
use hipleak_recording::{HistoryRecord, Recording, SiteSlot};
use hipleak_report::Growth;

use super::room::Room;
use crate::classify::clock::{Buckets, add_series};

pub struct ByClock<'a> {
    recording: &'a Recording,
    clock: Buckets,
    /// The buckets of the warm-up. The rest is stretched to the length of the whole.
    skipped: usize,
}

#[derive(Clone, Copy)]
struct Climb {
    /// Before the teardown.
    buckets: usize,
    per_second: f64,
    is_large: bool,
    is_unbroken: bool,
}

impl ByClock<'_> {
    pub fn of(recording: &Recording) -> Option<ByClock<'_>> {
        let clock = Buckets::of(recording)?;
        let warm_up_ns =
            recording.end_of_warm_up().map_or(0, |end| end.time_ns.saturating_sub(clock.start_ns));
        let skipped = (warm_up_ns.div_ceil(clock.bucket_ns) as usize).min(clock.buckets - 1);
        Some(ByClock { recording, clock, skipped })
    }

    pub fn growth(&self, slots: &[SiteSlot]) -> Option<Growth> {
        let sites = || slots.iter().filter_map(|&slot| self.recording.sites.get(slot));
        let site = sites().next()?;
        let has_memory = site.kind().is_some_and(Kind::has_own_memory);
        let peak_count = sites().map(|site| site.most.count).fold(0, u64::saturating_add);
        let peak_bytes =
            sites().filter(|_| has_memory).map(|site| site.most.bytes).fold(0, u64::saturating_add);
        let [floor_count, floor_bytes, last_bytes, most_bytes] = self.series(slots);

        let count = self.climb(&floor_count);
        let is_telling =
            |bytes: &Climb| count.is_some() || bytes.is_unbroken || bytes.is_large && peak_count <= 2;
        let has_outgrown = |size: &Climb| {
            let live = last_bytes.iter().take(size.buckets).filter(|&&bytes| bytes > 0).count();
            peak_count <= 2 && 2 * live > size.buckets && size.is_large
        };
        let bytes =
            self.climb(&floor_bytes).filter(is_telling).or(self.climb(&most_bytes).filter(has_outgrown));
        let count_per_second = count.map_or(0.0, |count| count.per_second);
        let estimate = count_per_second * peak_bytes as f64 / peak_count.max(1) as f64;
        let bytes_per_second = bytes.map_or(estimate, |bytes| bytes.per_second);
        Some(Growth {
            count_per_second,
            bytes_per_second,
            duration_ns: self.bucket_ns().saturating_mul(count.or(bytes)?.buckets as u64),
            seconds_to_full: Room::for_site(self.recording, site)
                .and_then(|room| room.lasts(bytes_per_second)),
            peak_count,
            peak_bytes,
            ..Growth::default()
        })
    }

    /// How many more handles they kept at some time than after the start-up.
    pub fn kept_later(&self, slots: &[SiteSlot]) -> u64 {
        let [floors, ..] = self.series(slots);
        let later = &floors[floors.len() / 12..];
        later.iter().max().zip(later.first()).map_or(0, |(most, first)| most - first)
    }

    /// Of places in the order of their first use, those that kept anything or were too young to.
    pub fn keepers(&self, places: Vec<Vec<SiteSlot>>) -> Vec<Vec<SiteSlot>> {
        let keeps = |slots: &Vec<SiteSlot>| self.series(slots)[0].iter().any(|&count| count > 0);
        let young = places.iter().rposition(keeps).map_or(0, |last| last + 1);
        let is_wanted =
            |(at, slots): &(usize, Vec<SiteSlot>)| (young..young + 1024).contains(at) || keeps(slots);
        places.into_iter().enumerate().filter(is_wanted).map(|(_, slots)| slots).collect()
    }

    fn bucket_ns(&self) -> u64 {
        let Buckets { bucket_ns, buckets, .. } = self.clock;
        ((u128::from(bucket_ns) * (buckets - self.skipped) as u128 / buckets as u128) as u64).max(1)
    }

    /// The sites' summed floors of count and bytes, their last bytes and their most.
    fn series(&self, slots: &[SiteSlot]) -> [Vec<u64>; 4] {
        let (clock, mut sums) = (self.clock, <[Vec<u64>; 4]>::default());
        for site in slots.iter().filter_map(|&slot| self.recording.sites.get(slot)) {
            let Some(past) = self.recording.histories.follow(site.history) else {
                continue;
            };
            let HistoryRecord { floor_count, floor_bytes, most_bytes, .. } = past;
            add_series(&mut sums[0], &clock.series(past, floor_count, site.live.count, u64::min));
            if site.kind().is_some_and(Kind::has_own_memory) {
                add_series(&mut sums[1], &clock.series(past, floor_bytes, site.live.bytes, u64::min));
                add_series(&mut sums[2], &clock.last_bytes(past, site.live.bytes));
                add_series(&mut sums[3], &clock.series(past, most_bytes, site.live.bytes, u64::max));
            }
        }
        let source = |bucket: usize| self.skipped + bucket * (clock.buckets - self.skipped) / clock.buckets;
        let mut sums: [Vec<u64>; 4] =
            sums.map(|sum| (0..sum.len()).map(|bucket| sum[source(bucket)]).collect());
        let teardown = before_teardown(&sums[3]);
        if sums[3].get(teardown).is_some_and(|&most| most == sums[1][teardown]) {
            sums[..2].iter_mut().for_each(|floors| floors[teardown..].fill(0));
        }
        sums
    }

    fn climb(&self, series: &[u64]) -> Option<Climb> {
        let (buckets, bucket_ns) = (before_teardown(series), self.bucket_ns());
        if 3 * buckets < 2 * series.len()
            || buckets < 12
            || bucket_ns.saturating_mul(buckets as u64) < 200_000_000
        {
            return None;
        }
        let start = |twelfth: usize| twelfth * buckets / 12;
        let least = |values: &[u64]| values.iter().copied().min().unwrap_or(0);
        let lows: [u64; 12] =
            std::array::from_fn(|twelfth| least(&series[start(twelfth)..start(twelfth + 1)]));
        let kept: [u64; 12] = std::array::from_fn(|twelfth| least(&lows[twelfth..]));
        let rise = |from: usize, to: usize| (kept[to] - kept[from]) as f64;
        let rises = |from: usize| kept[from..].windows(2).filter(|pair| pair[1] > pair[0]).count();
        let given_back: f64 = lows.iter().zip(kept).map(|(low, kept)| (low - kept) as f64).sum();
        let (early, middle, late) = (rise(2, 5), rise(5, 8), rise(8, 11));
        let goes_on = rise(9, 11) > 0.0 && (late >= 0.45 * early || late >= 0.75 * middle && rises(5) == 6);
        (rises(0) >= 7 && rise(1, 11) > 4.0 * given_back && goes_on).then(|| Climb {
            buckets,
            per_second: rise(5, 11) / ((start(11) - start(5)) as f64 * bucket_ns as f64 / 1e9),
            is_large: kept[11] as f64 >= 1.25 * kept[1] as f64,
            is_unbroken: rises(0) == 11,
        })
    }
}

/// How many buckets lie before the final fall, after which the series never rises again.
fn before_teardown(series: &[u64]) -> usize {
    let last_rise = series.windows(2).rposition(|pair| pair[1] > pair[0]).map_or(0, |position| position + 1);
    let fall = series[last_rise..].windows(2).position(|pair| pair[1] < pair[0]);
    fall.map_or(series.len(), |position| last_rise + position + 1)
}
