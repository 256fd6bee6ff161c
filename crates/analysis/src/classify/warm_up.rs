//! Findings say how much of them is older than the end of the program's warm-up. It never takes a
//! leak away.

use std::collections::BTreeMap;

use hipleak_recording::SiteSlot;
use hipleak_report::FindingType;

use super::Case;

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let Some(end) = recording.end_of_warm_up() else { return };
    let mut older = BTreeMap::<SiteSlot, u64>::new();
    for handle in recording.handles.records().filter(|handle| handle.id <= end.last_id) {
        if handle.is_owed() {
            *older.entry(handle.site).or_default() += 1;
        }
    }
    for (site, mut count) in older {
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
