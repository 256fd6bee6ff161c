//! Each memory pool's bytes in use and high-water mark.

use std::collections::VecDeque;

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{Place, PoolRecord};
use rustc_hash::FxHashMap;

use crate::Device;

/// The figures of this many finished pools are kept, the latest ones.
const FINISHED_POOLS: usize = 256;

pub struct Pools {
    records: Table<PoolRecord>,
    made: u64,
    defaults: FxHashMap<Device, u32>,
    /// The values under which the program knows default pools.
    default_names: FxHashMap<Device, u64>,
    selected: FxHashMap<Device, u64>,
    finished: VecDeque<u32>,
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

    pub fn add(&mut self, created: Place, device: Device) -> Tracked<u32> {
        self.made += 1;
        let record =
            PoolRecord { number: self.made, created, device: device.ordinal.into(), ..PoolRecord::default() };
        self.records.insert(record)
    }

    pub fn default_of(&mut self, device: Device) -> Tracked<u32> {
        if let Some(&slot) = self.defaults.get(&device) {
            return Ok(slot);
        }
        let slot = self.add(Place::default(), device)?;
        self.defaults.insert(device, slot);
        Ok(slot)
    }

    pub fn name_default(&mut self, pool: u64, device: Device) {
        self.default_names.retain(|_, name| *name != pool);
        self.default_names.insert(device, pool);
    }

    pub fn device_of_default(&self, pool: u64) -> Option<Device> {
        self.default_names.iter().find(|&(_, &name)| name == pool).map(|(&device, _)| device)
    }

    /// The slot of a default pool, if anything was ever taken from it.
    pub fn used_default(&self, pool: u64) -> Option<u32> {
        self.defaults.get(&self.device_of_default(pool)?).copied()
    }

    pub fn select(&mut self, pool: u64, device: Device) {
        self.selected.insert(device, pool);
    }

    pub fn selected(&self, device: Device) -> Option<u64> {
        self.selected.get(&device).copied()
    }

    pub fn number(&self, slot: u32) -> u64 {
        self.records[slot].number
    }

    pub fn rise(&mut self, slot: u32, bytes: u64) {
        let record = &mut self.records[slot];
        record.used_bytes = record.used_bytes.wrapping_add(bytes);
        record.high_water_bytes = record.high_water_bytes.max(record.used_bytes);
    }

    pub fn fall(&mut self, slot: u32, bytes: u64) {
        let record = &mut self.records[slot];
        record.used_bytes = record.used_bytes.wrapping_sub(bytes);
    }

    pub fn reset_high_water(&mut self, slot: u32) {
        self.records[slot].high_water_bytes = 0;
    }

    /// Its device goes back to the default pool. Its blocks stay live.
    pub fn destroy(&mut self, slot: u32, pool: u64, place: Place) {
        self.records[slot].destroyed = place;
        self.selected.retain(|_, selected| *selected != pool);
    }

    /// It is destroyed, and its last block is gone.
    pub fn retire(&mut self, slot: u32) {
        self.finished.push_back(slot);
        if self.finished.len() > FINISHED_POOLS
            && let Some(oldest) = self.finished.pop_front()
        {
            self.records.remove(oldest);
        }
    }
}
