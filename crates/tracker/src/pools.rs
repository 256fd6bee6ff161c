//! Each memory pool's bytes in use and high-water mark.

use std::collections::VecDeque;

use hipleak_recording::{Place, PoolRecord, Slot};
use rustc_hash::FxHashMap;

use crate::{Device, Handle, Issuer};
use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

/// The figures of this many finished pools are kept, the latest ones.
const FINISHED_POOLS: usize = 256;

pub struct Pools {
    records: Table<PoolRecord>,
    made: u64,
    defaults: FxHashMap<(Issuer, Device), Slot<PoolRecord>>,
    /// The values under which the program knows default pools.
    default_names: FxHashMap<(Issuer, Device), Handle>,
    selected: FxHashMap<(Issuer, Device), Handle>,
    finished: VecDeque<Slot<PoolRecord>>,
}

impl Pools {
    pub fn new(journal: &'static Journal) -> Pools {
        Pools {
            records: Table::new(journal),
            made: 0,
            defaults: FxHashMap::default(),
            default_names: FxHashMap::default(),
            selected: FxHashMap::default(),
            finished: VecDeque::new(),
        }
    }

    pub fn add(&mut self, created: Place, device: Device) -> Tracked<Slot<PoolRecord>> {
        self.made += 1;
        let record = PoolRecord {
            number: self.made,
            created,
            device: device.ordinal.into(),
            vendor: device.vendor as u8,
            ..PoolRecord::default()
        };
        self.records.insert(record)
    }

    pub fn default_of(&mut self, issuer: Issuer, device: Device) -> Tracked<Slot<PoolRecord>> {
        if let Some(&slot) = self.defaults.get(&(issuer, device)) {
            return Ok(slot);
        }
        let slot = self.add(Place::default(), device)?;
        self.defaults.insert((issuer, device), slot);
        Ok(slot)
    }

    pub fn name_default(&mut self, pool: Handle, device: Device) {
        self.default_names.retain(|_, name| *name != pool);
        self.default_names.insert((pool.issuer, device), pool);
    }

    pub fn device_of_default(&self, pool: Handle) -> Option<Device> {
        self.default_names.iter().find(|&(_, &name)| name == pool).map(|(&(_, device), _)| device)
    }

    /// The slot of a default pool, if anything was ever taken from it.
    pub fn used_default(&self, pool: Handle) -> Option<Slot<PoolRecord>> {
        self.defaults.get(&(pool.issuer, self.device_of_default(pool)?)).copied()
    }

    pub fn select(&mut self, pool: Handle, device: Device) {
        self.selected.insert((pool.issuer, device), pool);
    }

    pub fn selected(&self, issuer: Issuer, device: Device) -> Option<Handle> {
        self.selected.get(&(issuer, device)).copied()
    }

    pub fn number(&self, slot: Slot<PoolRecord>) -> u64 {
        self.records[slot].number
    }

    pub fn rise(&mut self, slot: Slot<PoolRecord>, bytes: u64) {
        let record = &mut self.records[slot];
        record.used_bytes = record.used_bytes.wrapping_add(bytes);
        record.high_water_bytes = record.high_water_bytes.max(record.used_bytes);
    }

    pub fn fall(&mut self, slot: Slot<PoolRecord>, bytes: u64) {
        let record = &mut self.records[slot];
        record.used_bytes = record.used_bytes.wrapping_sub(bytes);
    }

    pub fn reset_high_water(&mut self, slot: Slot<PoolRecord>) {
        self.records[slot].high_water_bytes = 0;
    }

    /// Its device goes back to the default pool. Its blocks stay live.
    pub fn destroy(&mut self, slot: Slot<PoolRecord>, pool: Handle, place: Place) {
        self.records[slot].destroyed = place;
        self.selected.retain(|_, selected| *selected != pool);
    }

    /// It is destroyed, and its last block is gone.
    pub fn retire(&mut self, slot: Slot<PoolRecord>) {
        self.finished.push_back(slot);
        if self.finished.len() > FINISHED_POOLS
            && let Some(oldest) = self.finished.pop_front()
        {
            self.records.remove(oldest);
        }
    }
}
