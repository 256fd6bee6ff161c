//! The part of a run that follows the program's warm-up.

use crate::classify::clock::Clock;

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
    pub fn is_too_short(self) -> bool {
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
