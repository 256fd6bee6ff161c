//! Takes an ignored handle out of its site's past.

use hipleak_recording::{DeviceKey, HandleRecord, HistoryRecord, Slot};

use super::History;
use crate::window::Window;

impl History {
    /// The same for a device, given a shard's share of its open bucket.
    pub fn forget_on_device(&mut self, device: DeviceKey, share: &mut Window, handle: &HandleRecord) {
        let record = self.devices.get(&device).and_then(|window| window.record);
        self.forget(share, record, handle);
    }

    pub fn forget(
        &mut self,
        window: &mut Window,
        record: Option<Slot<HistoryRecord>>,
        handle: &HandleRecord,
    ) {
        let first = (handle.created_ns.saturating_sub(self.start_ns) / self.bucket_ns) as usize;
        let reduce = |bytes: &mut u64| *bytes = bytes.saturating_sub(handle.bytes);
        reduce(&mut window.most_bytes);
        let Some(record) = record.map(|slot| &mut self.records[slot]) else { return };
        for bucket in first..record.closed() {
            reduce(&mut record.last_bytes[bucket]);
            reduce(&mut record.most_bytes[bucket]);
        }
    }
}
