//! Suppressing a cache must not hide its climb, so a suppressed finding that grew gives a `growth`.

use hipleak_report::{Finding, FindingType, Occurrence, site_key};
use rustc_hash::FxHashSet;

use crate::classify::{growth_finding, wording};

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
    let mut climb = growth_finding(suppressed.kind, suppressed.call.clone(), stack, growth);
    climb.growth_of = Some(suppressed.id.clone());
    climb.devices.clone_from(&suppressed.devices);
    climb.occurrences = match suppressed.occurrences.as_slice() {
        [only] => vec![Occurrence { count: climb.count, bytes: climb.bytes, ..*only }],
        several => several.to_vec(),
    };
    climb.summary = wording::summary(&climb)?;
    Some(climb)
}
