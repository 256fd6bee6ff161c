//! The recording: the live table of one process, in a file that is valid at every instant.

mod allocators;
mod api;
pub mod bundle;
mod cases;
pub mod distress;
mod driver;
mod ending;
mod follow;
mod history;
mod ids;
pub mod journal;
pub mod keepers;
pub mod kind;
pub mod layout;
mod liveness;
mod marks;
mod notes;
pub mod options;
pub mod privacy;
pub mod ranks;
mod read;
mod scratch;
pub mod seal;
pub mod secrets;
mod shards;
mod sharing;
mod since;
mod slot;
mod trace;
mod vendors;
mod work;
mod write;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use allocators::{Allocator, PoolLimit, PoolState};
pub use api::{Api, CallFacts, Front};
pub use bundle::Location;
pub use cases::{TestCaseRecord, TestCases, TestEnd};
pub use driver::{
    Cause, CostRecord, DriverBalance, DriverDeviceRecord, DriverMoment, HSA_CLIENTS, Part, PartRecord,
    PartShare, PileRecord,
};
pub use ending::Ending;
pub use follow::Follower;
pub use history::{BUCKETS, FailureRecord, HistoryRecord, Holder, Subject};
pub use ids::{CallId, FrameId, HandleId, Layer, ModuleId, RuntimeId, ScopeId, StackId};
pub use layout::{
    Amount, DeviceKey, DeviceRecord, HandleRecord, Header, Leaving, Misuse, MisuseRecord, Place, PoolRecord,
    RawFrame, Record, SiteRecord, State, Trouble, Vendor,
};
pub use liveness::is_being_written;
pub use marks::MarkRecord;
pub use notes::{InterpretedFrame, Module, Note, Process, Runtime, Version};
pub use read::{Chunk, Source, chunks, read_header};
pub use scratch::{KEPT_SCRATCH_EVENTS, ScratchOperation, ScratchRecord};
pub use sharing::{Pace, ShareRecord};
pub use since::{Check, FreedBlock};
pub use slot::{Link, SiteSlot, Slot};
pub use trace::{MAX_TRACE_EVENTS, TraceRecord, read_trace};
pub use vendors::FIRST_BESIDE_AMD;
pub use work::{Activity, Cadence, Effort, Piles, Sample, TrailRecord, WORK_LANE_WORDS, Work};
pub use write::of_notes;

/// An error means that tracking cannot go on.
pub type Tracked<T = ()> = Result<T, Trouble>;

/// A recording, read into memory. The file may be damaged, so every reference between its parts
/// is looked up and may be missing, and every number may be huge.
#[derive(Debug, Default)]
pub struct Recording {
    pub header: Header,
    /// Whether its process still had it mapped when it was opened.
    pub running: bool,
    pub process: Process,
    pub runtimes: BTreeMap<RuntimeId, Runtime>,
    /// See [`Self::api`].
    pub apis: BTreeMap<RuntimeId, Api>,
    pub allocators: BTreeMap<Layer, Allocator>,
    /// Whether it has been cut down to answer a question about its live handles.
    pub is_excerpt: bool,
    pub modules: FxHashMap<ModuleId, Module>,
    pub interpreted_frames: FxHashMap<FrameId, InterpretedFrame>,
    pub calls: FxHashMap<CallId, String>,
    pub scopes: FxHashMap<ScopeId, String>,
    pub noted_gaps: Vec<String>,
    pub remarks: Vec<String>,
    /// Oldest first.
    pub searches: Vec<keepers::Search>,
    pub stacks: FxHashMap<StackId, Vec<RawFrame>>,
    pub handles: Table<HandleRecord>,
    pub sites: Table<SiteRecord>,
    pub devices: Table<DeviceRecord>,
    pub pools: Table<PoolRecord>,
    pub misuses: Table<MisuseRecord>,
    pub histories: Table<HistoryRecord>,
    /// None in a recording of release 0.1.
    pub work: Option<Work>,
    pub trails: Table<TrailRecord>,
    /// By their slots, each shard's record of the sites that several have one of.
    pub split_sites: FxHashMap<SiteSlot, Vec<SiteRecord>>,
    pub failures: Table<FailureRecord>,
    pub marks: Table<MarkRecord>,
    pub cases: Table<TestCaseRecord>,
    pub shares: Table<ShareRecord>,
    pub pace: Pace,
    pub scratch: Table<ScratchRecord>,
    pub driver_devices: Table<DriverDeviceRecord>,
    pub costs: Table<CostRecord>,
    pub piles: Table<PileRecord>,
    pub driver_parts: Table<PartRecord>,
    pub hsa_clients: FxHashMap<u8, String>,
}

impl Recording {
    pub fn troubles(&self) -> impl Iterator<Item = Trouble> {
        let bits = self.header.troubles;
        (0..u64::BITS).filter_map(Trouble::from_repr).filter(move |trouble| bits & trouble.bit() != 0)
    }

    /// Whether later releases went unseen, so that what looks live may have been given back.
    pub fn stopped_tracking(&self) -> bool {
        self.troubles().any(Trouble::stops_tracking)
    }

    /// Everything that we did not see, as sentences for the user.
    pub fn gaps(&self) -> impl Iterator<Item = &str> {
        let troubles = self.troubles().map(|trouble| trouble.explanation());
        self.noted_gaps.iter().map(String::as_str).chain(troubles)
    }

    /// From the caller of the API function outward.
    pub fn stack(&self, id: StackId) -> &[RawFrame] {
        self.stacks.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn call_name(&self, id: CallId) -> Option<&str> {
        self.calls.get(&id).map(String::as_str)
    }

    /// The record that `child` holds. A parent is older than its child, which rules out cycles,
    /// and a slot that was reused while the file was being read.
    pub fn parent(&self, child: &HandleRecord) -> Option<&HandleRecord> {
        self.handles.follow(child.parent).filter(|parent| parent.id < child.id)
    }

    pub fn device(&self, ordinal: u32) -> Option<&DeviceRecord> {
        self.devices_in_use().find(|device| device.ordinal() == ordinal)
    }
}

/// Every slot of one table, free ones included.
#[derive(Debug)]
pub struct Table<R>(pub Vec<R>);

impl<R> Default for Table<R> {
    fn default() -> Self {
        Table(Vec::new())
    }
}

impl<R: Record> Table<R> {
    pub fn get(&self, slot: Slot<R>) -> Option<&R> {
        self.0.get(slot.index()).filter(|record| record.in_use())
    }

    pub fn follow(&self, link: Link<R>) -> Option<&R> {
        self.get(link.get()?)
    }

    /// The slots in use, with their numbers.
    pub fn slots(&self) -> impl Iterator<Item = (Slot<R>, &R)> {
        (0..).map(Slot::new).zip(&self.0).filter(|(_, record)| record.in_use())
    }

    pub fn records(&self) -> impl Iterator<Item = &R> {
        self.0.iter().filter(|record| record.in_use())
    }
}
