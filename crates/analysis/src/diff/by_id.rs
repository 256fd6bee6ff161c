//! Compares the totals of two reports.

use std::collections::{BTreeMap, BTreeSet};

use hipleak_report::{Finding, Report, named_culprit, site_key};
use rustc_hash::FxHashMap;

use super::{Change, Diff, Mode, SCHEMA, Total, sort};

/// The findings of one `id` and culprit in one report.
#[derive(Default)]
struct Side<'a> {
    total: Total,
    findings: Vec<&'a Finding>,
}

pub fn by_id(old: Report, new: Report) -> Diff {
    let (mut ids, mut incomplete) = (BTreeMap::<_, [Side; 2]>::new(), Vec::new());
    for (side, (name, report)) in [("OLD", &old), ("NEW", &new)].into_iter().enumerate() {
        for finding in &report.findings {
            // By names alone, since two runs may show different things of a wrapper.
            let culprit = named_culprit(&finding.stack).map(|depth| finding.stack[depth].stable_name());
            let side = &mut ids.entry((&finding.id, culprit)).or_default()[side];
            side.total.add(Total::of(finding));
            side.findings.push(finding);
        }
        incomplete.extend(report.incomplete.iter().map(|gap| format!("{name}: {gap}")));
        incomplete.extend(report.processes.is_empty().then(|| format!("{name}: no HIP call was seen")));
    }
    let (mut findings, mut reduced) = (Vec::new(), Vec::new());
    for [old, new] in ids.values() {
        let change = |finding| Change { finding, old: old.total, new: new.total };
        match excess(new, old) {
            Some(added) => findings.push(change(added)),
            None => reduced.extend(excess(old, new).map(change)),
        }
    }
    sort(&mut findings);
    sort(&mut reduced);
    let remarks: BTreeSet<_> = old.remarks.into_iter().chain(new.remarks).collect();
    Diff {
        schema: SCHEMA,
        mode: Mode::ById,
        elapsed_ns: None,
        incomplete,
        remarks: remarks.into_iter().collect(),
        processes: new.processes,
        findings,
        reduced,
    }
}

/// What one side has more of than the other, at the site where the two differ most.
fn excess(side: &Side, other: &Side) -> Option<Finding> {
    let excess = Some(side.total.above(other.total)).filter(|&excess| excess != Total::default())?;
    let others: FxHashMap<_, _> =
        other.findings.iter().map(|finding| (site_key(&finding.stack), Total::of(finding))).collect();
    let site = side.findings.iter().max_by_key(|finding| {
        Total::of(finding).above(others.get(&site_key(&finding.stack)).copied().unwrap_or_default()).size()
    })?;
    Some(Finding {
        id: site.id.clone(),
        count: excess.count,
        bytes: excess.bytes,
        misuse: site.misuse,
        devices: site.devices.clone(),
        ..Finding::new(site.finding_type, site.kind, site.call.clone(), site.stack.clone())
    })
}
