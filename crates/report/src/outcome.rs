//! What the gate adds to a report, kept apart so that a stored report can be judged again.

use serde::{Deserialize, Serialize};

use crate::{Finding, Verdict};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Those of the report's `incomplete` that come from the gate's settings, not from a recording.
    pub incomplete: Vec<String>,
    /// The `hipleak.toml` that was read.
    pub config: Option<String>,
    /// Every rule of the user's files.
    pub suppressions: Vec<RuleUse>,
    /// Only those that suppressed something.
    pub default_sets: Vec<SetUse>,
    pub baseline: Option<Comparison>,
    pub max_bytes: Option<ByteLimit>,
    pub max_peak: Option<PeakLimit>,
    pub max_driver_peak: Option<PeakLimit>,
}

/// What a rule or a set suppressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub findings: u64,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleUse {
    pub file: String,
    pub line: usize,
    pub rule: String,
    #[serde(flatten)]
    pub suppressed: Tally,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetUse {
    pub name: String,
    #[serde(flatten)]
    pub suppressed: Tally,
}

/// A report against a baseline, by id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    pub file: String,
    pub known: Vec<Entry>,
    pub new: Vec<Entry>,
    pub grown: Vec<Grown>,
    /// In the baseline and not in the report: fixed, or not reached.
    pub fixed: Vec<Entry>,
    /// It has entries of version 1, which accept more than they should.
    pub outdated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub id: String,
    /// For what `main` itself leaks, the program and the source file, as `program:file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The largest in any one process.
    pub count: u64,
    pub bytes: u64,
    /// The largest in any one test.
    pub count_in_test: u64,
    pub bytes_in_test: u64,
    pub description: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grown {
    #[serde(flatten)]
    pub now: Entry,
    pub baseline_count: u64,
    /// None in a baseline of version 1.
    #[serde(default)]
    pub baseline_bytes: Option<u64>,
}

/// A finding against a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    New,
    Known,
    Grown,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ByteLimit {
    pub limit: u64,
    /// The sum over the findings that would fail without the limit.
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeakLimit {
    pub limit: u64,
    /// Highest first.
    pub exceeded: Vec<Peak>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Peak {
    /// An index into the report's processes.
    pub process: usize,
    pub device: Option<u32>,
    pub bytes: u64,
}

/// A peak, and the limit that it is over.
#[derive(Clone, Copy)]
pub struct Excess {
    /// Without its dashes.
    pub flag: &'static str,
    pub limit: u64,
    pub peak: Peak,
}

impl Outcome {
    /// Those that were set, each with its flag's name.
    pub fn peak_limits(&self) -> impl Iterator<Item = (&'static str, &PeakLimit)> {
        let limits = [("max-peak", &self.max_peak), ("max-driver-peak", &self.max_driver_peak)];
        limits.into_iter().filter_map(|(flag, limit)| Some((flag, limit.as_ref()?)))
    }

    pub fn exceeded_peaks(&self) -> impl Iterator<Item = Excess> {
        self.peak_limits().flat_map(|(flag, PeakLimit { limit, exceeded })| {
            exceeded.iter().map(move |&peak| Excess { flag, limit: *limit, peak })
        })
    }
}

impl Finding {
    /// Whether it is neither suppressed nor accepted by the baseline.
    pub fn is_open(&self) -> bool {
        !self.suppressed && self.baseline != Some(Standing::Known)
    }
}

impl Verdict {
    /// The exit status of `run` and `check`.
    pub fn exit_status(self) -> u8 {
        match self {
            Verdict::Clean => 0,
            Verdict::Findings => 23,
            Verdict::Incomplete => 24,
        }
    }
}
