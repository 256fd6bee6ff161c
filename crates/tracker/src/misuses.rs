//! The table of misuses, in which equal ones share a record.

use hipleak_recording::{MisuseRecord, Place, SiteSlot, Slot};
use rustc_hash::FxHashMap;

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

type Key = (Place, Option<SiteSlot>, Place, u8);

pub struct Misuses {
    records: Table<MisuseRecord>,
    slots: FxHashMap<Key, Slot<MisuseRecord>>,
    /// How many there have been, with those that were taken back.
    pub seen: u64,
}

fn key(record: &MisuseRecord) -> Key {
    (record.place, record.created.get(), record.released, record.misuse)
}

impl Misuses {
    pub fn new(journal: &'static Journal) -> Misuses {
        Misuses { records: Table::new(journal), slots: FxHashMap::default(), seen: 0 }
    }

    pub fn add(&mut self, record: MisuseRecord) -> Tracked<Slot<MisuseRecord>> {
        self.seen += 1;
        if let Some(&slot) = self.slots.get(&key(&record)) {
            self.records[slot].count += 1;
            return Ok(slot);
        }
        let slot = self.records.insert(MisuseRecord { number: self.seen, ..record })?;
        self.slots.insert(key(&record), slot);
        Ok(slot)
    }

    /// Takes back one that turned out to be none.
    pub fn retract(&mut self, slot: Slot<MisuseRecord>) {
        if self.records[slot].count > 1 {
            self.records[slot].count -= 1;
        } else {
            self.slots.remove(&key(&self.records[slot]));
            self.records.remove(slot);
        }
    }
}
