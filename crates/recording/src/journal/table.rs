//! A table of fixed-size records that lives in the recording.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::Journal;
use crate::{Record, Slot, Tracked, Trouble};

const MAX_SLOTS: usize = 1 << 30;

/// Other processes read it at any instant, and the process may be killed at any instant. So a
/// record appears and disappears by one store, and each field changed in place must be valid alone.
///
/// Several tables may hold one type of record. Each has pages of its own, and a reader sees one table.
pub struct Table<R: Record> {
    journal: &'static Journal,
    /// By their numbers in the recording. Those of other tables are empty.
    pages: Vec<&'static mut [R]>,
    /// The slots of the last page that were never used.
    fresh: std::ops::Range<u32>,
    free: Vec<Slot<R>>,
    in_use: usize,
}

impl<R: Record> Table<R> {
    pub fn new(journal: &'static Journal) -> Table<R> {
        const { assert!(size_of::<R>() >= 16 && align_of::<R>() == 8) };
        Table { journal, pages: Vec::new(), fresh: 0..0, free: Vec::new(), in_use: 0 }
    }

    pub fn len(&self) -> usize {
        self.in_use
    }

    pub fn is_empty(&self) -> bool {
        self.in_use == 0
    }

    #[inline]
    pub fn insert(&mut self, record: R) -> Tracked<Slot<R>> {
        let slot = self.reserve()?;
        self.fill(slot, record);
        Ok(slot)
    }

    /// For a large record. `fill` gets zeros, and sets the first word last.
    pub fn insert_in_place(&mut self, fill: impl FnOnce(&mut R)) -> Tracked<Slot<R>> {
        let slot = self.reserve()?;
        self.in_use += 1;
        self[slot].as_mut_bytes().fill(0);
        fill(&mut self[slot]);
        Ok(slot)
    }

    /// For a record that must know its slot. Readers see nothing until it is filled.
    #[inline]
    pub fn reserve(&mut self) -> Tracked<Slot<R>> {
        match self.free.pop().or_else(|| self.fresh.next().map(Slot::new)) {
            Some(slot) => Ok(slot),
            None => self.add_page(),
        }
    }

    #[inline]
    pub fn fill(&mut self, slot: Slot<R>, record: R) {
        self.in_use += 1;
        let (first, rest) = record.as_bytes().split_first_chunk().expect("a record has a first word");
        let stored = &mut self[slot];
        stored.as_mut_bytes()[8..].copy_from_slice(rest);
        first_word(stored).store(u64::from_ne_bytes(*first), Ordering::Release);
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot<R>) {
        first_word(&mut self[slot]).store(0, Ordering::Relaxed);
        fence(Ordering::Release);
        self.in_use -= 1;
        // The list can outgrow the heap's reserve, and then tracking is about to stop.
        if self.free.try_reserve(1).is_ok() {
            self.free.push(slot);
        }
    }

    /// The slots in use, in order.
    pub fn slots(&self) -> impl Iterator<Item = (Slot<R>, &R)> {
        let records =
            self.pages.iter().enumerate().flat_map(|(page, records)| slots_from(page).zip(&**records));
        records.filter(|(_, record)| record.in_use())
    }

    pub fn slots_mut(&mut self) -> impl Iterator<Item = (Slot<R>, &mut R)> {
        let pages = self.pages.iter_mut().enumerate();
        pages
            .flat_map(|(page, records)| slots_from(page).zip(&mut **records))
            .filter(|(_, record)| record.in_use())
    }

    /// Returns its first slot.
    #[cold]
    fn add_page(&mut self) -> Tracked<Slot<R>> {
        let slots = Slot::<R>::IN_PAGE;
        let (page, records) = self.journal.add_page(R::TAG, size_of::<R>(), slots)?;
        if (page + 1) * slots > MAX_SLOTS {
            return Err(Trouble::Limit);
        }
        self.pages.resize_with(page, Default::default);
        // SAFETY: the records are ours alone, are aligned and stay mapped, and zeros are a record.
        self.pages.push(unsafe { std::slice::from_raw_parts_mut(records.cast(), slots) });
        let first = (page * slots) as u32;
        self.fresh = first + 1..first + slots as u32;
        Ok(Slot::new(first))
    }
}

fn slots_from<R>(page: usize) -> impl Iterator<Item = Slot<R>> {
    ((page * Slot::<R>::IN_PAGE) as u32..).map(Slot::new)
}

#[inline]
fn first_word<R: Record>(record: &mut R) -> &AtomicU64 {
    // SAFETY: a record is aligned to a word and longer than one, and we borrow it exclusively.
    unsafe { AtomicU64::from_ptr(std::ptr::from_mut(record).cast()) }
}

impl<R: Record> Index<Slot<R>> for Table<R> {
    type Output = R;

    #[inline(always)]
    fn index(&self, slot: Slot<R>) -> &R {
        &self.pages[slot.page()][slot.offset()]
    }
}

impl<R: Record> IndexMut<Slot<R>> for Table<R> {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot<R>) -> &mut R {
        &mut self.pages[slot.page()][slot.offset()]
    }
}
