//! A table of fixed-size records that lives in the recording.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use zerocopy::IntoBytes;

use super::Journal;
use crate::Tracked;
use crate::{Record, Trouble};

const PAGE_BYTES: usize = 8 << 10;
const MAX_SLOTS: u32 = 1 << 30;

/// Other processes read it at any instant, and the process may be killed at any instant. So a
/// record appears and disappears by one store, and each field changed in place must be valid alone.
pub struct Table<R: Record> {
    journal: &'static Journal,
    pages: Vec<&'static mut [R]>,
    used: u32,
    free: Vec<u32>,
}

impl<R: Record> Table<R> {
    const PAGE_SLOTS: usize = (PAGE_BYTES / size_of::<R>()).next_power_of_two();

    pub fn new(journal: &'static Journal) -> Table<R> {
        const { assert!(size_of::<R>() >= 16 && align_of::<R>() == 8) };
        Table { journal, pages: Vec::new(), used: 0, free: Vec::new() }
    }

    /// How many slots are in use.
    pub fn len(&self) -> usize {
        self.used as usize - self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn insert(&mut self, record: R) -> Tracked<u32> {
        let slot = match self.free.pop() {
            Some(slot) => slot,
            None => self.fresh_slot()?,
        };
        let (first, rest) = record.as_bytes().split_first_chunk().expect("a record has a first word");
        self[slot].as_mut_bytes()[8..].copy_from_slice(rest);
        self.first_word(slot).store(u64::from_ne_bytes(*first), Ordering::Release);
        Ok(slot)
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) {
        self.first_word(slot).store(0, Ordering::Relaxed);
        fence(Ordering::Release);
        // The list can outgrow the heap's reserve, and then tracking is about to stop.
        if self.free.try_reserve(1).is_ok() {
            self.free.push(slot);
        }
    }

    /// The slots in use, with their numbers.
    pub fn slots(&self) -> impl Iterator<Item = (u32, &R)> {
        (0..self.used).map(|slot| (slot, &self[slot])).filter(|(_, record)| record.in_use())
    }

    #[inline]
    fn first_word(&mut self, slot: u32) -> &AtomicU64 {
        // SAFETY: a record is aligned to a word and longer than one, and we borrow it exclusively.
        unsafe { AtomicU64::from_ptr((&raw mut self[slot]).cast()) }
    }

    fn fresh_slot(&mut self) -> Tracked<u32> {
        if self.used == MAX_SLOTS {
            return Err(Trouble::Limit);
        }
        if self.used as usize == self.pages.len() * Self::PAGE_SLOTS {
            let width = size_of::<R>() as u64;
            let payload =
                self.journal.append(R::TAG, width.as_bytes(), 8 + Self::PAGE_SLOTS * size_of::<R>())?;
            // SAFETY: the payload is ours alone, is aligned and stays mapped, and zeros are a record.
            self.pages
                .push(unsafe { std::slice::from_raw_parts_mut(payload.add(8).cast(), Self::PAGE_SLOTS) });
        }
        self.used += 1;
        Ok(self.used - 1)
    }
}

impl<R: Record> Index<u32> for Table<R> {
    type Output = R;

    #[inline]
    fn index(&self, slot: u32) -> &R {
        // SAFETY: every page has that many slots.
        unsafe {
            self.pages[slot as usize / Self::PAGE_SLOTS].get_unchecked(slot as usize % Self::PAGE_SLOTS)
        }
    }
}

impl<R: Record> IndexMut<u32> for Table<R> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut R {
        // SAFETY: every page has that many slots.
        unsafe {
            self.pages[slot as usize / Self::PAGE_SLOTS].get_unchecked_mut(slot as usize % Self::PAGE_SLOTS)
        }
    }
}
