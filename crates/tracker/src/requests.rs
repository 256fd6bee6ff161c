//! What the program asks of the tracker through `hipleak.h`.

use std::sync::atomic::Ordering;

use hipleak_recording::HandleRecord;
use hipleak_recording::Tracked;
use hipleak_recording::kind::Kind;
use strum::IntoEnumIterator;

use crate::books::Books;
use crate::index::{Entry, Live, space};
use crate::{Handle, Tracker};

impl Tracker {
    /// Whether the program still owes the release of a handle that it made between two marks.
    pub fn owes_any(&self, since: u64, until: u64) -> bool {
        let books = self.books.lock();
        let is_owed = |record: &HandleRecord| {
            record.is_between(since, until) && !record.has(HandleRecord::RELEASED | HandleRecord::IGNORED)
        };
        since < until.min(self.journal.last_id().load(Ordering::Relaxed))
            && books.handles.slots().any(|(_, record)| is_owed(record))
    }

    /// Ignores each live handle with this value (a reservation and its mapping share one), or
    /// else the block that it points into. Returns whether there was any.
    pub fn ignore(&self, value: u64) -> Tracked<bool> {
        self.change(0, |books| {
            let handles = Kind::iter().filter(|&kind| space(kind) == kind).map(|kind| Handle { kind, value });
            let mut found: Vec<_> =
                handles.filter_map(|handle| Some((value, self.index.live(handle)?))).collect();
            if found.is_empty() {
                found.extend(books.find(Handle { kind: Kind::Device, value }));
            }
            for &(value, live) in &found {
                self.move_to_ignored_site(books, Handle { kind: live.kind, value }, live.slot)?;
            }
            Ok(!found.is_empty())
        })
    }

    /// The handle still counts towards its device, but no longer makes its site grow.
    fn move_to_ignored_site(&self, books: &mut Books, handle: Handle, slot: u32) -> Tracked {
        let record = books.handles[slot];
        if record.has(HandleRecord::IGNORED) {
            return Ok(());
        }
        let site = books.counters.ignored_twin(record.site)?;
        // It fails where another thread is releasing the handle.
        if self.index.take(handle, slot, |live| Entry::Live(Live { site, ..live })) {
            books.handles[slot].flags |= HandleRecord::IGNORED;
            books.handles[slot].site = site;
            books.counters.hand_over(&record, site);
        }
        Ok(())
    }
}
