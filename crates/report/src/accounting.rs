//! Where a device's VRAM went, as the driver counts it. `docs/vram.md` explains each part.

use hipleak_recording::Part;
use serde::{Deserialize, Serialize};

use crate::{DeviceSummary, Finding, Stack};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounting {
    /// When the driver held the most.
    pub peak: Balance,
    /// After the last exit handler, or where the recording stops.
    pub end: Balance,
    /// None where the runtime does not tell of its scratch memory.
    pub scratch: Option<ScratchSummary>,
    /// Why the figures are too low, where some memory is known to have passed hipleak by.
    pub partial: Option<String>,
    /// Which calls caused the peak's other lines than the program's handles, largest first.
    pub holders: Vec<PartHolding>,
    /// The process works on another GPU, and has paid to wake this one.
    pub barely_used: bool,
}

/// What one call had caused of one line of the accounting, at some moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PartHolding {
    pub part: Part,
    pub call: Option<String>,
    pub count: u64,
    pub bytes: u64,
    #[serde(flatten, with = "crate::culprit")]
    pub stack: Stack,
}

/// A line's name in a sentence.
pub fn part_name(part: Part) -> &'static str {
    match part {
        Part::Runtime => "the runtime's own",
        Part::PoolReserve => "pool reserve",
        Part::Rounding => "emptied blocks",
        Part::Scratch => "scratch",
    }
}

/// All that the driver holds at one moment. The parts add up to `driver_bytes`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    pub time_ns: u64,
    pub driver_bytes: u64,
    /// What the program asked for and has not given back.
    pub handles_bytes: u64,
    /// The segments of frameworks' pools and of arenas, which are no part of `handles_bytes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<crate::PoolShare>,
    /// What the driver spends on those handles beyond that, and the runtime's cache of small blocks.
    pub rounding_bytes: u64,
    /// What memory pools keep for reuse.
    pub pool_reserve_bytes: u64,
    /// None where it is unknown, and so part of `runtime_bytes`.
    pub scratch_bytes: Option<u64>,
    /// The runtime's own: queues, code, kernel arguments, and whatever it retains.
    pub runtime_bytes: u64,
    /// What others took straight from HSA, largest first.
    pub libraries: Vec<LibraryShare>,
    pub unexplained_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LibraryShare {
    /// The path of the library or program that called HSA.
    pub module: String,
    pub bytes: u64,
}

/// What the runtime gave to a device's queues, over the whole run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScratchSummary {
    pub current_bytes: u64,
    pub peak_bytes: u64,
    pub allocations: u64,
    /// How many of the allocations were for one launch only.
    pub use_once: u64,
    pub frees: u64,
    pub reclaims: u64,
}

/// One line of an accounting. A size is None where it is unknown.
pub struct AccountingLine {
    pub label: String,
    pub peak_bytes: Option<u64>,
    pub end_bytes: Option<u64>,
}

impl DeviceSummary {
    /// It is 0 where the driver could not be watched.
    pub fn driver_peak_bytes(&self) -> u64 {
        self.accounting.as_ref().map_or(0, |accounting| accounting.peak.driver_bytes)
    }
}

impl Accounting {
    /// Some runtimes take one block on every device, used or not.
    pub fn is_idle(&self) -> bool {
        self.peak.handles_bytes == 0
            && self.peak.pools.is_empty()
            && self.peak.libraries.is_empty()
            && self.peak.driver_bytes <= 2 << 20
    }

    /// The parts, in the order and the words that every readable format uses.
    pub fn lines(&self) -> Vec<AccountingLine> {
        let line = |label: &str, part: &dyn Fn(&Balance) -> Option<u64>| AccountingLine {
            label: label.to_owned(),
            peak_bytes: part(&self.peak),
            end_bytes: part(&self.end),
        };
        let mut lines = vec![
            line("the program's handles", &|balance| Some(balance.handles_bytes)),
            line("rounding", &|balance| Some(balance.rounding_bytes)),
            line("pool reserves", &|balance| Some(balance.pool_reserve_bytes)),
            line("scratch", &|balance| balance.scratch_bytes),
            line("the runtime's own", &|balance| Some(balance.runtime_bytes)),
        ];
        let titles = self.peak.pools.iter().chain(&self.end.pools).map(|pool| &pool.title);
        let pools = std::collections::BTreeSet::from_iter(titles).into_iter().flat_map(|title| {
            let part = |balance: &Balance, part: fn(&crate::PoolShare) -> u64| {
                Some(balance.pools.iter().find(|pool| pool.title == *title).map_or(0, part))
            };
            [
                line(&format!("{title}, in use"), &|balance| part(balance, |pool| pool.in_use_bytes)),
                line(&format!("{title}, cached"), &|balance| part(balance, |pool| pool.cached_bytes)),
            ]
        });
        lines.splice(1..1, pools);
        let mut libraries = std::collections::BTreeMap::<&str, [u64; 2]>::new();
        for (moment, balance) in [&self.peak, &self.end].into_iter().enumerate() {
            for share in &balance.libraries {
                libraries.entry(&share.module).or_default()[moment] = share.bytes;
            }
        }
        lines.extend(libraries.into_iter().map(|(module, [peak, end])| AccountingLine {
            label: format!("{}, from HSA", module.rsplit('/').next().unwrap_or(module)),
            peak_bytes: Some(peak),
            end_bytes: Some(end),
        }));
        lines.push(line("unexplained", &|balance| Some(balance.unexplained_bytes)));
        lines
    }
}

/// How the runtime piled up the memory of a `retained` finding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    /// How many times the call took VRAM that stayed.
    pub repetitions: u64,
    pub bytes_per_repetition: u64,
    pub runtime_version: Option<String>,
    /// The line of the accounting that has the memory.
    pub part: Part,
    /// The call kept it although it failed.
    pub failed_call: bool,
}

impl Finding {
    /// Takes in the driver's figures of an equal finding, whose bytes it has already added.
    pub(super) fn absorb_driver_figures(&mut self, driver_bytes: Option<u64>, retention: Option<Retention>) {
        self.driver_bytes = self.driver_bytes.into_iter().chain(driver_bytes).reduce(u64::saturating_add);
        if let (Some(total), Some(other)) = (&mut self.retention, retention) {
            total.repetitions = total.repetitions.saturating_add(other.repetitions);
            total.bytes_per_repetition = self.bytes / total.repetitions.max(1);
        }
    }
}
