//! What the program said through `hipleak.h`: its marks, its warm-up, and what to ignore.

use std::collections::BTreeMap;

use super::Case;
use crate::recording::{HandleRecord, MarkRecord};
use crate::report::{FindingType, Mark};
use crate::text::{bytes, counted};

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let mut marks: Vec<&MarkRecord> = recording.marks.records().collect();
    marks.sort_by_key(|mark| mark.number);
    let mark = |mark: &&MarkRecord| Mark {
        label: mark.label(),
        time_ns: mark.time_ns,
        ends_warmup: mark.ends_warm_up(),
    };
    case.process.marks = marks.iter().map(mark).collect();
    // A mark may follow the last change to the tables.
    case.process.duration_ns = marks.iter().map(|mark| mark.time_ns).fold(case.process.duration_ns, u64::max);
    if let Some(end) = recording.end_of_warm_up() {
        count_warm_up(case, end.last_id);
    }
    mention_ignored(case);
}

/// A leak from the warm-up is still a leak. The count tells it from one that goes on.
fn count_warm_up(case: &mut Case, last_id: u64) {
    let recording = case.recording;
    let mut early = BTreeMap::<u32, u64>::new();
    for handle in recording.handles.records() {
        if handle.id <= last_id && !handle.has(HandleRecord::RELEASED | HandleRecord::IGNORED) {
            *early.entry(handle.site).or_default() += 1;
        }
    }
    for (site, mut count) in early {
        let Some(site) = recording.sites.get(site) else { continue };
        for finding_type in [FindingType::Leak, FindingType::Held, FindingType::Dangling] {
            let like = case.site_finding(finding_type, site);
            if let Some(finding) = like.and_then(|like| case.findings.get_mut(&like)) {
                let share = count.min(finding.count.saturating_sub(finding.warmup_count));
                finding.warmup_count += share;
                count -= share;
            }
        }
    }
}

fn mention_ignored(case: &mut Case) {
    let ignored = || case.recording.sites.records().filter(|site| site.is_ignored()).map(|site| site.live);
    let count = ignored().map(|live| live.count).fold(0, u64::saturating_add);
    let size = ignored().map(|live| live.bytes).fold(0, u64::saturating_add);
    if count > 0 {
        let (program, handles) = (case.process.program(), counted(count, "live handle"));
        case.remarks.push(format!("{program} asked hipleak to ignore {handles} ({})", bytes(size)));
    }
}
