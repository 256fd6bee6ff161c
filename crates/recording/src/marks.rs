//! What the program has said about itself through `hipleak.h`.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Record, Tag};
use crate::{HandleId, Recording, ScopeId, SiteRecord};

/// A moment that the program has named. The table is bounded: frequent marks are thinned out.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct MarkRecord {
    /// Counts from 1 over all of the process's marks, those included that were not kept.
    pub number: u64,
    pub time_ns: u64,
    /// The id of the newest handle at that time.
    pub last_id: HandleId,
    pub flags: u64,
    /// UTF-8, filled up with zeros.
    pub label: [u8; MarkRecord::LABEL_BYTES],
    /// In [`crate::Work::calls`].
    pub call: u64,
    /// Labels that differ only in their numbers are one series.
    pub series: u64,
    pub number_in_series: u64,
}

impl MarkRecord {
    pub const LABEL_BYTES: usize = 96;
    pub const ENDS_WARM_UP: u64 = 1;

    pub fn ends_warm_up(&self) -> bool {
        self.flags & Self::ENDS_WARM_UP != 0
    }

    pub fn label(&self) -> String {
        String::from_utf8_lossy(&self.label).trim_end_matches('\0').to_owned()
    }
}

impl Record for MarkRecord {
    const TAG: Tag = Tag::Marks;
}

impl SiteRecord {
    /// Whether it counts only handles that the program asked never to be reported.
    pub fn is_ignored(&self) -> bool {
        self.scope == ScopeId::IGNORED
    }
}

impl Recording {
    pub fn end_of_warm_up(&self) -> Option<&MarkRecord> {
        self.marks.records().find(|mark| mark.ends_warm_up())
    }
}
