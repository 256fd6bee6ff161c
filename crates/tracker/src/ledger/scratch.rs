//! Each queue's scratch memory, and the latest events.

use std::collections::VecDeque;

use hipleak_recording::{ScratchOperation, ScratchRecord, Slot};
use rustc_hash::FxHashMap;

use super::ScratchEvent;
use super::gpus::{GpuSlot, Gpus};
use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

struct Queue {
    id: u32,
    gpu: GpuSlot,
    /// The main area and the alternate one.
    bytes: [u64; 2],
}

pub struct Scratch {
    records: Table<ScratchRecord>,
    count: u64,
    /// The slots of the events, oldest first. It stays empty where all are kept.
    latest: VecDeque<Slot<ScratchRecord>>,
    pub limit: Option<usize>,
    /// By the address of the ring.
    queues: FxHashMap<u64, Queue>,
}

impl Scratch {
    pub fn new(journal: &'static Journal) -> Scratch {
        Scratch {
            records: Table::new(journal),
            count: 0,
            latest: VecDeque::new(),
            limit: Some(hipleak_recording::KEPT_SCRATCH_EVENTS),
            queues: FxHashMap::default(),
        }
    }

    pub fn add_queue(&mut self, id: u32, gpu: GpuSlot, ring: u64) {
        self.queues.insert(ring, Queue { id, gpu, bytes: [0; 2] });
    }

    /// Before ROCm 7, no event tells that a queue's scratch ends with it.
    pub fn remove_queue(&mut self, id: u32, gpus: &mut Gpus) {
        for (_, queue) in self.queues.extract_if(|_, queue| queue.id == id) {
            gpus.records[queue.gpu].scratch_bytes -= queue.bytes[0] + queue.bytes[1];
        }
    }

    pub fn add(&mut self, event: ScratchEvent, end_ns: u64, gpus: &mut Gpus) -> Tracked {
        self.count += 1;
        let mut record = ScratchRecord {
            number: self.count,
            start_ns: end_ns.saturating_sub(event.duration_ns),
            duration_ns: event.duration_ns,
            bytes: event.bytes,
            queue: event.queue,
            device_bytes: 0,
            thread: event.thread,
            device: -1,
            operation: event.operation as u8,
            flags: event.flags,
        };
        if let Some(queue) = self.queues.get_mut(&event.ring) {
            let gpu = &mut gpus.records[queue.gpu];
            let area = &mut queue.bytes[usize::from(event.flags & ScratchRecord::ALTERNATE != 0)];
            let before = std::mem::replace(area, event.bytes);
            gpu.scratch_bytes = gpu.scratch_bytes - before + event.bytes;
            gpu.scratch_peak_bytes = gpu.scratch_peak_bytes.max(gpu.scratch_bytes);
            match event.operation {
                ScratchOperation::Allocate => {
                    gpu.scratch_allocations += 1;
                    gpu.scratch_use_once += u64::from(record.is_use_once());
                }
                ScratchOperation::Free => (gpu.scratch_frees, record.bytes) = (gpu.scratch_frees + 1, before),
                ScratchOperation::Reclaim => {
                    (gpu.scratch_reclaims, record.bytes) = (gpu.scratch_reclaims + 1, before)
                }
            }
            (record.device, record.device_bytes) = (gpu.device as i16, gpu.scratch_bytes);
        }
        if Some(self.latest.len()) == self.limit
            && let Some(oldest) = self.latest.pop_front()
        {
            self.records.remove(oldest);
        }
        let slot = self.records.insert(record)?;
        self.latest.extend(self.limit.map(|_| slot));
        Ok(())
    }
}
