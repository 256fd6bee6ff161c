//! The records that say how memory moved over the run. Both tables are bounded.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Amount, DeviceKey, Place, Record, Tag};
use crate::{Layer, Link, SiteRecord, SiteSlot};

pub const BUCKETS: usize = 64;

/// What a [`HistoryRecord`] follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Site(SiteSlot),
    /// The bytes that the program has asked of a device.
    Device(DeviceKey),
    /// All that the driver holds for the process on the device with this ordinal.
    Driver(u32),
}

impl Subject {
    pub fn to_word(self) -> u64 {
        match self {
            Subject::Site(slot) => 1 << 32 | u64::from(slot.number()),
            Subject::Device(DeviceKey { ordinal, vendor, layer }) => {
                u64::from(layer.0) << 48 | u64::from(vendor) << 40 | 2 << 32 | u64::from(ordinal)
            }
            Subject::Driver(ordinal) => 3 << 32 | u64::from(ordinal),
        }
    }

    /// None for a subject of a later release.
    pub fn from_word(word: u64) -> Option<Subject> {
        match (word >> 32) as u8 {
            1 => Some(Subject::Site(SiteSlot::new(word as u32))),
            2 => Some(Subject::Device(DeviceKey {
                ordinal: word as u32,
                vendor: (word >> 40) as u8,
                layer: Layer((word >> 48) as u16),
            })),
            3 => Some(Subject::Driver(word as u32)),
            _ => None,
        }
    }
}

/// One subject's run, in buckets of equal time. When all are used, neighbours merge.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct HistoryRecord {
    /// A [`Subject`].
    pub subject: u64,
    pub start_ns: u64,
    pub bucket_ns: u64,
    /// How many buckets are over, and so valid.
    pub closed: u64,
    /// The least that was live in each bucket. Only release 0.1 wrote these two.
    pub floor_count: [u32; BUCKETS],
    pub floor_bytes: [u64; BUCKETS],
    /// What was live at each bucket's end.
    pub last_bytes: [u64; BUCKETS],
    pub most_bytes: [u64; BUCKETS],
}

impl HistoryRecord {
    pub fn closed(&self) -> usize {
        self.closed.min(BUCKETS as u64) as usize
    }
}

impl Record for HistoryRecord {
    const TAG: Tag = Tag::History;
}

/// The allocations at one place that failed for lack of memory, as of the last of them.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct FailureRecord {
    pub count: u64,
    pub place: Place,
    /// The device's ordinal, or -1.
    pub device: i16,
    /// A [`crate::kind::Kind`].
    pub kind: u8,
    /// The device's [`crate::Vendor`].
    pub vendor: u8,
    pub requested_bytes: u64,
    /// What the program held of the same memory.
    pub live_bytes: u64,
    pub first_ns: u64,
    pub last_ns: u64,
    /// The sites that held the most, largest first.
    pub holders: [Holder; 32],
    /// In [`crate::Work::calls`].
    pub first_call: u64,
    pub last_call: u64,
    /// How many allocations of the process had failed by then. The clocks are too coarse to order two.
    pub number: u64,
    pub pool: crate::PoolState,
    /// All zeros where the driver is not watched.
    pub driver: crate::DriverMoment,
}

impl Record for FailureRecord {
    const TAG: Tag = Tag::Failures;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Holder {
    pub site: Link<SiteRecord>,
    /// How much of it a garbage collector has freed since.
    pub collected_kib: u32,
    pub live: Amount,
}
