//! The fields of a report. Released reports must stay readable and scripts must keep working, so
//! never rename a field, and give each new one a default.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hipleak_recording::Misuse;
use hipleak_recording::kind::Kind;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::{Growth, Holding, OutOfMemory, Timeline};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub verdict: Verdict,
    /// Every gap, whatever the verdict, as sentences.
    pub incomplete: Vec<String>,
    /// What the user should know, and that leaves the verdict alone.
    #[serde(default)]
    pub remarks: Vec<String>,
    pub processes: Vec<ProcessSummary>,
    /// The merged reports and folders that were incomplete because no HIP call made a handle.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub runs_without_hip: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_commands: BTreeSet<crate::FailedCommand>,
    /// What `run` started, where no process is there to tell.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub commands_without_hip: BTreeSet<Vec<String>>,
    /// In the order in which to read them.
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub gate: crate::Outcome,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Clean,
    Findings,
    /// Also that of a report which the gate has not judged.
    #[default]
    Incomplete,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessSummary {
    pub pid: u32,
    pub command: Vec<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// It ended without meaning to, by a signal that may not be known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub killed: bool,
    /// How many handles of each kind it made.
    pub created: BTreeMap<Kind, u64>,
    /// The largest of its devices' peaks.
    pub peak_bytes: u64,
    /// The folder of its recording, which the processes of one run share.
    pub run: Option<String>,
    pub host: String,
    pub rank: Option<u32>,
    pub test: Option<String>,
    /// The case that it was in when it ended, where it runs several in turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_test: Option<String>,
    pub duration_ns: u64,
    pub runtimes: Vec<RuntimeSummary>,
    pub devices: Vec<DeviceSummary>,
    pub pools: Vec<PoolSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocators: Vec<crate::AllocatorSummary>,
    /// The latest first.
    pub out_of_memory: Vec<OutOfMemory>,
    /// In order of time. Of frequent marks, only an even sample.
    pub marks: Vec<Mark>,
    /// How often it was searched for what holds its memory.
    pub searches: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeSummary {
    /// `HIP`, or `CUDA` for NVIDIA's driver.
    pub name: String,
    pub path: String,
    pub version: String,
    /// Exports that seem to create or release something, and that hipleak does not know.
    pub unknown_calls: Vec<String>,
}

/// A moment that the program named through `hipleak.h`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    pub label: String,
    pub time_ns: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_warmup: bool,
}

/// Bytes are those that the program asked for, with an allocator's blocks in place of its segments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceSummary {
    pub device: u32,
    pub total_bytes: Option<u64>,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub peak_ns: u64,
    /// Largest first. Of many processes, those with small peaks list only a few, and have no timeline.
    pub peak_holders: Vec<Holding>,
    /// Set where Python's collector later freed most of the peak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collector_note: Option<String>,
    pub timeline: Option<Timeline>,
    /// The driver's view. None where the driver could not be watched.
    pub accounting: Option<super::Accounting>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolSummary {
    /// Counts from 1 in each process, in order of first use.
    pub number: u64,
    pub device: Option<u32>,
    pub default: bool,
    pub destroyed: bool,
    pub used_bytes: u64,
    pub high_water_bytes: u64,
}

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
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FindingType {
    #[default]
    Leak,
    Held,
    Dangling,
    Misuse,
    Retained,
    Growth,
}

/// One cause at one site, over all processes. A new field needs its rule in `merge.rs`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    #[serde(rename = "type")]
    pub finding_type: FindingType,
    pub kind: Kind,
    pub count: u64,
    pub bytes: u64,
    pub call: Option<String>,
    /// Of a `block`: `pytorch`, `cupy`, `xla`, `ggml`, or an arena's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocator: Option<String>,
    pub suppressed: bool,
    pub fails: bool,
    /// The rule's file and line, or a default set's name.
    #[serde(default)]
    pub suppressed_by: Option<String>,
    #[serde(default)]
    pub baseline: Option<crate::Standing>,
    #[serde(flatten, with = "crate::culprit")]
    pub stack: Stack,
    pub related: Vec<Related>,
    /// What happened, as one sentence.
    #[serde(default)]
    pub summary: String,
    /// What to do about it, on the runtime in use.
    #[serde(default)]
    pub advice: Option<String>,
    #[serde(default)]
    pub misuse: Option<Misuse>,
    /// What the driver spends on it, where that is known.
    #[serde(default)]
    pub driver_bytes: Option<u64>,
    /// Set for a `retained`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<super::Retention>,
    /// Set for a `growth`, and for any other finding whose site kept climbing.
    #[serde(default)]
    pub growth: Option<Growth>,
    /// The `id` of the suppressed finding whose climb this `growth` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth_of: Option<String>,
    /// The kind of the parent that was released first.
    #[serde(default)]
    pub parent_kind: Option<Kind>,
    /// How many live views, textures and surfaces of these handles are part of this finding.
    #[serde(default)]
    pub children: BTreeMap<Kind, u64>,
    #[serde(default)]
    pub devices: Vec<u32>,
    /// The labels of the scopes in which the handles were made.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// How many of `count` were made before the program marked the end of its warm-up.
    #[serde(default)]
    pub warmup_count: u64,
    /// The first few of the handles.
    #[serde(default)]
    pub handles: Vec<HandleSample>,
    #[serde(default)]
    pub occurrences: Vec<Occurrence>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<crate::TestShare>,
    /// Set where it stands for all that a library made under one call. Its `call` is then that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<LibraryObject>,
    /// The findings that such an `object` is made of, or the blocks of one line, the largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Finding>,
    /// A library made it for an object, and kept it when that was destroyed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outlives_object: bool,
    #[serde(flatten)]
    pub keepers: crate::Keepers,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LibraryObject {
    /// The library's function that the user's code called.
    pub entry: String,
    /// As in `rocFFT plan`. With it, the finding's `count` is of objects, and without it of handles.
    pub noun: Option<String>,
    pub destroy: Option<String>,
    /// False where the object took nothing until `entry` used it.
    pub made_here: bool,
    /// There may be fewer than the finding's `count`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub at_most: bool,
}

/// A finding's share in one process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Occurrence {
    /// An index into [`Report::processes`].
    pub process: usize,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandleSample {
    /// Unique in its process, whatever the address.
    pub id: u64,
    /// In hexadecimal.
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Related {
    pub role: Role,
    pub call: Option<String>,
    pub stack: Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Created,
    Released,
    ParentCreated,
    /// Also a pool that was destroyed with the block still in it.
    ParentReleased,
    /// The device reset that ended what the program never released.
    Reset,
    /// The end of a context, which did the same.
    ContextEnded,
    /// A release that came after the runtime had shut down.
    ReleasedLate,
    /// A view, texture or surface that was leaked with its parent.
    ChildCreated,
    /// A later call, under which a library added to its object.
    PartCreated,
    /// The launch of the graph that has the allocation.
    Launched,
    Exported,
    /// It succeeded, and ended less than it was asked to.
    ReleaseFellShort,
    ReleaseFailed,
}

/// From the caller of the HIP function outward. Many findings and processes share each stack.
pub type Stack = Arc<[Frame]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// Demangled, without its parameters.
    pub function: Option<Arc<str>>,
    /// A C++ function with its parameters, as the sanitizers print it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<Arc<str>>,
    /// Local to its source file or to another function. gcc's debug data leaves out the scope of
    /// such a name, so the `id` must too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub internal: bool,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub module: Option<Arc<str>>,
    /// The address in the module, where no source line is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// It ended in a jump and left the stack, and was put back from the program's code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tail_call: bool,
    /// A Python frame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interpreted: bool,
    /// In a system or ROCm library or header, and so not the user's own code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub library: bool,
    /// A library's frame that release 0.1 took for the user's, as the ids of its baselines do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_own: bool,
    /// It only hands on what its caller asked for, so the culprit lies further out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrapper: bool,
    /// It started the thread that the frames before it ran on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub started_thread: bool,
}

impl ProcessSummary {
    /// The program's file name, without its folder.
    pub fn program(&self) -> &str {
        self.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("process")
    }

    /// Names the process in a sentence, as in `app (rank 3, pid 42, test Gemm.Small)`.
    pub fn label(&self) -> String {
        let rank = self.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
        let test = self.current_test().map(|test| format!(", test {test}")).unwrap_or_default();
        format!("{} ({rank}pid {}{test})", self.program(), self.pid)
    }
}
