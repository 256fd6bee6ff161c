//! A bounded history of the run: a fixed number of buckets of time, which double when all are used.
//!
//! Buckets close only when the tables change, so the history ends with the program's last call.

mod clock;
mod ignored;

use hipleak_recording::{Amount, BUCKETS, DeviceKey, HistoryRecord, Slot, Subject};
use rustc_hash::FxHashMap;
use zerocopy::FromZeros;

pub use clock::BucketClock;

use crate::window::{MIN_BYTES_FOR_CHARTS, Window};
use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

/// Two ticks of the coarse clock, on the slowest of the usual kernels.
const FIRST_BUCKET_NS: u64 = 8_000_000;
const MAX_RECORDS: usize = 16 << 10;
/// Sites that only come and go get a record, for the charts, if they are among the largest of a
/// bucket and few records are in use.
const LARGEST_SITES: usize = 8;
const MAX_RECORDS_FOR_CHARTS: usize = 256;

pub struct History {
    records: Table<HistoryRecord>,
    devices: FxHashMap<DeviceKey, Window>,
    start_ns: u64,
    bucket_ns: u64,
    closed: usize,
}

impl History {
    pub fn new(journal: &'static Journal) -> History {
        let records = Table::new(journal);
        History { records, devices: FxHashMap::default(), start_ns: 0, bucket_ns: FIRST_BUCKET_NS, closed: 0 }
    }

    fn bucket_end_ns(&self) -> u64 {
        self.start_ns + (self.closed as u64 + 1) * self.bucket_ns
    }

    /// How much a site must have held in this bucket to get a record for the charts.
    fn large_bytes(&self, mut sizes: Vec<u64>) -> u64 {
        sizes.retain(|&bytes| bytes >= MIN_BYTES_FOR_CHARTS);
        match sizes.len().checked_sub(LARGEST_SITES + 1) {
            _ if self.records.len() >= MAX_RECORDS_FOR_CHARTS => u64::MAX,
            Some(next_largest) => sizes.select_nth_unstable(next_largest).1.saturating_add(1),
            None => MIN_BYTES_FOR_CHARTS,
        }
    }

    /// Writes the subject's share of the open bucket. Returns its record, if it has one by now.
    fn close(
        &mut self,
        subject: Subject,
        window: &mut Window,
        live: Amount,
        is_wanted: bool,
    ) -> Tracked<Option<Slot<HistoryRecord>>> {
        if window.record.is_none() && is_wanted && self.records.len() < MAX_RECORDS {
            let (subject, start_ns, bucket_ns) = (subject.to_word(), self.start_ns, self.bucket_ns);
            let record = HistoryRecord { subject, start_ns, bucket_ns, ..HistoryRecord::new_zeroed() };
            window.record = Some(self.records.insert(record)?);
        }
        if let Some(slot) = window.record {
            let (record, bucket) = (&mut self.records[slot], self.closed);
            record.last_bytes[bucket] = live.bytes;
            record.most_bytes[bucket] = window.most_bytes;
            record.closed = bucket as u64 + 1;
        }
        Ok(window.record)
    }

    fn next_bucket(&mut self) {
        self.closed += 1;
        if self.closed == BUCKETS {
            (self.closed, self.bucket_ns) = (BUCKETS / 2, self.bucket_ns * 2);
            self.records.slots_mut().for_each(|(_, record)| *record = merged_in_pairs(record));
        }
    }
}

fn merged_in_pairs(record: &HistoryRecord) -> HistoryRecord {
    fn pairs<T: Copy + Default>(values: &[T; BUCKETS], merge: fn(T, T) -> T) -> [T; BUCKETS] {
        std::array::from_fn(|pair| {
            values.get(2 * pair..2 * pair + 2).map_or_else(T::default, |two| merge(two[0], two[1]))
        })
    }
    HistoryRecord {
        bucket_ns: record.bucket_ns * 2,
        closed: record.closed / 2,
        last_bytes: pairs(&record.last_bytes, |_, later| later),
        most_bytes: pairs(&record.most_bytes, u64::max),
        ..*record
    }
}
