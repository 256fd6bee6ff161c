//! How a record names another.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

const PAGE_BYTES: usize = 8 << 10;

pub type SiteSlot = Slot<crate::SiteRecord>;

/// The place of a record among all of its type in the recording.
#[derive(
    Clone, Copy, Debug, Default, Serialize, Deserialize, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[serde(transparent)]
#[repr(transparent)]
pub struct Slot<R>(u32, #[serde(skip)] PhantomData<R>);

impl<R> Slot<R> {
    pub(crate) const IN_PAGE: usize = (PAGE_BYTES / size_of::<R>()).next_power_of_two();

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
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R> Ord for Slot<R> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<R> Hash for Slot<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher)
    }
}

/// A slot, or none (the default).
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Link<R>(Slot<R>);

impl<R> Link<R> {
    #[inline]
    pub fn get(self) -> Option<Slot<R>> {
        self.0.number().checked_sub(1).map(Slot::new)
    }
}

impl<R> Default for Link<R> {
    fn default() -> Link<R> {
        None.into()
    }
}

impl<R> From<Option<Slot<R>>> for Link<R> {
    #[inline]
    fn from(slot: Option<Slot<R>>) -> Link<R> {
        Link(Slot::new(slot.map_or(0, |slot| slot.0 + 1)))
    }
}
