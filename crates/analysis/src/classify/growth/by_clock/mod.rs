//! Growth in a recording of release 0.1, which has no count of work. It keeps that release's findings.

mod later;
mod track;
mod twelfths;

use hipleak_recording::Recording;
use hipleak_report::Growth;

use self::later::Later;
use self::track::Track;
use crate::classify::clock::Clock;

/// Sites that are too young for a history are named only up to here.
const MAX_YOUNG_SITES: usize = 1024;

pub struct Rule<'a> {
    recording: &'a Recording,
    clock: Clock,
}

impl Rule<'_> {
    pub fn of(recording: &Recording) -> Option<Rule<'_>> {
        Some(Rule { recording, clock: Clock::of(recording)? })
    }

    pub fn is_warm_up_too_long(&self) -> bool {
        Later::of(self.clock).is_too_short()
    }

    fn track(&self, slots: &[u32]) -> Track {
        Track::of(slots.iter().filter_map(|&slot| self.recording.sites.get(slot)), self.recording, self.clock)
    }

    pub fn growth(&self, slots: &[u32]) -> Option<Growth> {
        let growth = self.track(slots).growth(Later::of(self.clock).clock())?;
        let site = self.recording.sites.get(slots[0])?;
        Some(Growth {
            seconds_to_full: super::until_full(self.recording, site, growth.bytes_per_second),
            ..growth
        })
    }

    pub fn kept_later(&self, slots: &[u32]) -> u64 {
        self.track(slots).kept_later()
    }

    /// Of places in the order of their first use, those that have kept anything or may yet.
    pub fn keepers(&self, places: Vec<Vec<u32>>) -> Vec<Vec<u32>> {
        let keeps: Vec<bool> = places.iter().map(|slots| self.track(slots).has_kept_any()).collect();
        let young = keeps.iter().rposition(|&keeps| keeps).map_or(0, |last| last + 1);
        let is_wanted =
            |position: usize| keeps[position] || (young..young + MAX_YOUNG_SITES).contains(&position);
        (0..).zip(places).filter(|&(position, _)| is_wanted(position)).map(|(_, slots)| slots).collect()
    }
}
