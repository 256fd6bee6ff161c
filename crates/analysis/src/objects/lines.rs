//! Makes one finding of all the blocks that a framework made for one line of the user's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;

use hipleak_report::{Finding, Occurrence, Stack, from_culprit, site_key};

use crate::classify::{blocks, wording};

/// Leaves the findings in no order.
pub fn gather(findings: &mut Vec<Finding>) {
    let mut lines = BTreeMap::<_, Vec<Finding>>::new();
    for finding in mem::take(findings) {
        if blocks::is_frameworks(&finding) && !finding.suppressed {
            let line =
                (finding.finding_type, finding.allocator.clone(), site_key(from_culprit(&finding.stack)));
            lines.entry(line).or_default().push(finding);
        } else {
            findings.push(finding);
        }
    }
    findings.extend(lines.into_values().filter_map(joined));
}

fn joined(mut parts: Vec<Finding>) -> Option<Finding> {
    if parts.len() < 2 {
        return parts.pop();
    }
    parts.sort_by_cached_key(|part| (Reverse((part.bytes, part.count)), part.stack.clone()));
    let mut line = parts[0].clone();
    for part in &parts[1..] {
        line.absorb(Finding { stack: Stack::default(), ..part.clone() });
    }
    let mut shares = BTreeMap::new();
    for Occurrence { process, count, bytes } in mem::take(&mut line.occurrences) {
        let share = shares.entry(process).or_insert(Occurrence { process, count: 0, bytes: 0 });
        (share.count, share.bytes) = (share.count.saturating_add(count), share.bytes.saturating_add(bytes));
    }
    line.occurrences = shares.into_values().collect();
    line.join_tests();
    if let Some(growth) = &mut line.growth {
        // They fill one device together.
        let together = |time: fn(&hipleak_report::Growth) -> Option<f64>| {
            let rates = parts.iter().filter_map(|part| time(part.growth.as_ref()?)).map(f64::recip);
            rates.reduce(|sum, rate| sum + rate).map(f64::recip).filter(|time| time.is_finite())
        };
        (growth.steps_to_full, growth.seconds_to_full) =
            (together(|growth| growth.steps_to_full), together(|growth| growth.seconds_to_full));
    }
    line.summary = wording::summary(&line).unwrap_or_default();
    Some(Finding { parts, ..line })
}
