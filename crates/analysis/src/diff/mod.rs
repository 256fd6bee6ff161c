//! What changed from one state to another. `docs/live.md` describes the JSON.

mod by_id;
mod same_run;

use std::cmp::Reverse;

use serde::Serialize;

pub use by_id::by_id;
pub use same_run::{Identity, SameRun};

use hipleak_report::{Finding, ProcessSummary};

const SCHEMA: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub mode: Mode,
    /// The time between two states of one run.
    pub elapsed_ns: Option<u64>,
    /// What either side did not see.
    pub incomplete: Vec<String>,
    pub remarks: Vec<String>,
    /// Those of the new side.
    pub processes: Vec<ProcessSummary>,
    /// Their `count` and `bytes` are what was added.
    pub findings: Vec<Change>,
    /// Their `count` and `bytes` are what went away. Only by `id`.
    pub reduced: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Handle by handle: what was made between the two and is still live, by site.
    SameRun,
    /// Totals, by finding `id`.
    ById,
}

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub finding: Finding,
    pub old: Total,
    pub new: Total,
}

/// All that one side has of a site or an `id`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Total {
    pub count: u64,
    pub bytes: u64,
}

impl Total {
    pub fn of(finding: &Finding) -> Total {
        Total { count: finding.count, bytes: finding.bytes }
    }

    pub fn add(&mut self, other: Total) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    /// By how much it exceeds the other, in each respect.
    pub fn above(self, other: Total) -> Total {
        Total { count: self.count.saturating_sub(other.count), bytes: self.bytes.saturating_sub(other.bytes) }
    }

    fn size(self) -> (u64, u64) {
        (self.bytes, self.count)
    }
}

/// What has risen the most comes first, so a site that only replaces its handles comes last.
fn sort(changes: &mut [Change]) {
    changes.sort_by_cached_key(|Change { finding, old, new }| {
        (
            Reverse((new.above(*old).size(), Total::of(finding).size())),
            finding.id.clone(),
            finding.stack.clone(),
        )
    });
}
