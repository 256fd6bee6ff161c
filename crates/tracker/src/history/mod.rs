//! A bounded history of the run: a fixed number of buckets of time, which double when all are used.
//!
//! Buckets close only when the tables change, so the history ends with the program's last call.

mod clock;
mod ignored;

use hipleak_recording::{Amount, BUCKETS, DeviceKey, HistoryRecord, Note, Subject};
use rustc_hash::FxHashMap;
use zerocopy::FromZeros;

pub use clock::Clock;

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Slot, Table};

/// Two ticks of the coarse clock, on the slowest of the usual kernels.
const FIRST_BUCKET_NS: u64 = 8_000_000;
const MAX_RECORDS: usize = 16 << 10;
/// Sites that only come and go get a record, for the charts, if they are among the largest of a
/// bucket and few records are in use.
const LARGEST_SITES: usize = 8;
const MAX_RECORDS_FOR_CHARTS: usize = 256;
const MIN_BYTES_FOR_CHARTS: u64 = 64 << 10;
/// A site with a block or two gets a record once it has outgrown itself in this many buckets.
const RAISES: u8 = 4;

/// What a subject has been through in the open bucket.
#[derive(Default)]
pub struct Window {
    floor: Amount,
    most_bytes: u64,
    most_bytes_before: u64,
    raises: u8,
    record: Option<Slot<HistoryRecord>>,
}

impl Window {
    #[inline]
    pub fn see(&mut self, live: Amount) {
        self.floor =
            Amount { count: self.floor.count.min(live.count), bytes: self.floor.bytes.min(live.bytes) };
        self.most_bytes = self.most_bytes.max(live.bytes);
    }

    fn restart(&mut self, live: Amount) {
        (self.floor, self.most_bytes) = (live, live.bytes);
    }

    /// Adds another shard's share, which starts anew at `live`.
    fn absorb(&mut self, share: &mut Window, live: Amount) {
        self.floor = self.floor.plus(share.floor);
        self.most_bytes = self.most_bytes.saturating_add(share.most_bytes);
        share.restart(live);
    }

    fn may_grow(&self, most_count: u64) -> bool {
        self.floor.count > 0 || most_count <= 2 && self.raises >= RAISES
    }
}

pub struct History {
    journal: &'static Journal,
    records: Table<HistoryRecord>,
    devices: FxHashMap<DeviceKey, Window>,
    start_ns: u64,
    bucket_ns: u64,
    closed: usize,
    is_full: bool,
}

impl History {
    pub fn new(journal: &'static Journal) -> History {
        let records = Table::new(journal);
        History {
            journal,
            records,
            devices: FxHashMap::default(),
            start_ns: 0,
            bucket_ns: FIRST_BUCKET_NS,
            closed: 0,
            is_full: false,
        }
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
        if window.record.is_none() && is_wanted {
            window.record = self.add_record(subject)?;
        }
        if let Some(slot) = window.record {
            let (record, bucket) = (&mut self.records[slot], self.closed);
            record.floor_count[bucket] = window.floor.count.try_into().unwrap_or(u32::MAX);
            record.floor_bytes[bucket] = window.floor.bytes;
            record.last_bytes[bucket] = live.bytes;
            record.most_bytes[bucket] = window.most_bytes;
            record.closed = bucket as u64 + 1;
        }
        if window.most_bytes > window.most_bytes_before {
            window.most_bytes_before = window.most_bytes;
            window.raises = window.raises.saturating_add(1);
        }
        Ok(window.record)
    }

    fn add_record(&mut self, subject: Subject) -> Tracked<Option<Slot<HistoryRecord>>> {
        if self.records.len() < MAX_RECORDS {
            let (subject, start_ns, bucket_ns) = (subject.to_word(), self.start_ns, self.bucket_ns);
            let record = HistoryRecord { subject, start_ns, bucket_ns, ..HistoryRecord::new_zeroed() };
            return self.records.insert(record).map(Some);
        }
        if !std::mem::replace(&mut self.is_full, true) {
            let text = format!(
                "More than {MAX_RECORDS} sites keep handles, and the later ones are not judged for growth"
            );
            self.journal.note(&Note::Remark { text })?;
        }
        Ok(None)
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
        floor_count: pairs(&record.floor_count, u32::min),
        floor_bytes: pairs(&record.floor_bytes, u64::min),
        last_bytes: pairs(&record.last_bytes, |_, later| later),
        most_bytes: pairs(&record.most_bytes, u64::max),
        ..*record
    }
}
