//! Notes the time of every so many calls, in a process that shares memory with others.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_recording::journal::Journal;
use hipleak_recording::layout::Tag;
use hipleak_recording::{Pace, Tracked};

pub struct PaceLog {
    journal: &'static Journal,
    strides: AtomicU64,
    entries: &'static [[AtomicU64; 2]],
}

impl PaceLog {
    pub fn new(journal: &'static Journal) -> Tracked<PaceLog> {
        let entries = journal.words(Tag::Pace, 2 * Pace::ENTRIES)?.as_chunks().0;
        Ok(PaceLog { journal, strides: 0.into(), entries })
    }

    /// A thread has made another [`Pace::STRIDE`] calls. It takes no lock, since launches come here.
    pub fn stride(&self) {
        let (number, now_ns) = (self.strides.fetch_add(1, Relaxed), self.journal.exact_now_ns());
        for [time_ns, stride] in Pace::entries_of(number).map(|entry| &self.entries[entry]) {
            time_ns.store(now_ns, Relaxed);
            stride.store(number, Relaxed);
        }
    }
}
