//! Puts histories on one axis that reaches the end of the run. A history's own buckets stop at the
//! program's last creation or release, and nothing has changed since.

use hipleak_recording::{BUCKETS, HistoryRecord, Recording};

#[derive(Clone, Copy, Debug)]
pub struct Buckets {
    pub start_ns: u64,
    pub bucket_ns: u64,
    /// The last one is the bucket in which the recording ends.
    pub buckets: usize,
}

impl Buckets {
    /// None for a run that is too short to have a history.
    pub fn of(recording: &Recording) -> Option<Buckets> {
        let record = recording.histories.records().max_by_key(|record| (record.bucket_ns, record.closed))?;
        let recorded_ns = record.bucket_ns.saturating_mul(record.closed() as u64);
        let run_ns = recording.header.updated_ns.saturating_sub(record.start_ns).max(recorded_ns);
        let mut bucket_ns = record.bucket_ns.max(1);
        while run_ns / bucket_ns >= BUCKETS as u64 {
            bucket_ns *= 2;
        }
        Some(Buckets { start_ns: record.start_ns, bucket_ns, buckets: (run_ns / bucket_ns) as usize + 1 })
    }

    /// One of a record's series on this axis. `now` is its value since the record's last bucket, and
    /// `merge` joins an earlier value with a later one.
    pub fn series<T: Copy + Into<u64>>(
        &self,
        record: &HistoryRecord,
        values: &[T; BUCKETS],
        now: u64,
        merge: fn(u64, u64) -> u64,
    ) -> Vec<u64> {
        let values = &values[..record.closed()];
        let width = (self.bucket_ns / record.bucket_ns.max(1)).clamp(1, BUCKETS as u64 + 1) as usize;
        let mut parts = values.chunks(width);
        let mut next = || {
            let part = parts.next().unwrap_or_default();
            let rest = (part.len() < width).then_some(now);
            part.iter().map(|&value| value.into()).chain(rest).reduce(merge).unwrap_or(now)
        };
        (0..self.buckets).map(|_| next()).collect()
    }

    /// The bytes that were live at each bucket's end.
    pub fn last_bytes(&self, record: &HistoryRecord, now: u64) -> Vec<u64> {
        self.series(record, &record.last_bytes, now, |_, later| later)
    }
}

pub fn add_series(sum: &mut Vec<u64>, series: &[u64]) {
    sum.resize(series.len(), 0);
    for (sum, value) in sum.iter_mut().zip(series) {
        *sum = sum.saturating_add(*value);
    }
}
