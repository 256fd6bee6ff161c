//! When a mapping has outlived its block for too long. Closing it soon after the free is normal.

use rustc_hash::FxHashMap;

/// It is too long once this many later blocks of its exporter were mapped and freed, one after the other,
const GENERATIONS: usize = 4;
/// or once a process has gone on for this many calls, and for a tenth of those for which the importer had
/// used the block: the ranks of a long job do not end at the same step.
const GRACE_CALLS: u64 = 1000;
/// An importer that does nothing may only be kept from running, so that takes more than any stall: this
/// long while its exporter works,
const IDLE_GRACE_NS: u64 = 10_000_000_000;
/// and this long whatever happens.
const LONGEST_GRACE_NS: u64 = 60_000_000_000;

/// In calls, before the block's free and from then until the mapping's end.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub importers_before: u64,
    pub importers_after: u64,
    pub exporters_after: u64,
}

/// One of a site's mappings, of a block that was freed.
pub struct Mapping {
    pub exporter: usize,
    pub bytes: u64,
    pub opened_ns: u64,
    pub freed_ns: u64,
    pub closed_ns: u64,
    pub work: Work,
}

impl Mapping {
    pub fn outlived_ns(&self) -> u64 {
        self.closed_ns.saturating_sub(self.freed_ns)
    }

    fn was_left_behind(&self) -> bool {
        let Work { importers_before, importers_after, exporters_after } = self.work;
        let grace = GRACE_CALLS.max(importers_before / 10);
        importers_after >= grace || exporters_after >= grace && self.outlived_ns() >= IDLE_GRACE_NS
    }
}

/// The positions of those that dangled, at the moment when together they pinned most.
pub fn dangling(mappings: &[Mapping]) -> Vec<usize> {
    let successions = Successions::of(mappings);
    let outliving = || (0..).zip(mappings).filter(|(_, mapping)| mapping.outlived_ns() > 0);
    let last_opened_ns = mappings.iter().map(|mapping| mapping.opened_ns).max().unwrap_or(0);
    let keeps_all = mappings.iter().all(|mapping| mapping.closed_ns >= last_opened_ns);
    // A site that closes as it goes is not late because its steps are long.
    let is_late = |mapping: &Mapping| {
        successions.have_passed(mapping)
            || keeps_all && mapping.was_left_behind()
            || mapping.outlived_ns() >= LONGEST_GRACE_NS
    };
    if !outliving().any(|(_, mapping)| is_late(mapping)) {
        return Vec::new();
    }
    // A site that closes nothing before the end was late with its last mappings too.
    let late: Vec<(usize, _)> = outliving().filter(|(_, mapping)| keeps_all || is_late(mapping)).collect();
    let moment = worst_moment(late.iter().map(|&(_, mapping)| mapping));
    let pinning =
        late.into_iter().filter(|(_, mapping)| (mapping.freed_ns..mapping.closed_ns).contains(&moment));
    pinning.map(|(position, _)| position).collect()
}

fn worst_moment<'a>(mappings: impl Iterator<Item = &'a Mapping>) -> u64 {
    let changes = |mapping: &Mapping| {
        let weight = i128::from(mapping.bytes) + 1;
        [(mapping.freed_ns, weight), (mapping.closed_ns, -weight)]
    };
    let mut changes: Vec<_> = mappings.flat_map(changes).collect();
    changes.sort_unstable();
    let levels = changes.into_iter().scan(0, |level, (moment, change)| {
        *level += change;
        Some((*level, moment))
    });
    levels.max().map_or(0, |(_, moment)| moment)
}

/// For each exporter, in order: when a block was mapped, and the first free of it or of a later one.
struct Successions(FxHashMap<usize, Vec<(u64, u64)>>);

impl Successions {
    fn of(mappings: &[Mapping]) -> Successions {
        let mut all = FxHashMap::<usize, Vec<(u64, u64)>>::default();
        for mapping in mappings {
            all.entry(mapping.exporter)
                .or_default()
                .push((mapping.opened_ns, mapping.freed_ns.max(mapping.opened_ns)));
        }
        for lives in all.values_mut() {
            lives.sort_unstable();
            for later in (1..lives.len()).rev() {
                lives[later - 1].1 = lives[later - 1].1.min(lives[later].1);
            }
        }
        Successions(all)
    }

    /// It goes by the order of events alone, so a busy machine gives the same answer.
    fn have_passed(&self, mapping: &Mapping) -> bool {
        let lives = &self.0[&mapping.exporter];
        let next_free = |after: u64| Some(lives.get(lives.partition_point(|life| life.0 <= after))?.1);
        let last =
            (0..GENERATIONS).try_fold(mapping.freed_ns.max(mapping.opened_ns), |freed, _| next_free(freed));
        last.is_some_and(|freed_ns| freed_ns < mapping.closed_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn count(lives: impl IntoIterator<Item = (u64, u64, u64)>) -> usize {
        let mapping = |(opened_ns, freed_ns, closed_ns)| Mapping {
            exporter: 0,
            bytes: 8,
            opened_ns,
            freed_ns,
            closed_ns,
            work: Work::default(),
        };
        dangling(&Vec::from_iter(lives.into_iter().map(mapping))).len()
    }

    fn steps(closed: impl Fn(u64) -> u64) -> usize {
        count((0..50).map(|step| (10 * step, 10 * step + 5, closed(step))))
    }

    #[test]
    fn a_cache_dangles_and_a_short_lag_does_not() {
        assert_eq!(steps(|step| 1000 + step), 50);
        assert_eq!(steps(|step| 10 * (step + 8) + 1), 8);
        assert_eq!(steps(|step| if step == 3 { 1000 } else { 10 * step + 6 }), 1);
        for lag in 0..=GENERATIONS as u64 {
            assert_eq!(steps(|step| 10 * (step + lag) + 1), 0);
        }
    }

    #[test]
    fn a_ring_may_be_slow_or_stall_but_not_keep_its_last_mapping_for_minutes() {
        let ring = |last_closed: u64| {
            let closed = move |step| if step == 9 { last_closed } else { 5 * (step + 2) };
            count((0..10).map(|step| (5 * step * SECOND, (5 * step + 1) * SECOND, closed(step) * SECOND)))
        };
        assert_eq!(ring(50), 0);
        assert_eq!(ring(200), 1);
    }

    #[test]
    fn a_whole_set_may_be_replaced_before_the_old_one_is_closed() {
        let round = |start: u64| {
            (0..100).map(move |block| (start + block, start + 900 + block, start + 1100 + block))
        };
        assert_eq!(count((0..9).flat_map(|number| round(1000 * number))), 0);
    }

    #[test]
    fn one_mapping_is_judged_by_the_work_that_followed_its_free() {
        let is_late = |seconds: u64, [importers_before, importers_after, exporters_after]: [u64; 3]| {
            let work = Work { importers_before, importers_after, exporters_after };
            let closed_ns = 2 + seconds * SECOND;
            !dangling(&[Mapping { exporter: 0, bytes: 8, opened_ns: 0, freed_ns: 1, closed_ns, work }])
                .is_empty()
        };
        assert!(is_late(0, [0, 1000, 0]) && !is_late(50, [0, 900, 900]));
        assert!(is_late(0, [1_000_000, 100_000, 0]) && !is_late(50, [1_000_000, 90_000, 0]));
        assert!(is_late(10, [0, 0, 1000]) && !is_late(9, [0, 0, 1_000_000]));
        assert!(is_late(60, [0; 3]));
    }
}
