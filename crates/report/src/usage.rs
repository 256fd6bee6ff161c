//! The fields of a report that say how memory moved over the run. As in `model.rs`, never rename one.

use hipleak_recording::kind::Kind;
use serde::{Deserialize, Serialize};

use crate::Stack;

/// How a finding's site climbed. Over several processes, rates and peaks are sums.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Growth {
    /// It kept its pace through many steps until its loop ended, or ended in running out of memory.
    pub sustained: bool,
    /// It was going on when an allocation failed.
    pub ran_out: bool,
    /// How many steps it lasted. It is 0, like the pace by the step, for a recording of release 0.1.
    pub steps: u64,
    pub count_per_step: f64,
    pub bytes_per_step: f64,
    /// As `seconds_to_full`.
    pub steps_to_full: Option<f64>,
    /// Over the later half of the climb. It is 0 where one block is replaced by larger ones.
    pub count_per_second: f64,
    pub bytes_per_second: f64,
    /// How long the climb lasted.
    pub duration_ns: u64,
    /// At this rate, from the device's peak. None for host memory, and for a device of unknown size.
    pub seconds_to_full: Option<f64>,
    /// Set where those two count up to the limit of a pool or an arena, which comes before the device's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<u64>,
    pub peak_count: u64,
    pub peak_bytes: u64,
    /// Set where no one site climbs, but these figures are those of many together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    /// What was kept at 16 of its steps, from the first to the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub course: Vec<Kept>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    /// The climb's first is 1.
    pub step: u64,
    pub count: u64,
    pub bytes: u64,
}

/// Sites that share their innermost native caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spread {
    pub sites: u64,
    /// How many inner frames all their stacks have in common.
    pub shared_frames: usize,
}

impl Growth {
    /// Whether the blocks became larger, and not more.
    pub fn is_in_size_alone(&self) -> bool {
        self.count_per_second == 0.0 && self.count_per_step == 0.0
    }

    pub fn absorb(&mut self, other: Growth) {
        self.sustained |= other.sustained;
        self.ran_out |= other.ran_out;
        self.steps = self.steps.max(other.steps);
        self.steps_to_full = self.steps_to_full.into_iter().chain(other.steps_to_full).reduce(f64::min);
        // A stored report may hold any number, and JSON has no infinity.
        self.count_per_step = (self.count_per_step + other.count_per_step).min(f64::MAX);
        self.bytes_per_step = (self.bytes_per_step + other.bytes_per_step).min(f64::MAX);
        self.count_per_second = (self.count_per_second + other.count_per_second).min(f64::MAX);
        self.bytes_per_second = (self.bytes_per_second + other.bytes_per_second).min(f64::MAX);
        self.duration_ns = self.duration_ns.max(other.duration_ns);
        self.seconds_to_full = self.seconds_to_full.into_iter().chain(other.seconds_to_full).reduce(f64::min);
        self.peak_count = self.peak_count.saturating_add(other.peak_count);
        self.peak_bytes = self.peak_bytes.saturating_add(other.peak_bytes);
        self.limit_bytes = self.limit_bytes.or(other.limit_bytes);
        self.spread = self.spread.or(other.spread);
        self.course.resize(self.course.len().max(other.course.len()), Kept::default());
        for (kept, other) in self.course.iter_mut().zip(other.course) {
            kept.step = kept.step.max(other.step);
            kept.count = kept.count.saturating_add(other.count);
            kept.bytes = kept.bytes.saturating_add(other.bytes);
        }
    }
}

/// What one site held at some moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub kind: Kind,
    pub call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocator: Option<String>,
    pub count: u64,
    pub bytes: u64,
    #[serde(flatten, with = "crate::culprit")]
    pub stack: Stack,
    /// How many of its bytes Python's collector later freed.
    pub collected_bytes: u64,
    #[serde(flatten)]
    pub keepers: crate::Keepers,
}

/// The allocations at one site that failed for lack of memory, as of the last of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OutOfMemory {
    pub kind: Kind,
    pub call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocator: Option<String>,
    pub device: Option<u32>,
    /// How many times it failed.
    pub count: u64,
    pub requested_bytes: u64,
    /// What the program held of the same memory.
    pub live_bytes: u64,
    pub first_ns: u64,
    pub last_ns: u64,
    /// The process made nothing more, and failed.
    pub fatal: bool,
    /// Set where allocators had reserved some of that memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<crate::PoolUse>,
    #[serde(flatten, with = "crate::culprit")]
    pub stack: Stack,
    /// Largest first.
    pub holders: Vec<Holding>,
    /// All that the driver held on the device then, where it could be watched.
    pub driver: Option<crate::Balance>,
    /// As an accounting's `holders`.
    pub driver_holders: Vec<crate::PartHolding>,
    /// Set where Python's collector later freed most of what the `holders` held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collector_note: Option<String>,
}

/// A device's memory in buckets of equal time. All series have one length, and their last bucket
/// is the one in which the recording ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    pub start_ns: u64,
    pub bucket_ns: u64,
    /// What the program held at each bucket's end.
    pub bytes: Vec<u64>,
    /// The most that it held within each bucket.
    pub most_bytes: Vec<u64>,
    /// What the driver held at each bucket's end, where it could be watched.
    pub driver_bytes: Option<Vec<u64>>,
    /// The largest shares of `bytes`, largest first.
    pub sites: Vec<SiteSeries>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocators: Vec<ReserveSeries>,
    /// Where there are allocators, the share of `bytes` that is none of their blocks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handles_bytes: Vec<u64>,
}

/// What a pool or an arena had reserved at each bucket's end. Its blocks in use are part of that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReserveSeries {
    pub title: String,
    pub reserved_bytes: Vec<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteSeries {
    pub kind: Kind,
    pub call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocator: Option<String>,
    #[serde(flatten, with = "crate::culprit")]
    pub stack: Stack,
    pub bytes: Vec<u64>,
    /// Its share of the device's peak.
    pub peak_bytes: Option<u64>,
}
