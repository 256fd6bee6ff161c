//! With `trace=1`, logs every handle's creation and end. A log that cannot go on says so in its last
//! event, and leaves the tracking alone.

use hipleak_recording::{HandleId, HandleRecord, MAX_TRACE_EVENTS, Slot, TraceRecord, read_header};

use hipleak_recording::journal::Table;
use hipleak_sys as sys;

use crate::Tracker;
use crate::shard::{HandleSlot, Shard};
use crate::shards::ShardId;

pub struct Trace {
    events: Table<TraceRecord>,
    started_boot_ns: u64,
}

impl Tracker {
    pub fn tracing(self, is_wanted: bool) -> Tracker {
        let journal = self.common.journal;
        if is_wanted && let Ok(header) = read_header(journal) {
            let trace = Trace { events: Table::new(journal), started_boot_ns: header.started_boot_ns };
            self.shards[ShardId::FIRST].lock().trace = Some(Box::new(trace));
            self.common.ledger.state.lock().keep_all_scratch_events();
        }
        self
    }
}

impl Shard {
    /// `event` is one of the flags of [`TraceRecord`].
    #[inline]
    pub fn log(&mut self, slot: HandleSlot, event: u32) {
        if self.trace.is_some() {
            self.append_to_trace(slot, event);
        }
    }

    #[cold]
    fn append_to_trace(&mut self, slot: HandleSlot, event: u32) {
        let Some(trace) = &mut self.trace else { return };
        let record = &self.handles[slot];
        let last = trace.events.len().checked_sub(1).map(|last| Slot::new(last as u32));
        // Nearly every handle's memory goes back as it ends, and one record says both.
        if let Some(last) =
            last.filter(|&last| event == TraceRecord::FREED && trace.events[last].id == record.id)
        {
            trace.events[last].flags |= event;
            return;
        }
        let was_reset = event == TraceRecord::ENDED && record.has(HandleRecord::RESET);
        let entry = TraceRecord {
            id: record.id,
            // The clock of AMD's profilers, which goes on while the machine is suspended.
            time_ns: sys::clock_ns(libc::CLOCK_BOOTTIME).saturating_sub(trace.started_boot_ns),
            handle: record.handle,
            bytes: record.bytes,
            parent: record.parent.get().map_or(HandleId::NONE, |parent| self.handles[parent].id),
            pool: record.pool.get().map_or(0, |pool| self.common.pools.lock().number(pool)),
            site: record.site,
            released: record.released,
            thread: sys::thread_id(),
            flags: if was_reset { event | TraceRecord::RESET } else { event },
        };
        if trace.events.len() == MAX_TRACE_EVENTS || trace.events.insert(entry).is_err() {
            if let Some(last) = last {
                trace.events[last].flags |= TraceRecord::LAST;
            }
            self.trace = None;
        }
    }
}
