//! What the driver holds on each GPU, part by part, now and at its peak.

use std::sync::Arc;

use hipleak_recording::{DriverBalance, DriverDeviceRecord, HSA_CLIENTS, Note, Slot};

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

pub type GpuSlot = Slot<DriverDeviceRecord>;

#[derive(Default)]
pub struct Gpu {
    /// Its `handles` leave out those from pools, and its `pool_reserve` is all that pools have.
    pub parts: DriverBalance,
    /// What the program has taken from pools.
    pub pooled_bytes: u64,
    pub piece_bytes: u64,
    piece_bytes_at_peak: u64,
    /// How many of its blocks have no piece, and the most that had when the driver gave another.
    pub empty_blocks: u64,
    pub most_empty_blocks: u64,
    /// Where its scratch memory starts.
    pub scratch_address: Option<u64>,
}

pub struct Gpus {
    journal: &'static Journal,
    pub records: Table<DriverDeviceRecord>,
    pub states: Vec<Gpu>,
    flags: u32,
    clients: Vec<Arc<str>>,
}

impl Gpus {
    pub fn new(journal: &'static Journal) -> Gpus {
        Gpus { journal, records: Table::new(journal), states: Vec::new(), flags: 0, clients: Vec::new() }
    }

    /// The slot of the GPU with the driver's id.
    pub fn slot(&mut self, gpu: u32) -> Tracked<GpuSlot> {
        let number = u64::from(gpu) + 1;
        if let Some((slot, _)) = self.records.slots().find(|(_, record)| record.number == number) {
            return Ok(slot);
        }
        let record = DriverDeviceRecord { number, device: -1, flags: self.flags, ..Default::default() };
        let slot = self.records.insert(record)?;
        self.states.push(Gpu::default());
        Ok(slot)
    }

    pub fn with_ordinal(&self, ordinal: i16) -> Option<GpuSlot> {
        let ordinal = u32::try_from(ordinal).ok()?;
        self.records.slots().find(|(_, record)| record.device() == Some(ordinal)).map(|(slot, _)| slot)
    }

    /// No two GPUs have one ordinal.
    #[inline]
    pub fn set_ordinal(&mut self, slot: GpuSlot, ordinal: i16) {
        if ordinal >= 0 && self.records[slot].device != i32::from(ordinal) {
            if let Some(mistaken) = self.with_ordinal(ordinal) {
                self.records[mistaken].device = -1;
            }
            self.records[slot].device = ordinal.into();
        }
    }

    /// On every GPU, those to come included.
    pub fn set_flag(&mut self, flag: u32) {
        self.flags |= flag;
        self.records.slots_mut().for_each(|(_, record)| record.flags = self.flags);
    }

    /// The id of a library that takes VRAM from HSA.
    pub fn client(&mut self, path: &Arc<str>) -> Tracked<u8> {
        const LAST: usize = HSA_CLIENTS - 1;
        if let Some(id) = self.clients.iter().position(|known| known == path) {
            return Ok(id as u8);
        }
        let id = self.clients.len();
        if id < HSA_CLIENTS {
            let path = if id < LAST { path.clone() } else { "other libraries".into() };
            self.journal.note(&Note::HsaClient { id: id as u8, path: path.to_string() })?;
            self.clients.push(path);
        }
        Ok(id.min(LAST) as u8)
    }

    /// Writes the GPU's parts to the recording. A block comes before its piece, and a piece before
    /// its handle, so of the moments with the largest total, the peak is the one that is most used.
    #[inline]
    pub fn publish(&mut self, slot: GpuSlot, now_ns: u64) {
        let (gpu, record) = (&mut self.states[slot.index()], &mut self.records[slot]);
        let pooled = gpu.pooled_bytes.min(gpu.parts.pool_reserve);
        let (handles, pool_reserve) = (gpu.parts.handles + pooled, gpu.parts.pool_reserve - pooled);
        record.now = DriverBalance { time_ns: now_ns, handles, pool_reserve, ..gpu.parts };
        let peak = (record.peak.total, record.peak.handles, gpu.piece_bytes_at_peak);
        if (record.now.total, handles, gpu.piece_bytes) >= peak {
            let is_new = (record.now.total, handles, gpu.piece_bytes) > peak;
            record.peak =
                DriverBalance { time_ns: if is_new { now_ns } else { record.peak.time_ns }, ..record.now };
            record.peak_number += 1;
            gpu.piece_bytes_at_peak = gpu.piece_bytes;
        }
    }
}
