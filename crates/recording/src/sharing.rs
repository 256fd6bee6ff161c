//! Memory that one process exports and another maps. Each records its own side.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Place, Record, Tag};
use crate::{HandleId, Link, SiteRecord};

/// An exported block, or a mapping of another process's. It stays for a while after its handle.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ShareRecord {
    /// The block or the mapping.
    pub handle: HandleId,
    /// A hash of what the exporter gave the importer. A later block may get the same.
    pub name: u64,
    pub bytes: u64,
    pub shared_ns: u64,
    /// When the block was freed or the mapping closed, or 0.
    pub ended_ns: u64,
    pub ended: Place,
    pub site: Link<SiteRecord>,
    /// 1 for a physical handle that came from another process. An IPC mapping always did.
    pub is_import: u64,
}

impl Record for ShareRecord {
    const TAG: Tag = Tag::Shares;
}

/// When the process had made how many calls, from the time that it first shared memory. Other
/// processes know only the time of an event, and this tells how much work came after it.
#[derive(Clone, Debug, Default)]
pub struct Pace(Vec<(u64, u64)>);

impl Pace {
    /// How many calls lie between two notes of the time.
    pub const STRIDE: u64 = 32;
    /// Each ring has the latest of every fourth stride of the ring before.
    const RINGS: usize = 14;
    const RING_ENTRIES: usize = 64;
    /// Each is a time and the number of a stride.
    pub const ENTRIES: usize = Self::RINGS * Self::RING_ENTRIES;

    pub fn entries_of(stride: u64) -> impl Iterator<Item = usize> {
        let rings = (0..Self::RINGS).take(1 + stride.trailing_zeros() as usize / 2);
        rings
            .map(move |ring| ring * Self::RING_ENTRIES + (stride >> (2 * ring)) as usize % Self::RING_ENTRIES)
    }

    pub fn of_bytes(bytes: &[u8]) -> Pace {
        let entries = bytes.as_chunks().0.as_chunks().0.iter();
        Pace::of(entries.map(|&[time_ns, stride]| (u64::from_le_bytes(time_ns), u64::from_le_bytes(stride))))
    }

    pub fn of(entries: impl Iterator<Item = (u64, u64)>) -> Pace {
        let mut entries = Vec::from_iter(entries.filter(|&(time_ns, _)| time_ns != 0));
        entries.sort_unstable();
        Pace(entries)
    }

    /// For times that count from `start_ns` earlier.
    pub fn shifted(&self, start_ns: u64) -> Pace {
        Pace::of(self.0.iter().map(|&(time_ns, stride)| (time_ns.saturating_add(start_ns), stride)))
    }

    /// At least so many.
    pub fn calls_between(&self, from_ns: u64, until_ns: u64) -> u64 {
        let later = &self.0[self.0.partition_point(|entry| entry.0 < from_ns)..];
        let within = &later[..later.partition_point(|entry| entry.0 <= until_ns)];
        let strides = within.first().zip(within.last()).map(|(first, last)| last.1.saturating_sub(first.1));
        strides.unwrap_or(0).saturating_mul(Self::STRIDE)
    }
}
