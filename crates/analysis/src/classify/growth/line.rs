//! One Python line may run a whole model, whose layers and tokens look like the steps of a loop. The
//! line's other sites tell how often it really ran.

use hipleak_recording::{Activity, RawFrame, Recording, SiteRecord, SiteSlot};
use hipleak_report::{Growth, Kept, culprit, from_culprit};

use super::bounded::MAX_LAYERS;
use super::loops::{Span, ranked};
use super::{Judge, Slots};

impl<'b> Judge<'_, 'b> {
    /// A line's first run may take another way through its library, as when that compiles. What it
    /// keeps is then another site's, and the first of the same climb.
    pub(super) fn with_first_run(&mut self, slots: &[SiteSlot]) -> Slots {
        let site = self.site(slots[0]);
        let Activity { rounds, last_count, first_call, last, .. } = site.activity;
        if !site.is_block() || rounds < 4 || last_count < 4 {
            return slots.to_vec();
        }
        let size = |site: &SiteRecord| site.most.bytes / site.most.count.max(1);
        let is_first_run = |(_, other): &(SiteSlot, &SiteRecord)| {
            (other.layer, other.device, other.activity.rounds) == (site.layer, site.device, 1)
                && other.activity.last.calls < first_call
                && u64::from(other.activity.last_count) <= u64::from(last_count).div_ceil(rounds)
                && (other.live.count > 0 || other.activity.last_release_call >= last.calls)
                && size(other).abs_diff(size(site)) <= size(other).max(size(site)) / 2
        };
        let line = self.sites_of_line(slots);
        let first_run =
            line.into_iter().filter(is_first_run).min_by_key(|(_, other)| size(other).abs_diff(size(site)));
        slots.iter().copied().chain(first_run.map(|(slot, _)| slot)).collect()
    }

    /// With steps that are runs of the user's line. None if it was only one run's way through its layers.
    pub(super) fn by_its_line(&mut self, slots: &[SiteSlot], growth: Growth, since: u64) -> Option<Growth> {
        let until = slots.iter().map(|&slot| self.site(slot).activity.last.calls).max()?;
        let line = self.sites_of_line(slots);
        if line.is_empty() || !self.is_inside_a_library(self.site(slots[0])) {
            return Some(growth);
        }
        let activities = || line.iter().map(|(_, site)| &site.activity);
        let has_phases = activities().any(|site| site.last.calls < since)
            && activities().any(|site| site.first_call > until);
        // A longer climb inside one call is a loop of the library's, such as a trainer's.
        if has_phases && growth.steps as f64 <= MAX_LAYERS && !growth.ran_out {
            return None;
        }
        let margin = until.saturating_sub(since) / 10;
        let runs_beside = |SiteRecord { activity, .. }: &&SiteRecord| {
            activity.first_call <= since.saturating_add(margin)
                && activity.last.calls.saturating_add(margin) >= until
        };
        let runs_in_climb = |site| (Span::of(site).rounds_between(since as f64, until as f64) + 1.0).round();
        let runs = line.iter().map(|&(_, site)| site).filter(runs_beside).map(runs_in_climb).collect();
        // A few sites come round only now and then, as when a shape is new.
        let Some(runs) = ranked(runs, 0.05).filter(|&runs| runs >= 5.0 && 1.5 * runs < growth.steps as f64)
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
    /// slots are of one line.
    fn sites_of_line(&mut self, slots: &[SiteSlot]) -> Vec<(SiteSlot, &'b SiteRecord)> {
        let (recording, first) = (self.recording, self.site(slots[0]));
        if !first.is_block() {
            return Vec::new();
        }
        let stack = self.case.stacks.get(first.place.stack());
        let depth = from_culprit(&stack).iter().filter(|frame| frame.interpreted).count();
        let line = |site| script(recording, site).take(depth);
        let is_of_line = |site: &'b SiteRecord| site.is_block() && line(site).eq(line(first));
        if depth == 0 || !slots.iter().all(|&slot| is_of_line(self.site(slot))) {
            return Vec::new();
        }
        recording.sites.slots().filter(|(_, site)| site.activity.made > 0 && is_of_line(site)).collect()
    }

    /// Whether a library's Python code lies below the user's line.
    fn is_inside_a_library(&mut self, site: &SiteRecord) -> bool {
        let stack = self.case.stacks.get(site.place.stack());
        stack[..culprit(&stack).unwrap_or(0)].iter().any(|frame| frame.interpreted)
    }
}

/// A site's Python frames, outermost first.
fn script<'a>(recording: &'a Recording, site: &SiteRecord) -> impl Iterator<Item = RawFrame> + use<'a> {
    let frames = recording.stack(site.place.stack()).iter().rev().copied();
    frames.filter(|frame| matches!(frame, RawFrame::Interpreted { .. }))
}
