//! Narrows a recording to the handles that were made in a part of the run.

use crate::keepers::Occasion;
use crate::{HandleId, HandleRecord, Recording};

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

    /// Whether it was made after the mark `since`, and by the mark `until`.
    pub fn is_between(&self, since: HandleId, until: HandleId) -> bool {
        since < self.id && self.id <= until
    }
}
