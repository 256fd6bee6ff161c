//! What the end of the program's warm-up changes: growth is judged from there on, and findings
//! say how much of them is older. It never takes a leak away.

use std::collections::BTreeMap;

use hipleak_report::FindingType;

use super::Case;
use super::clock::Clock;

/// With fewer buckets after the warm-up, the rule for growth cannot see a steady climb.
const MIN_LATER_BUCKETS: usize = 12;

/// The part of a [`Clock`] that lies after the warm-up, stretched to as many buckets as the whole.
#[derive(Clone, Copy)]
pub struct Later {
    whole: Clock,
    skipped: usize,
}

impl Later {
    pub fn of(whole: Clock) -> Later {
        let skipped = whole.warm_up_end_ns.saturating_sub(whole.start_ns).div_ceil(whole.bucket_ns);
        Later { whole, skipped: (skipped as usize).min(whole.buckets - 1) }
    }

    fn buckets(self) -> usize {
        self.whole.buckets - self.skipped
    }

    /// Whether the warm-up has taken away a run that was long enough to judge.
    fn is_too_short(self) -> bool {
        self.skipped >= MIN_LATER_BUCKETS && self.buckets() < MIN_LATER_BUCKETS
    }

    pub fn clock(self) -> Clock {
        let bucket_ns =
            u128::from(self.whole.bucket_ns) * self.buckets() as u128 / self.whole.buckets as u128;
        Clock { bucket_ns: (bucket_ns as u64).max(1), ..self.whole }
    }

    pub fn stretch(self, series: &mut Vec<u64>) {
        if self.skipped > 0 && series.len() == self.whole.buckets {
            let source = |bucket: usize| self.skipped + bucket * self.buckets() / self.whole.buckets;
            *series = (0..series.len()).map(|bucket| series[source(bucket)]).collect();
        }
    }
}

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let Some(end) = recording.end_of_warm_up() else { return };
    count_older(case, end.last_id);
    let later = Clock::of(recording).map(Later::of);
    if later.is_some_and(Later::is_too_short) {
        let program = case.process.program();
        case.remarks.push(format!("{program} ended its warm-up too late in the run for growth to be judged"));
    }
}

fn count_older(case: &mut Case, last_id: u64) {
    let recording = case.recording;
    let mut older = BTreeMap::<u32, u64>::new();
    for handle in recording.handles.records().filter(|handle| handle.id <= last_id) {
        if super::live::is_owed(handle) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn after(warm_up_end_ns: u64) -> Later {
        Later::of(Clock { start_ns: 1000, bucket_ns: 100, buckets: 40, warm_up_end_ns })
    }

    #[test]
    fn the_later_part_keeps_its_length_in_time() {
        let (later, mut series) = (after(2950), (0..40).collect());
        later.stretch(&mut series);
        assert_eq!(series, (20..40).flat_map(|value| [value; 2]).collect::<Vec<_>>());
        assert_eq!(later.clock().bucket_ns, 50);
    }

    #[test]
    fn only_a_late_end_leaves_too_little() {
        assert_eq!(
            [0, 3800, 3801, u64::MAX].map(|end| after(end).is_too_short()),
            [false, false, true, true]
        );
    }
}
