//! The bytes of a recording, shared by its writer and its reader. `docs/formats.md` explains them.
//!
//! Released recordings must stay readable: never renumber a tag or a flag, and add fields only at
//! the end of a record, where a reader of older files sees zeros.

use serde::{Deserialize, Serialize};
use strum::FromRepr;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::kind::Kind;
use crate::{
    CallId, Cause, FrameId, HandleId, Layer, Link, ModuleId, RuntimeId, ScopeId, SiteSlot, Slot, StackId,
};

pub const MAGIC: [u8; 8] = *b"HIPLEAK\0";
pub const VERSION: u32 = 2;
/// The first chunk starts here.
pub const HEADER_BYTES: u64 = 256;

pub const MAX_STACKS: u32 = (1 << 22) - 1;
pub const MAX_SITES: u32 = (1 << 22) - 1;
pub const MAX_CALLS: u16 = (1 << 10) - 1;
pub const MAX_DEPTH: usize = 1024;

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    pub version: u32,
    /// A [`State`].
    pub state: u32,
    /// The bytes reserved so far. A shorter file was truncated.
    pub length: u64,
    /// Goes up before and after each change to the ledger, so it is odd during one. The shards
    /// count theirs under [`Tag::Changes`], and a [`super::Recording`] has the sum here.
    pub changes: u64,
    /// One bit for each [`Trouble`].
    pub troubles: u64,
    /// Valid in [`State::Exited`].
    pub exit_code: i64,
    /// `CLOCK_BOOTTIME` at the start. Every other time in the file counts from here.
    pub started_boot_ns: u64,
    pub started_unix_ns: u64,
    /// The time of the last hooked call, or of the exit.
    pub updated_ns: u64,
    /// No handle has a higher id.
    pub last_id: HandleId,
    /// A [`Leaving`], or 0 where its writer does not say.
    pub leaving: u64,
    /// See [`crate::seal`]. It is 0 until the recording is finished, and in those of release 0.1.
    pub checksum: u64,
    /// 0 unless `hipleak run` saw its command fail. Then the wait status, with its complement in the
    /// high half, since the checksum was taken before.
    pub command_failure: u64,
}

impl Header {
    pub fn command_failure_of(wait_status: i32) -> u64 {
        u64::from(wait_status.cast_unsigned()) | u64::from(!wait_status.cast_unsigned()) << 32
    }

    pub fn failed_command_status(&self) -> Option<i32> {
        Some(self.command_failure as i32)
            .filter(|&status| Header::command_failure_of(status) == self.command_failure)
    }

    /// Whether its process has neither exited nor said that it leaves.
    pub fn is_unexplained(&self) -> bool {
        self.state == State::Open as u32 && self.leaving == Leaving::NotYet as u64
    }
}

/// Tells, in [`State::Open`], a process that was killed from one that skipped its exit handlers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Leaving {
    NotYet = 1,
    /// Through `_exit` or `exec`, or as a worker that its own program has dismissed.
    OnPurpose = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u32)]
pub enum State {
    /// Still running, or ended without running its exit handlers.
    Open = 0,
    /// Every destructor and exit handler has run.
    Exited = 1,
    /// A copy taken while the process ran.
    Snapshot = 2,
}

/// A gap that must be recordable with no room left in the file, or from a forked child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u32)]
pub enum Trouble {
    ForkedChild = 0,
    NoRoom = 1,
    Fault = 2,
    Limit = 3,
    NotCopied = 4,
    Interrupted = 5,
}

impl Trouble {
    pub fn bit(self) -> u64 {
        1 << self as u32
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Trouble::ForkedChild => {
                "a child that was forked after HIP had started created handles, which cannot be tracked \
                 until it execs"
            }
            Trouble::NoRoom => {
                "the recording could not grow (a full disk, a quota, a limit on file size, address space or \
                 descriptors, a sandbox, or a deleted file), so tracking stopped"
            }
            Trouble::Fault => "hipleak hit a fault of its own, so tracking stopped; please report it",
            Trouble::Limit => "the limit on live handles, sites or stacks was reached, so tracking stopped",
            Trouble::NotCopied => {
                "the recording was kept on local storage, and the process did not get to copy it here"
            }
            Trouble::Interrupted => {
                "a signal handler called HIP or exit while hipleak was recording a call, so tracking stopped"
            }
        }
    }

    /// Whether later releases went unseen, so that what looks live may have been given back.
    pub fn stops_tracking(self) -> bool {
        self != Trouble::ForkedChild
    }
}

/// What a chunk holds. Readers skip tags that they do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u32)]
pub enum Tag {
    Padding = 1,
    /// One [`super::Note`], as JSON.
    Note = 2,
    /// The stack's id, then one [`RawFrame`] a word, innermost first.
    Stack = 3,
    // From here on, a chunk is a page of a table: the size of one record, then records.
    Handles = 4,
    Sites = 5,
    Devices = 6,
    Pools = 7,
    Misuses = 8,
    History = 9,
    Failures = 10,
    Marks = 11,
    DriverBlocks = 12,
    DriverSites = 13,
    DriverDevices = 14,
    Scratch = 15,
    Trace = 16,
    DriverParts = 30,
    /// A counter, like [`Header::changes`], of one shard of the tables.
    Changes = 17,
    /// The lanes that add up to the process's [`super::Work`].
    Work = 18,
    /// A page of a table.
    Trails = 19,
    /// A page of a table.
    Shares = 32,
    /// The entries of the process's [`super::Pace`].
    Pace = 33,
    Cases = 24,
}

/// A counter is a word with this many bytes before it and after its start, which keep its cache
/// line to itself.
pub const COUNTER_MARGIN: usize = 64;

/// The word before a chunk's payload. It is written last, and zero ends the file.
/// The next chunk starts at the next multiple of eight bytes.
pub fn chunk_word(tag: Tag, payload_bytes: u32) -> u64 {
    u64::from(payload_bytes) << 32 | tag as u64
}

/// A slot of a table, a whole number of words long. Its first word is written last, and is zero
/// while the slot is free. Slots are numbered from 0 across the table's pages.
pub trait Record: Copy + FromBytes + IntoBytes + Immutable + KnownLayout + 'static {
    const TAG: Tag;

    fn in_use(&self) -> bool {
        self.as_bytes()[..8] != [0; 8]
    }
}

/// A call and the stack that made it. The default is "none".
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Place(pub u32);

impl Place {
    pub fn new(call: CallId, stack: StackId) -> Place {
        Place(u32::from(call.0) << 22 | stack.0 & MAX_STACKS)
    }

    pub fn call(self) -> CallId {
        CallId((self.0 >> 22) as u16)
    }

    pub fn stack(self) -> StackId {
        StackId(self.0 & MAX_STACKS)
    }

    pub fn known(self) -> Option<Place> {
        (self.0 != 0).then_some(self)
    }
}

/// One frame of a stored stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RawFrame {
    /// A return address in no module, such as JIT code.
    Unmapped { address: u64 },
    /// A return address, less the load bias of the [`super::Module`] with that id.
    Native { module: ModuleId, offset: u64 },
    /// The [`super::InterpretedFrame`] with that id.
    Interpreted { id: FrameId },
    /// Ends the stack of a library's thread: the stack that started that thread.
    StartedBy { stack: StackId },
}

impl RawFrame {
    const OFFSET_MASK: u64 = (1 << 40) - 1;
    const VALUE_MASK: u64 = (1 << 62) - 1;

    pub fn to_word(self) -> u64 {
        match self {
            RawFrame::Unmapped { address } => address & Self::VALUE_MASK,
            RawFrame::Native { module, offset } => {
                1 << 62 | u64::from(module.0) << 40 & Self::VALUE_MASK | offset & Self::OFFSET_MASK
            }
            RawFrame::Interpreted { id } => 2 << 62 | u64::from(id.0),
            RawFrame::StartedBy { stack } => 3 << 62 | u64::from(stack.0),
        }
    }

    pub fn from_word(word: u64) -> RawFrame {
        let value = word & Self::VALUE_MASK;
        match word >> 62 {
            1 => {
                RawFrame::Native { module: ModuleId((value >> 40) as u32), offset: value & Self::OFFSET_MASK }
            }
            2 => RawFrame::Interpreted { id: FrameId(value as u32) },
            3 => RawFrame::StartedBy { stack: StackId(value as u32) },
            _ => RawFrame::Unmapped { address: value },
        }
    }
}

/// A resource that is live, or that is released and still held by another.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct HandleRecord {
    pub id: HandleId,
    /// The value that the program got.
    pub handle: u64,
    /// What the program asked for. 0 for a handle without memory of its own.
    pub bytes: u64,
    pub created_ns: u64,
    pub site: SiteSlot,
    /// The one that it holds.
    pub parent: Link<HandleRecord>,
    /// How many records have this one as their parent.
    pub holders: u32,
    /// How many of those keep its memory allocated.
    pub pins: u32,
    /// Valid with [`Self::RELEASED`] or [`Self::RESET`]. Until then, see [`Self::cause`].
    pub released: Place,
    pub flags: u32,
    /// How many releases the program owes.
    pub references: u32,
    /// The pool that it came from, or that it is.
    pub pool: Link<PoolRecord>,
}

impl HandleRecord {
    /// The program gave it back. It stays only for its holders.
    pub const RELEASED: u32 = 1;
    /// The program never gave it back, and a device reset ended it.
    pub const RESET: u32 = 1 << 1;
    /// It keeps its parent's memory allocated.
    pub const PINS_PARENT: u32 = 1 << 2;
    /// The program asked that it never be reported.
    pub const IGNORED: u32 = 1 << 3;
    /// It has a [`super::ShareRecord`].
    pub const SHARED: u32 = 1 << 12;
    /// The driver's ledger knows of it.
    pub const IN_LEDGER: u32 = 1 << 4;
    /// The program's release came after the runtime had shut down.
    pub const RELEASED_LATE: u32 = 1 << 15;
    /// It is a segment: an allocator carves blocks from it.
    pub const CARVED: u32 = 1 << 16;

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// The latest such call on a handle that is live. The flags' top byte says which it was.
    pub fn cause(&self) -> Option<(Cause, Place)> {
        let cause = Cause::from_repr((self.flags >> 24) as u8)?;
        (!self.has(Self::RELEASED | Self::RESET)).then_some((cause, self.released))
    }

    pub fn set_cause(&mut self, cause: Cause, place: Place) {
        (self.released, self.flags) = (place, self.flags << 8 >> 8 | (cause as u32) << 24);
    }
}

impl Record for HandleRecord {
    const TAG: Tag = Tag::Handles;
}

/// The counters of one place that creates one kind on one device.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SiteRecord {
    /// Its slot, plus one.
    pub number: u64,
    pub place: Place,
    /// A [`Kind`].
    pub kind: u8,
    pub runtime: RuntimeId,
    /// The device's ordinal, or -1.
    pub device: i16,
    /// The one that was open on the thread.
    pub scope: ScopeId,
    pub history: Link<crate::HistoryRecord>,
    pub created: u64,
    /// Handles that are live, or released while a holder keeps their memory.
    pub live: Amount,
    /// The most that each of the two has been.
    pub most: Amount,
    /// What was live at the device's peak with this number. See [`Self::at_peak`].
    pub saved_peak: u64,
    pub saved: Amount,
    /// In a further shard's record of the site, the first one. A [`super::Recording`] has only that.
    pub first: Link<SiteRecord>,
    /// The [`super::Allocator`] whose blocks these are, or whose segments.
    pub layer: Layer,
    /// The device's [`Vendor`].
    pub vendor: u8,
    pub unused: u8,
    pub activity: crate::Activity,
    /// Of what was live at the device's peak with this number, the bytes that a garbage collector has freed.
    pub collected_peak: u64,
    pub collected_bytes: u64,
    pub cadence: crate::Cadence,
}

impl SiteRecord {
    pub fn kind(&self) -> Option<Kind> {
        Kind::from_repr(self.kind)
    }

    pub fn device(&self) -> Option<u32> {
        u32::try_from(self.device).ok()
    }

    /// The device that its bytes count towards.
    pub fn occupied_device(&self) -> Option<DeviceKey> {
        let ordinal = self.device().filter(|_| self.kind().is_some_and(Kind::occupies_device))?;
        Some(DeviceKey {
            ordinal,
            vendor: self.vendor,
            layer: if self.is_segment() { self.layer } else { Layer::RUNTIME },
        })
    }

    /// The slot that stands for the site in every shard.
    pub fn first_slot(&self) -> SiteSlot {
        self.first.get().unwrap_or(Slot::new((self.number as u32).wrapping_sub(1)))
    }

    /// How much of [`Self::at_peak`] a garbage collector has freed.
    pub fn collected_since_peak(&self, device: &DeviceRecord) -> u64 {
        if self.collected_peak == device.peak_number { self.collected_bytes } else { 0 }
    }

    /// What the site held at its device's peak. A site saves its counters only when it first
    /// changes after a peak, so that a new peak costs the same however many sites there are.
    pub fn at_peak(&self, device: &DeviceRecord) -> Amount {
        if self.saved_peak == device.peak_number { self.saved } else { self.live }
    }
}

impl Record for SiteRecord {
    const TAG: Tag = Tag::Sites;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

/// Each vendor numbers its devices by itself, and its runtimes agree on the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromRepr)]
#[repr(u8)]
pub enum Vendor {
    #[default]
    Amd = 0,
    Nvidia = 1,
}

/// With layer 0, what is in use on a device: blocks, and the handles that are no segments. With
/// another, the segments that one allocator has reserved there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceKey {
    pub ordinal: u32,
    pub vendor: u8,
    pub layer: Layer,
}

/// The bytes that the program has asked of one device. See [`Kind::occupies_device`].
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DeviceRecord {
    /// The device's ordinal, plus one.
    pub number: u64,
    /// The size of its memory, or 0 where unknown.
    pub total_bytes: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub peak_ns: u64,
    /// Goes up with each new peak.
    pub peak_number: u64,
    /// As in a [`SiteRecord`].
    pub layer: Layer,
    pub vendor: u8,
    pub unused: [u8; 5],
}

impl DeviceRecord {
    pub fn of(DeviceKey { ordinal, vendor, layer }: DeviceKey) -> DeviceRecord {
        DeviceRecord { number: u64::from(ordinal) + 1, vendor, layer, ..DeviceRecord::default() }
    }

    pub fn key(&self) -> DeviceKey {
        DeviceKey { ordinal: self.ordinal(), vendor: self.vendor, layer: self.layer }
    }

    pub fn ordinal(&self) -> u32 {
        self.number.wrapping_sub(1) as u32
    }
}

impl Record for DeviceRecord {
    const TAG: Tag = Tag::Devices;
}

/// A memory pool. It outlives the pool's handle, so that the report can give its high-water mark.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PoolRecord {
    /// Counts from 1 in order of first use.
    pub number: u64,
    pub used_bytes: u64,
    pub high_water_bytes: u64,
    /// None for a device's default pool.
    pub created: Place,
    pub destroyed: Place,
    /// The device's ordinal, or -1.
    pub device: i64,
    /// The device's [`Vendor`].
    pub vendor: u8,
    pub unused: [u8; 7],
}

impl Record for PoolRecord {
    const TAG: Tag = Tag::Pools;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, FromRepr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Misuse {
    SecondRelease = 1,
    NeverCreated = 2,
    WrongCall = 3,
    UseAfterRelease = 4,
    /// A child was released after its parent, on a runtime that does not survive it.
    WrongOrder = 5,
    /// A live range was registered again, on a runtime where one release ends both.
    SecondRegistration = 6,
}

/// Equal misuses share one record.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct MisuseRecord {
    pub count: u64,
    /// The value that the first of them passed.
    pub handle: u64,
    pub place: Place,
    /// The site that created the handle.
    pub created: Link<SiteRecord>,
    /// The earlier release: of the handle, or for [`Misuse::WrongOrder`] of its parent.
    pub released: Place,
    /// A [`Misuse`].
    pub misuse: u8,
    /// The handle's [`Kind`], or where it is unknown the kind that the call expects.
    pub kind: u8,
    pub runtime: RuntimeId,
    pub unused: u8,
    /// The first of them was the process's misuse of this number, from 1. It is 0 in release 0.1.
    pub number: u64,
}

impl Record for MisuseRecord {
    const TAG: Tag = Tag::Misuses;
}
