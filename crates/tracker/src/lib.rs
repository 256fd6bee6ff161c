//! Keeps the live table: what the program owns, what holds what, and what it misused.
//!
//! The [`Index`] answers lookups from any thread. Every change to the recording's tables is made
//! under one lock, which is taken before a shard of the index and never around a runtime call.

mod books;
mod counters;
mod events;
mod failures;
mod history;
mod index;
mod misuses;
mod pools;
mod release;
mod requests;
#[cfg(test)]
mod tests;
pub mod thread;
mod trace;
mod vram;

use std::sync::atomic::{Ordering, fence};

use hipleak_recording::Place;
use hipleak_recording::kind::Kind;
use parking_lot::Mutex;

pub use events::{Creation, Device, Handle, Release, Source, Tie};
pub use release::{Pending, Surprise};
pub use vram::{Asker, DriverEvent, ScratchEvent};

use self::books::Books;
use self::index::{Entry, Index};
use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;

pub struct Tracker {
    journal: &'static Journal,
    index: &'static Index,
    books: Mutex<Books>,
}

impl Tracker {
    pub fn new(journal: &'static Journal) -> Tracker {
        let index = &*Box::leak(Box::new(Index::new()));
        Tracker { journal, index, books: Mutex::new(Books::new(journal, index)) }
    }

    /// Changes the tables, and lets a reader of the file tell that it did.
    #[inline]
    fn change<T>(&self, now_ns: u64, work: impl FnOnce(&mut Books) -> Tracked<T>) -> Tracked<T> {
        let mut books = self.books.lock();
        let changes = self.journal.changes();
        let before = changes.load(Ordering::Relaxed);
        changes.store(before + 1, Ordering::Relaxed);
        fence(Ordering::Release);
        let result = books.counters.advance(now_ns).and_then(|()| work(&mut books));
        self.journal.still_running_at(now_ns);
        changes.store(before + 2, Ordering::Release);
        result
    }

    /// Runs `work` while no thread changes the tables.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _books = self.books.lock();
        work()
    }

    /// Returns the handle's id.
    #[inline]
    pub fn acquire(&self, creation: &Creation) -> Tracked<u64> {
        self.change(creation.now_ns, |books| books.add(creation))
    }

    /// A creation that failed for lack of memory.
    pub fn ran_out(&self, creation: &Creation) -> Tracked {
        self.change(creation.now_ns, |books| books.failures.add(creation, &books.counters))
    }

    /// The runtime has lent out a handle of its own, at an address that may have been the program's.
    pub fn borrow(&self, handle: Handle) -> Tracked {
        self.change(0, |books| {
            if self.index.live(handle).is_none() {
                self.index.set(handle, Entry::Borrowed);
                books.remember_release();
            }
            Ok(())
        })
    }

    /// The id and size of a live handle.
    pub fn describe(&self, handle: Handle) -> Option<(u64, u64)> {
        let books = self.books.lock();
        let record = &books.handles[self.index.live(handle)?.slot];
        Some((record.id, record.bytes))
    }

    /// Ends the device's handles of the kinds that `ends` names. The program still owed them.
    pub fn reset(&self, device: Device, place: Place, now_ns: u64, ends: impl Fn(Kind) -> bool) -> Tracked {
        self.change(now_ns, |books| {
            books.reset(device, place, ends);
            Ok(())
        })
    }

    pub fn set_device_size(&self, ordinal: u32, bytes: u64) {
        self.books.lock().counters.set_device_size(ordinal, bytes);
    }

    /// The runtime has named a device's pool, which is its default one unless the program made it.
    pub fn name_pool(&self, pool: u64, device: Device) -> Tracked {
        let handle = Handle { kind: Kind::Pool, value: pool };
        if self.index.live(handle).is_none() {
            self.books.lock().pools.name_default(pool, device);
        }
        self.borrow(handle)
    }

    pub fn select_pool(&self, pool: u64, device: Device) {
        self.books.lock().pools.select(pool, device);
    }

    pub fn reset_high_water(&self, pool: u64) -> Tracked {
        self.change(0, |books| {
            let made = self.index.live(Handle { kind: Kind::Pool, value: pool });
            let made = made.and_then(|live| books.handles[live.slot].pool.slot());
            if let Some(slot) = made.or_else(|| books.pools.used_default(pool)) {
                books.pools.reset_high_water(slot);
            }
            Ok(())
        })
    }
}
