//! One Python line may run a whole model, whose layers and tokens look like the steps of a loop. The
//! line's other sites tell how often it really ran.

use hipleak_recording::{Activity, RawFrame, SiteRecord, SiteSlot};
use hipleak_report::{Growth, Kept, from_culprit};

use super::Judge;

/// More than any model has. A longer climb inside one call is a loop of the library's, such as a trainer's.
const MAX_LAYERS: u64 = 200;

impl Judge<'_, '_> {
    /// With steps that are runs of the user's line. None if it was only one run's way through its layers.
    pub(super) fn by_its_line(&mut self, slots: &[SiteSlot], growth: Growth, since: u64) -> Option<Growth> {
        let until = slots.iter().map(|&slot| self.site(slot).activity.last.calls).max()?;
        let line = self.sites_of_line(slots);
        let has_phases = line.iter().any(|site| site.last.calls < since)
            && line.iter().any(|site| site.first_call > until);
        if has_phases && growth.steps <= MAX_LAYERS && !growth.ran_out {
            return None;
        }
        let margin = until.saturating_sub(since) / 10;
        let runs_beside = |site: &&Activity| {
            site.first_call <= since.saturating_add(margin) && site.last.calls.saturating_add(margin) >= until
        };
        let runs_in_climb = |site: &Activity| {
            let share = until.saturating_sub(since) as f64
                / site.last.calls.saturating_sub(site.first_call).max(1) as f64;
            (site.rounds as f64 * share.min(1.0)).round().max(1.0)
        };
        // A few sites come round only now and then, as when a shape is new.
        let mut runs: Vec<f64> = line.iter().filter(runs_beside).map(runs_in_climb).collect();
        runs.sort_by(f64::total_cmp);
        let Some(&runs) =
            runs.get(runs.len() / 20).filter(|&&runs| runs >= 5.0 && 1.5 * runs < growth.steps as f64)
        else {
            return Some(growth);
        };
        let steps_in_a_run = growth.steps as f64 / runs;
        // The later half's steps are only estimated, but a run nearly always keeps a whole number.
        let count = growth.count_per_step * steps_in_a_run;
        let scale = steps_in_a_run * if count >= 0.9 { count.round() / count } else { 1.0 };
        let in_runs = |step: u64| (step as f64 / steps_in_a_run).ceil().min(runs) as u64;
        Some(Growth {
            steps: runs as u64,
            course: growth.course.iter().map(|&kept| Kept { step: in_runs(kept.step), ..kept }).collect(),
            count_per_step: growth.count_per_step * scale,
            bytes_per_step: growth.bytes_per_step * scale,
            steps_to_full: growth.steps_to_full.map(|steps| steps / scale),
            ..growth
        })
    }

    /// Of the blocks with the same Python frames from the culprit outward. None unless all the
    /// slots are of one line, and a library's Python code lies below it.
    fn sites_of_line(&mut self, slots: &[SiteSlot]) -> Vec<Activity> {
        let (recording, first) = (self.recording, self.site(slots[0]));
        let script = |site: &SiteRecord| {
            let frames = recording.stack(site.place.stack()).iter().rev().copied();
            frames.filter(|frame| matches!(frame, RawFrame::Interpreted { .. }))
        };
        if !first.is_block() {
            return Vec::new();
        }
        let stack = self.case.stacks.get(first.place.stack());
        let depth = from_culprit(&stack).iter().filter(|frame| frame.interpreted).count();
        let is_of_line =
            |site: &&SiteRecord| site.is_block() && script(site).take(depth).eq(script(first).take(depth));
        if depth == 0
            || script(first).count() == depth
            || !slots.iter().all(|&slot| is_of_line(&self.site(slot)))
        {
            return Vec::new();
        }
        recording
            .sites
            .records()
            .filter(is_of_line)
            .map(|site| site.activity)
            .filter(|site| site.made > 0)
            .collect()
    }
}
