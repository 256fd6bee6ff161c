//! A table of fixed-size records that lives in the recording.

use std::cmp::Ordering as Order;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::Journal;
use crate::{Link, Record, Tracked, Trouble};

const PAGE_BYTES: usize = 8 << 10;
const MAX_SLOTS: usize = 1 << 30;

/// The place of a record among all of its type in the recording.
#[derive(Clone, Copy, Debug)]
pub struct Slot<R>(u32, PhantomData<R>);

impl<R> Slot<R> {
    const IN_PAGE: usize = (PAGE_BYTES / size_of::<R>()).next_power_of_two();

    pub const fn new(number: u32) -> Slot<R> {
        Slot(number, PhantomData)
    }

    pub const fn number(self) -> u32 {
        self.0
    }

    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn page(self) -> usize {
        self.index() / Self::IN_PAGE
    }

    /// Within its page.
    pub const fn offset(self) -> usize {
        self.index() % Self::IN_PAGE
    }
}

// Derived, these would ask the same of `R`.
impl<R> PartialEq for Slot<R> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<R> Eq for Slot<R> {}

impl<R> PartialOrd for Slot<R> {
    fn partial_cmp(&self, other: &Self) -> Option<Order> {
        Some(self.cmp(other))
    }
}

impl<R> Ord for Slot<R> {
    fn cmp(&self, other: &Self) -> Order {
        self.0.cmp(&other.0)
    }
}

impl<R> Hash for Slot<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher)
    }
}

impl<R> From<Option<Slot<R>>> for Link {
    #[inline]
    fn from(slot: Option<Slot<R>>) -> Link {
        slot.map(|slot| slot.0).into()
    }
}

impl Link {
    #[inline]
    pub fn get<R>(self) -> Option<Slot<R>> {
        self.slot().map(Slot::new)
    }
}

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

    #[inline]
    fn index(&self, slot: Slot<R>) -> &R {
        &self.pages[slot.page()][slot.offset()]
    }
}

impl<R: Record> IndexMut<Slot<R>> for Table<R> {
    #[inline]
    fn index_mut(&mut self, slot: Slot<R>) -> &mut R {
        &mut self.pages[slot.page()][slot.offset()]
    }
}
