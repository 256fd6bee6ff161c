//! The gate: which findings count, which of them fail, and the verdict.

mod baseline;
mod climbs;
mod doubts;
mod file;
mod peaks;
mod route;
mod rule_index;
mod size;
pub mod suppressions;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use baseline::Baseline;
pub use file::read_text;
pub use size::parse_size;
pub use suppressions::Suppressions;

use self::suppressions::RuleList;
use hipleak_report::{ByteLimit, Finding, FindingType, Outcome, Report, RuleUse, SetUse, Tally, Verdict};

/// One value of `--fail-on`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailOn {
    Type(FindingType),
    /// Only those climbs that are sustained.
    Sustained,
}

#[derive(Clone, Debug)]
pub struct Gate {
    /// The user's files. The first rule that matches takes the finding, and the default sets come last.
    pub suppressions: Vec<Suppressions>,
    pub default_sets: Vec<Suppressions>,
    pub baseline: Option<Baseline>,
    pub fail_on: BTreeSet<FailOn>,
    pub max_bytes: Option<u64>,
    pub max_peak: Option<u64>,
    pub max_driver_peak: Option<u64>,
    pub allow_no_hip: bool,
    pub allow_held: bool,
    /// The file that some of these settings came from, for the report.
    pub config: Option<String>,
}

impl Default for Gate {
    fn default() -> Gate {
        use FindingType::{Dangling, Leak, Misuse, Retained};
        Gate {
            suppressions: Vec::new(),
            default_sets: Suppressions::default_sets(),
            baseline: None,
            fail_on: [Leak, Dangling, Misuse, Retained]
                .map(FailOn::Type)
                .into_iter()
                .chain([FailOn::Sustained])
                .collect(),
            max_bytes: None,
            max_peak: None,
            max_driver_peak: None,
            allow_no_hip: false,
            allow_held: false,
            config: None,
        }
    }
}

/// Takes back all that a gate added, which leaves what the recordings gave.
pub fn forget(report: &mut Report) {
    let earlier = std::mem::take(&mut report.gate);
    let doubts = BTreeSet::from_iter(earlier.incomplete);
    report.incomplete.retain(|reason| !doubts.contains(reason));
    crate::objects::scatter(&mut report.findings);
    report.findings.retain(|finding| finding.growth_of.is_none());
    for finding in &mut report.findings {
        (finding.suppressed, finding.fails) = (false, false);
        (finding.suppressed_by, finding.baseline) = (None, None);
    }
}

impl Gate {
    /// Replaces whatever an earlier gate decided about the report.
    pub fn judge(&self, report: &mut Report) {
        forget(report);
        let mut outcome = Outcome { config: self.config.clone(), ..Outcome::default() };
        self.suppress(&mut report.findings, &mut outcome);
        let climbs = climbs::hidden_climbs(&report.findings);
        if !climbs.is_empty() {
            // A rule that names growth may take these too, so all are judged afresh.
            forget(report);
            report.findings.extend(climbs);

            (outcome.suppressions, outcome.default_sets) = Default::default();
            self.suppress(&mut report.findings, &mut outcome);
        }
        crate::objects::gather(&mut report.findings);
        hipleak_report::sort(&mut report.findings);
        outcome.baseline =
            self.baseline.as_ref().map(|known| known.compare(&mut report.findings, &report.processes));
        for finding in &mut report.findings {
            let fails_as_type = self.fail_on.contains(&FailOn::Type(finding.finding_type));
            finding.fails = finding.is_open() && (fails_as_type || climbs::fails(finding, self));
        }
        outcome.max_bytes = self.max_bytes.map(|limit| allow_bytes(limit, &mut report.findings));
        outcome.max_peak = self.max_peak.map(|limit| peaks::of_handles(limit, &report.processes));
        outcome.max_driver_peak =
            self.max_driver_peak.map(|limit| peaks::of_driver(limit, &report.processes));
        outcome.incomplete = self.doubts(report);
        outcome.incomplete.extend(self.max_driver_peak.and_then(|_| peaks::doubt(&report.processes)));

        report.incomplete.extend_from_slice(&outcome.incomplete);
        let fails = report.findings.iter().any(|finding| finding.fails);
        report.verdict = if fails || outcome.exceeded_peaks().next().is_some() {
            Verdict::Findings
        } else if report.incomplete.is_empty() {
            Verdict::Clean
        } else {
            Verdict::Incomplete
        };
        report.gate = outcome;
    }

    fn suppress(&self, findings: &mut [Finding], outcome: &mut Outcome) {
        if findings.is_empty() && self.suppressions.is_empty() {
            return;
        }
        let rules = self.suppressions.iter().flat_map(|file| file.rules.iter().map(move |rule| (file, rule)));
        let mut rules: Vec<_> = rules.map(|(file, rule)| (file, rule, Tally::default())).collect();
        let mut sets: Vec<_> = self.default_sets.iter().map(|set| (set, Tally::default())).collect();
        let mut list =
            RuleList::new(self.suppressions.iter().chain(&self.default_sets).flat_map(|file| &file.rules));
        let set_of_rule: Vec<_> =
            (0..sets.len()).flat_map(|set| vec![set; sets[set].0.rules.len()]).collect();
        for finding in findings {
            let Some(position) = list.first_for(finding) else { continue };
            if let Some((file, rule, tally)) = rules.get_mut(position) {
                take(finding, format!("{}:{}", file.name, rule.line), tally);
            } else {
                let (set, tally) = &mut sets[set_of_rule[position - rules.len()]];
                take(finding, set.name.clone(), tally);
            }
        }
        for (file, rule, suppressed) in rules {
            let (file, line, rule) = (file.name.clone(), rule.line, rule.text.clone());
            outcome.suppressions.push(RuleUse { file, line, rule, suppressed });
        }
        for (set, suppressed) in sets.into_iter().filter(|(_, tally)| tally.findings > 0) {
            outcome.default_sets.push(SetUse { name: set.name.clone(), suppressed });
        }
    }
}

fn take(finding: &mut Finding, label: String, tally: &mut Tally) {
    finding.suppressed = true;
    finding.suppressed_by = Some(label);
    tally.findings += 1;
    tally.count = tally.count.saturating_add(finding.count);
    tally.bytes = tally.bytes.saturating_add(finding.bytes);
}

/// A misuse is wrong whatever the size of its block, so no allowance covers it.
fn allow_bytes(limit: u64, findings: &mut [Finding]) -> ByteLimit {
    let counts = |finding: &&mut Finding| {
        finding.fails && finding.bytes > 0 && finding.finding_type != FindingType::Misuse
    };
    let counted: Vec<_> = findings.iter_mut().filter(counts).collect();
    let bytes = counted.iter().map(|finding| finding.bytes).fold(0, u64::saturating_add);
    for finding in counted {
        finding.fails = bytes > limit;
    }
    ByteLimit { limit, bytes }
}
