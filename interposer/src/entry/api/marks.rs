//! A bounded sample of the program's marks.
//!
//! Labels that differ only in their numbers are one series. When the table is full, the longest
//! series loses every second mark and is sampled half as often from then on. So a series stays
//! evenly spread over the run, and a rare mark survives any number of steps.

use std::hash::{Hash, Hasher};

use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::{HandleId, MarkRecord, Slot, Tracked};
use rustc_hash::FxHasher;

pub const LABEL_BYTES: usize = MarkRecord::LABEL_BYTES;
const MAX_MARKS: usize = 256;
/// Further ones join the last. It is low enough that the longest series always has marks to lose.
const MAX_SERIES: usize = 64;

/// Where a run stands: by the clock, by its count of calls, and by its newest handle.
#[derive(Clone, Copy, Default)]
pub struct RunPosition {
    pub time_ns: u64,
    pub call: u64,
    pub last_id: HandleId,
}

struct Kept {
    record: MarkRecord,
    /// Its place in the recording, once it is there.
    slot: Option<Slot<MarkRecord>>,
}

struct Series {
    key: u64,
    seen: u64,
    /// Every so many are kept, from the first on.
    stride: u64,
    kept: Vec<Kept>,
}

#[derive(Default)]
pub struct Marks {
    series: Vec<Series>,
    warm_up: Option<Kept>,
    seen: u64,
    table: Option<Table<MarkRecord>>,
    has_unwritten: bool,
}

impl Marks {
    pub fn add(&mut self, label: &str, moment: RunPosition) {
        let mut mark = self.next(label, moment, 0);
        let series = self.series_of(label);
        series.seen += 1;
        if !(series.seen - 1).is_multiple_of(series.stride) {
            return;
        }
        (mark.record.series, mark.record.number_in_series) = (series.key, series.seen);
        series.kept.push(mark);
        self.has_unwritten = true;
        if self.series.iter().map(|series| series.kept.len()).sum::<usize>() >= MAX_MARKS {
            self.thin_out();
        }
    }

    /// Returns the mark of the first call. A later one would hide what grew in between.
    pub fn end_warm_up(&mut self, moment: RunPosition) -> HandleId {
        if let Some(first) = &self.warm_up {
            return first.record.last_id;
        }
        self.warm_up = Some(self.next("end of warm-up", moment, MarkRecord::ENDS_WARM_UP));
        self.has_unwritten = true;
        moment.last_id
    }

    pub fn write(&mut self, journal: &'static Journal) -> Tracked {
        if !std::mem::take(&mut self.has_unwritten) {
            return Ok(());
        }
        let table = self.table.get_or_insert_with(|| Table::new(journal));
        let all = self.series.iter_mut().flat_map(|series| &mut series.kept).chain(&mut self.warm_up);
        for mark in all.filter(|mark| mark.slot.is_none()) {
            mark.slot = Some(table.insert(mark.record)?);
        }
        Ok(())
    }

    fn next(&mut self, text: &str, RunPosition { time_ns, call, last_id }: RunPosition, flags: u64) -> Kept {
        let mut label = [0; LABEL_BYTES];
        label[..text.len()].copy_from_slice(text.as_bytes());
        self.seen += 1;
        let record = MarkRecord {
            number: self.seen,
            time_ns,
            last_id,
            flags,
            label,
            call,
            series: 0,
            number_in_series: 0,
        };
        Kept { record, slot: None }
    }

    fn series_of(&mut self, label: &str) -> &mut Series {
        let mut hasher = FxHasher::default();
        label
            .split(|c: char| c.is_ascii_digit())
            .filter(|word| !word.is_empty())
            .for_each(|word| word.hash(&mut hasher));
        let key = hasher.finish();
        let found = self.series.iter().position(|series| series.key == key);
        if found.is_none() && self.series.len() < MAX_SERIES {
            self.series.push(Series { key, seen: 0, stride: 1, kept: Vec::new() });
        }
        let position = found.unwrap_or(self.series.len() - 1);
        &mut self.series[position]
    }

    fn thin_out(&mut self) {
        let Some(longest) = self.series.iter_mut().max_by_key(|series| series.kept.len()) else { return };
        longest.stride *= 2;
        let mut stays = false;
        longest.kept.retain(|mark| {
            stays = !stays;
            if !stays && let Some((table, slot)) = self.table.as_mut().zip(mark.slot) {
                table.remove(slot);
            }
            stays
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_stay_evenly_spread_and_rare_marks_stay() {
        let mut marks = Marks::default();
        for step in 0..100_000 {
            marks.add(&format!("step {step}"), RunPosition { time_ns: step, ..RunPosition::default() });
            if step % 10_000 == 7 {
                marks.add("checkpoint", RunPosition { time_ns: step, ..RunPosition::default() });
            }
        }
        let times = |series: usize| marks.series[series].kept.iter().map(|mark| mark.record.time_ns);
        assert!(times(0).eq((0..100_000).step_by(512)));
        assert!(times(1).eq((7..100_000).step_by(10_000)));
    }

    #[test]
    fn labels_that_never_repeat_are_bounded_too() {
        let mut marks = Marks::default();
        (0..20_000u64)
            .for_each(|request| marks.add(&format!("{:x}", request * 0x9e37_79b9), RunPosition::default()));
        let kept: usize = marks.series.iter().map(|series| series.kept.len()).sum();
        assert!((MAX_SERIES..MAX_MARKS).contains(&kept), "{kept}");
    }
}
