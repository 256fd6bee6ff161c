//! A climb in the user's terms: how much a step, for how many steps, and how many are left.

use hipleak_report::{Growth, Kept};

use super::by_work::{ByWork, Suspect};
use super::room::Room;
use super::shape::{Climb, Point};

impl ByWork<'_> {
    /// The steps from the first rise to the last. Without marks, they are the site's own rounds,
    /// unless the loop around it came round less often.
    pub(super) fn steps(&self, climb: &Climb) -> f64 {
        let own = match climb.progress(|at| at.rounds) {
            ..2.0 => climb.change(|point| point.count).max(1.0),
            rounds => rounds,
        };
        let marked = self.loops.marked_steps(climb).map(|(steps, _)| steps);
        let estimate =
            marked.or(self.loops.outer_rounds(climb).map(|rounds| rounds.clamp(1.0, own))).unwrap_or(own);
        // Only the site's own rounds are exact, and a step nearly always has a whole number of them.
        let whole =
            if own >= estimate { own / (own / estimate).round() } else { own * (estimate / own).round() };
        // A library may take either of two ways in a step, and each is a site that misses some steps.
        let is_confirmed = marked.is_none() && whole == own && self.loops.has_companion_with(own, climb);
        if is_confirmed || (whole / estimate - 1.0).abs() < 0.15 { whole } else { estimate }
    }

    pub(super) fn describe(&self, suspect: &Suspect, climb: &Climb) -> Growth {
        let later = climb.later_half();
        let has_memory = f64::from(u8::from(suspect.kind.has_own_memory()));
        let (count, bytes) =
            (later.change(|point| point.count), has_memory * later.change(|point| point.bytes));
        let (later_steps, seconds) = (self.steps(&later), later.progress(|at| at.time_ns) / 1e9);
        let steps_at_that_pace =
            later_steps * climb.change(|point| point.level) / later.change(|point| point.level);
        let per_second = |amount: f64| if seconds > 0.0 { amount / seconds } else { 0.0 };

        let room = Room::for_site(self.recording, suspect.sites[0]);
        let until_full = |pace: f64| room.as_ref()?.lasts(pace);
        let peak_bytes = suspect.sites.iter().map(|site| site.most.bytes).fold(0, u64::saturating_add);
        let steps = (self.steps(climb).min(steps_at_that_pace).round() as u64).saturating_add(1);
        Growth {
            course: course(climb, steps, has_memory),
            count_per_step: count / later_steps,
            bytes_per_step: bytes / later_steps,
            steps,
            steps_to_full: until_full(bytes / later_steps),
            count_per_second: per_second(count),
            bytes_per_second: per_second(bytes),
            duration_ns: climb.progress(|at| at.time_ns) as u64,
            seconds_to_full: until_full(per_second(bytes)),
            limit_bytes: room.as_ref().and_then(|room| room.limit_bytes),
            peak_count: suspect.peak_count,
            peak_bytes: if suspect.kind.has_own_memory() { peak_bytes } else { 0 },
            ..Growth::default()
        }
    }
}

fn course(climb: &Climb, steps: u64, has_memory: f64) -> Vec<Kept> {
    const POINTS: usize = 16;
    let place = |point: &Point| if climb.is_in_a_loop() { point.at.rounds as f64 } else { point.call() };
    let kept = |point: &Point| Kept {
        step: (1.0 + (place(point) - place(climb.first())) / climb.change(place) * (steps - 1) as f64).round()
            as u64,
        count: point.count as u64,
        bytes: (has_memory * point.bytes) as u64,
    };
    (0..POINTS).map(|number| kept(&climb.rises[number * (climb.rises.len() - 1) / (POINTS - 1)])).collect()
}
