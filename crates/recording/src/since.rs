//! Narrows a recording to the handles that were made in a part of the run.

use crate::keepers::Occasion;
use crate::{HandleId, HandleRecord, Recording, SiteSlot};

/// What a program asks: which handles that it made after the mark `since`, and by `until`, are live?
#[derive(Default)]
pub struct Check {
    pub since: HandleId,
    pub until: HandleId,
    /// Addresses inside handles that it means to keep, in order.
    pub state: Vec<u64>,
    pub freed: Vec<FreedBlock>,
}

/// A block that was live at some mark, and is gone.
#[derive(Clone, Copy)]
pub struct FreedBlock {
    pub id: HandleId,
    /// Its release's place in the order of ids.
    pub freed: HandleId,
    pub site: SiteSlot,
    pub bytes: u64,
    /// A garbage collector freed it, so the program may have dropped it long before.
    pub was_garbage: bool,
}

impl Check {
    pub fn covers(&self, id: HandleId) -> bool {
        self.since < id && id <= self.until
    }

    pub fn is_state(&self, start: u64, bytes: u64) -> bool {
        let next = self.state.get(self.state.partition_point(|&address| address < start));
        next.is_some_and(|address| address - start < bytes)
    }
}

impl Recording {
    /// Drops all that could give a finding other than a live handle.
    pub fn into_handles_only(self) -> Recording {
        Recording {
            header: self.header,
            running: self.running,
            process: self.process,
            runtimes: self.runtimes,
            allocators: self.allocators,
            is_excerpt: true,
            modules: self.modules,
            interpreted_frames: self.interpreted_frames,
            calls: self.calls,
            scopes: self.scopes,
            cases: self.cases,
            noted_gaps: self.noted_gaps,
            remarks: self.remarks,
            // An earlier search was about other handles.
            searches: self
                .searches
                .last()
                .filter(|last| last.occasion == Occasion::Check)
                .cloned()
                .into_iter()
                .collect(),
            stacks: self.stacks,
            handles: self.handles,
            sites: self.sites,
            pools: self.pools,
            ..Recording::default()
        }
    }

    /// Ignores the handles that are not wanted. They stay, as parents of the others.
    pub fn narrow(&mut self, is_wanted: impl Fn(&HandleRecord) -> bool) {
        for handle in self.handles.0.iter_mut().filter(|handle| !is_wanted(handle)) {
            handle.flags |= HandleRecord::IGNORED;
        }
    }
}

impl HandleRecord {
    /// Whether it counts in [`super::SiteRecord::live`]: it is live, or a holder keeps its memory.
    pub fn is_counted(&self) -> bool {
        !self.has(Self::RESET) && (!self.has(Self::RELEASED) || self.pins > 0)
    }

    /// Whether the program still owes its release.
    pub fn is_owed(&self) -> bool {
        !self.has(Self::RELEASED | Self::IGNORED)
    }

    /// The same, for all but a segment, whose blocks stand for it.
    pub fn is_owed_itself(&self) -> bool {
        self.is_owed() && !self.has(Self::CARVED)
    }
}
