//! What the gate makes of a climb that is told by a finding of another type.

use hipleak_report::{Finding, FindingType, Occurrence, Standing, site_key};
use rustc_hash::FxHashSet;

use super::{FailOn, Gate};
use crate::classify::{growth_finding, wording};

/// A finding whose site also climbed stands for the `growth` that it replaces.
pub fn fails(finding: &Finding, gate: &Gate) -> bool {
    // How far a climb gets depends on the length of the run, so a baseline accepts any count.
    let is_new = finding.baseline != Some(Standing::Grown);
    let is_accepted = |climb: Finding| {
        gate.suppressions.iter().flat_map(|file| &file.rules).any(|rule| rule.matches(&climb))
    };
    let fails_as_sustained = finding.is_sustained() && is_new && gate.fail_on.contains(&FailOn::Sustained);
    let fails_as_growth = finding.grew() && gate.fail_on.contains(&FailOn::Type(FindingType::Growth));
    fails_as_growth || fails_as_sustained && !climb_of(finding).is_some_and(is_accepted)
}

/// Suppressing a cache must not hide its climb, so a suppressed finding that grew gives a `growth`.
pub fn hidden_climbs(findings: &[Finding]) -> Vec<Finding> {
    let key = |finding: &Finding| (finding.id.clone(), site_key(&finding.stack));
    let is_growth = |finding: &&Finding| finding.finding_type == FindingType::Growth;
    let mut told: FxHashSet<_> = findings.iter().filter(is_growth).map(key).collect();
    let suppressed = findings.iter().filter(|finding| finding.suppressed && !is_growth(finding));
    suppressed.filter_map(climb_of).filter(|climb| told.insert(key(climb))).collect()
}

fn climb_of(suppressed: &Finding) -> Option<Finding> {
    let growth = suppressed.growth.clone()?;
    let shared = growth.spread.and_then(|spread| suppressed.stack.get(..spread.shared_frames));
    let stack = shared.map_or_else(|| suppressed.stack.clone(), Into::into);
    let mut climb = growth_finding(suppressed, stack, growth);
    climb.growth_of = Some(suppressed.id.clone());
    climb.devices.clone_from(&suppressed.devices);
    climb.occurrences = match suppressed.occurrences.as_slice() {
        [only] => vec![Occurrence { count: climb.count, bytes: climb.bytes, ..*only }],
        several => several.to_vec(),
    };
    climb.summary = wording::summary(&climb)?;
    Some(climb)
}
