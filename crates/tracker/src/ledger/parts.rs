//! Which calls caused the VRAM that is not the program's handles: now, and at each GPU's peak.

use std::cmp::Reverse;

use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{Amount, DriverMoment, Part, PartRecord, PartShare, Place, Slot};
use rustc_hash::FxHashMap;

use super::Ledger;
use super::gpus::GpuSlot;

pub struct PartShares {
    journal: &'static Journal,
    records: Table<PartRecord>,
    slots: FxHashMap<(GpuSlot, Part, Place), Slot<PartRecord>>,
}

impl PartShares {
    pub fn new(journal: &'static Journal) -> PartShares {
        PartShares { journal, records: Table::new(journal), slots: FxHashMap::default() }
    }

    fn record(&mut self, key @ (gpu, part, place): (GpuSlot, Part, Place)) -> Option<&mut PartRecord> {
        if !self.slots.contains_key(&key) {
            let record = PartRecord { part: part as u64 + 1, place, gpu, ..Default::default() };
            let slot = self.records.insert(record).inspect_err(|&trouble| self.journal.flag(trouble)).ok()?;
            self.slots.insert(key, slot);
        }
        Some(&mut self.records[self.slots[&key]])
    }
}

impl Ledger {
    /// The changes wrap, so that they can be negative.
    pub(super) fn shift_share(&mut self, gpu: GpuSlot, part: Part, place: Place, count: u64, bytes: u64) {
        let peak_number = self.gpus.records[gpu].peak_number;
        let Some(share) = self.shares.record((gpu, part, place)) else { return };
        if share.saved_peak != peak_number {
            (share.saved, share.saved_peak) = (share.live, peak_number);
        }
        share.live = Amount {
            count: share.live.count.wrapping_add(count),
            bytes: share.live.bytes.wrapping_add(bytes),
        };
    }

    pub fn moment(&self, ordinal: i16) -> DriverMoment {
        let Some(gpu) = self.gpus.with_ordinal(ordinal) else { return DriverMoment::default() };
        let mut shares = Vec::from_iter(self.shares.records.slots().filter(|(_, share)| share.gpu == gpu));
        shares.sort_by_key(|(_, share)| Reverse(share.live.bytes.cast_signed()));
        let mut moment = DriverMoment { balance: self.gpus.records[gpu].now, ..DriverMoment::default() };
        for (kept, (slot, share)) in moment.shares.iter_mut().zip(shares) {
            *kept = PartShare { part: Some(slot).into(), unused: 0, live: share.live };
        }
        moment
    }
}
