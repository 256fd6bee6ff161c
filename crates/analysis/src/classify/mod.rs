//! The one place that turns a recording's facts into findings.
//!
//! Each source of findings or of summaries is a file, and a line of [`STEPS`].

mod accounting;
mod advice;
mod allocators;
pub mod blocks;
mod caches;
mod causes;
mod clock;
mod destroyed;
pub(crate) mod growth;
mod keepers;
mod live;
mod marks;
mod misuse;
mod parts;
mod process;
mod retained;
pub(crate) mod usage;
mod warm_up;
pub mod wording;

pub use caches::advice as pool_advice;
pub use growth::growth_finding;
pub use usage::describe as describe_usage;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Place, Recording, RuntimeId, SiteRecord, Version};
use hipleak_report::{Finding, FindingType, Findings, ProcessSummary, Related, Role};
use hipleak_symbols::{Stacks, Symbolizer};

/// They run in this order, and each may amend what the earlier ones found.
const STEPS: &[fn(&mut Case)] = &[
    process::summarize,
    accounting::summarize,
    allocators::summarize,
    misuse::find,
    live::find,
    destroyed::find,
    retained::find,
    growth::find,
    marks::find,
    warm_up::find,
];

/// One recording, and all that was found in it so far.
pub struct Case<'a> {
    pub recording: &'a Recording,
    pub stacks: Stacks<'a>,
    pub process: ProcessSummary,
    pub findings: Findings,
    searches: keepers::Searches<'a>,
    pub gaps: Vec<String>,
    pub remarks: Vec<String>,
}

pub fn classify<'a>(recording: &'a Recording, symbolizer: &'a mut Symbolizer) -> Case<'a> {
    let mut case = Case::new(recording, symbolizer.stacks(recording));
    for source in STEPS {
        source(&mut case);
    }
    case
}

impl<'a> Case<'a> {
    fn new(recording: &'a Recording, stacks: Stacks<'a>) -> Case<'a> {
        let (process, findings) = Default::default();
        let searches = keepers::Searches::of(recording);
        Case { recording, stacks, process, findings, searches, gaps: Vec::new(), remarks: Vec::new() }
    }

    /// Whether it has a finding or a gap, or failed after running out of memory.
    pub fn has_news(&self) -> bool {
        let ran_out = self.recording.failures.records().next().is_some() && self.process.exit_code != Some(0);
        ran_out || !self.findings.is_empty() || !self.gaps.is_empty()
    }

    /// A finding at a place, with nothing counted yet. Fill it in and add it to `findings`.
    pub fn finding(&mut self, finding_type: FindingType, kind: Kind, place: Place) -> Finding {
        Finding::new(finding_type, kind, self.call(place), self.stacks.get(place.stack()))
    }

    /// The same, with the site's device and scope. None for a kind of a later release.
    pub fn site_finding(&mut self, finding_type: FindingType, site: &SiteRecord) -> Option<Finding> {
        let mut finding = self.finding(finding_type, site.kind()?, site.place);
        finding.allocator = blocks::allocator_name(self.recording, site);
        finding.devices.extend(site.device());
        finding.scopes.extend(self.recording.scopes.get(&site.scope).cloned());
        Some(finding)
    }

    /// Gives the finding a related stack, if the place is known.
    pub fn relate(&mut self, finding: &mut Finding, role: Role, place: Place) {
        if let Some(place) = place.known() {
            finding.relate(Related { role, call: self.call(place), stack: self.stacks.get(place.stack()) });
        }
    }

    pub fn version(&self, runtime: RuntimeId) -> Option<Version> {
        self.recording.runtimes.get(&runtime).map(|runtime| runtime.version)
    }

    /// Notes something that we did not see, under the process's name.
    pub fn add_gap(&mut self, reason: &str) {
        self.gaps.push(format!("{}: {reason}", self.process.label()));
    }

    fn call(&mut self, place: Place) -> Option<String> {
        self.stacks.call(place)
    }
}
