//! The second ledger: what the kernel driver holds for the process, whatever HIP says.
//!
//! The driver hands out *blocks*. HSA cuts them into *pieces*, for HIP or for another library.

use serde::{Deserialize, Serialize};
use strum::FromRepr;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Amount, Place, Record, Tag};
use crate::{HandleId, Link, SiteRecord, Slot};

/// Libraries that take VRAM from HSA are told apart up to here. Later ones share the last id.
pub const HSA_CLIENTS: usize = 8;

/// What the driver holds on one GPU. What the parts leave of the total is rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DriverBalance {
    pub time_ns: u64,
    pub total: u64,
    pub handles: u64,
    pub pool_reserve: u64,
    pub scratch: u64,
    pub runtime: u64,
    pub unexplained: u64,
    /// By the id of each one's [`super::Note::HsaClient`].
    pub libraries: [u64; HSA_CLIENTS],
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DriverDeviceRecord {
    /// The driver's id for the GPU, plus one.
    pub number: u64,
    /// HIP's ordinal for it, or -1 where HIP does not show it.
    pub device: i32,
    pub flags: u32,
    pub now: DriverBalance,
    pub peak: DriverBalance,
    /// What the GPU's queues have, as the runtime tells it. The driver may hold more, in a cache.
    pub scratch_bytes: u64,
    pub scratch_peak_bytes: u64,
    pub scratch_allocations: u64,
    pub scratch_use_once: u64,
    pub scratch_frees: u64,
    pub scratch_reclaims: u64,
    /// Goes up each time that `peak` is written.
    pub peak_number: u64,
}

impl DriverDeviceRecord {
    /// The runtime tells us of its scratch memory.
    pub const SCRATCH_KNOWN: u32 = 1;
    /// The process got device memory in a way that we cannot follow.
    pub const PARTIAL: u32 = 1 << 1;

    pub fn device(&self) -> Option<u32> {
        u32::try_from(self.device).ok()
    }
}

impl Record for DriverDeviceRecord {
    const TAG: Tag = Tag::DriverDevices;
}

/// What the driver spends on one handle. The oldest piece in a block bears the block's unused part.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct CostRecord {
    pub handle: HandleId,
    pub bytes: u64,
}

impl Record for CostRecord {
    const TAG: Tag = Tag::DriverBlocks;
}

/// A line of the accounting that is not the program's handles.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, FromRepr, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Part {
    #[default]
    Runtime = 0,
    PoolReserve = 1,
    Rounding = 2,
    Scratch = 3,
}

/// What one call has caused of one [`Part`] on one GPU.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PartRecord {
    /// A [`Part`], plus one.
    pub part: u64,
    /// The stack may start inside the runtime.
    pub place: Place,
    pub gpu: Slot<DriverDeviceRecord>,
    /// Of a reserve, the bytes are what the call has added less what it uses. They may be negative.
    pub live: Amount,
    /// As in a [`super::SiteRecord`].
    pub saved_peak: u64,
    pub saved: Amount,
}

impl PartRecord {
    pub fn part(&self) -> Option<Part> {
        Part::from_repr(u8::try_from(self.part.checked_sub(1)?).ok()?)
    }

    pub fn at_peak(&self, gpu: &DriverDeviceRecord) -> Amount {
        if self.saved_peak == gpu.peak_number { self.saved } else { self.live }
    }
}

impl Record for PartRecord {
    const TAG: Tag = Tag::DriverParts;
}

/// What the driver held on a GPU when it refused more.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DriverMoment {
    pub balance: DriverBalance,
    /// The largest.
    pub shares: [PartShare; 8],
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PartShare {
    pub part: Link<PartRecord>,
    pub unused: u32,
    pub live: Amount,
}

/// A call on a handle that may be why its memory stayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, FromRepr)]
#[repr(u8)]
pub enum Cause {
    Export = 1,
    FailedRelease = 2,
    /// It succeeded, and ended less than it was asked to.
    PartialRelease = 3,
    /// An export whose descriptor was still open when the runtime freed the block.
    OpenDescriptor = 4,
}

/// The pieces that the runtime took at one place, and for which the program owns no handle: it has
/// released the handle, or the call made none.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PileRecord {
    /// Its slot, plus one.
    pub number: u64,
    /// Where the call made no handle, the stack may start inside the runtime.
    pub place: Place,
    /// That of the handles, if there were any.
    pub site: Link<SiteRecord>,
    /// The latest release that left a piece behind, or without a site, that of `rises_of_one_owner`.
    pub released: Place,
    pub gpu: Slot<DriverDeviceRecord>,
    /// Pieces, and what the driver spends on them.
    pub live: Amount,
    pub most: Amount,
    /// How many calls took more VRAM while the pile was higher than at any earlier call.
    pub rises: u64,
    /// How many handles the site had made at the last of those.
    pub created_at_last_rise: u64,
    /// Pieces that the runtime gave back by itself, other than in its exit handlers.
    pub returned_late: u64,
    /// Pieces that it gave back in those: on the exiting thread, and in no hooked call.
    pub returned_at_exit: u64,
    /// How many streams, executable graphs and modules were live at the last rise.
    pub owners: u64,
    /// One bit for each thread that added to it. Threads may share a bit.
    pub threads: u64,
    /// The most rises whose pieces came back with the release of one owner.
    pub rises_of_one_owner: u64,
    pub bytes_returned_at_exit: u64,
    /// The latest call with a [`Cause`], which `cause` names, on one of the handles.
    pub caused: Place,
    pub cause: u8,
    /// A [`Part`]. A reserve's `place` is the call that took it, which may be a graph's launch.
    pub part: u8,
    /// 1 where these are what calls kept when the driver refused them more.
    pub of_failed_calls: u8,
    pub unused: u8,
}

impl Record for PileRecord {
    const TAG: Tag = Tag::DriverSites;
}
