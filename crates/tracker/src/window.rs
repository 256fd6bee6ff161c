//! What a site or a device has been through in the open bucket of the history.

use hipleak_recording::{Amount, HistoryRecord, Slot};

pub const MIN_BYTES_FOR_CHARTS: u64 = 64 << 10;

#[derive(Default)]
pub struct Window {
    pub most_bytes: u64,
    /// It held memory when the bucket began.
    pub has_held: bool,
    pub record: Option<Slot<HistoryRecord>>,
}

impl Window {
    #[inline]
    pub fn see(&mut self, live: Amount) {
        self.most_bytes = self.most_bytes.max(live.bytes);
    }

    /// Whether a site with this window has, or may get, a part in the history.
    #[inline]
    pub fn is_charted(&self, live: Amount) -> bool {
        live.bytes > 0 || self.most_bytes >= MIN_BYTES_FOR_CHARTS || self.has_held || self.record.is_some()
    }

    pub fn restart(&mut self, live: Amount) {
        self.most_bytes = live.bytes;
    }

    /// Adds another shard's share, which starts anew at `live`.
    pub fn absorb(&mut self, share: &mut Window, live: Amount) {
        self.most_bytes = self.most_bytes.saturating_add(share.most_bytes);
        share.restart(live);
    }
}
