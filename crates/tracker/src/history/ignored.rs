//! Takes an ignored handle out of its site's past.

use hipleak_recording::journal::Slot;
use hipleak_recording::{HandleRecord, HistoryRecord};

use super::{History, Window};

impl History {
    /// A handle is in the floor of every bucket after that of its creation, and in the last and
    /// largest values of that one too.
    pub fn forget(
        &mut self,
        window: &mut Window,
        record: Option<Slot<HistoryRecord>>,
        handle: &HandleRecord,
    ) {
        let first = (handle.created_ns.saturating_sub(self.start_ns) / self.bucket_ns) as usize;
        let reduce = |bytes: &mut u64| *bytes = bytes.saturating_sub(handle.bytes);
        reduce(&mut window.most_bytes);
        if first < self.closed {
            window.floor.count = window.floor.count.saturating_sub(1);
            reduce(&mut window.floor.bytes);
        }
        let Some(record) = record.map(|slot| &mut self.records[slot]) else { return };
        for bucket in first..record.closed() {
            reduce(&mut record.last_bytes[bucket]);
            reduce(&mut record.most_bytes[bucket]);
            if bucket > first {
                record.floor_count[bucket] = record.floor_count[bucket].saturating_sub(1);
                reduce(&mut record.floor_bytes[bucket]);
            }
        }
    }
}
