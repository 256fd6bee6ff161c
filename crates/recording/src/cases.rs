//! The test cases that one process runs in turn. A case is a range of handle ids, so it costs
//! nothing when a handle is made, and takes in every thread.

use serde::{Deserialize, Serialize};
use strum::FromRepr;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Record, Tag};
use crate::{Ending, HandleId, MisuseRecord, Recording};

/// Of the cases that have ended, those with no misuse and no live handle lose their record in time.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct TestCaseRecord {
    /// Counts from 1.
    pub number: u64,
    /// It made the handles with `since < id <= until`.
    pub since: HandleId,
    pub until: HandleId,
    /// The same for the numbers of its misuses.
    pub misuses_since: u64,
    pub misuses_until: u64,
    /// A [`TestEnd`].
    pub ending: u64,
    /// UTF-8, filled up with zeros.
    pub name: [u8; TestCaseRecord::NAME_BYTES],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, FromRepr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u64)]
pub enum TestEnd {
    /// The process ended during the case, or is still in it.
    Unfinished = 0,
    Passed = 1,
    Failed = 2,
    Skipped = 3,
    #[default]
    #[serde(other)]
    Unknown = 4,
}

impl TestCaseRecord {
    pub const NAME_BYTES: usize = 464;

    pub fn begun(number: u64, since: HandleId, misuses_since: u64, text: &str) -> TestCaseRecord {
        let mut name = [0; Self::NAME_BYTES];
        name.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
        TestCaseRecord {
            number,
            since,
            until: HandleId::END,
            misuses_since,
            misuses_until: u64::MAX,
            ending: TestEnd::Unfinished as u64,
            name,
        }
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.name).trim_end_matches('\0').to_owned()
    }

    fn ending(&self) -> TestEnd {
        TestEnd::from_repr(self.ending).unwrap_or_default()
    }
}

impl Record for TestCaseRecord {
    const TAG: Tag = Tag::Cases;
}

/// A recording's cases, in order.
pub struct TestCases<'a> {
    cases: Vec<&'a TestCaseRecord>,
    /// A process that ends as it means to need not say that its last case is over.
    was_cut_short: bool,
}

impl<'a> TestCases<'a> {
    pub fn of(recording: &'a Recording) -> TestCases<'a> {
        let mut cases: Vec<_> = recording.cases.records().collect();
        cases.sort_by_key(|case| (case.since, case.number));
        TestCases { cases, was_cut_short: recording.ending() == Ending::Killed }
    }

    pub fn maker_of(&self, handle_id: HandleId) -> Option<&'a TestCaseRecord> {
        let begun = &self.cases[..self.cases.partition_point(|case| case.since < handle_id)];
        begun.last().copied().filter(|case| handle_id <= case.until)
    }

    pub fn culprit_of(&self, misuse: &MisuseRecord) -> Option<&'a TestCaseRecord> {
        let begun = &self.cases[..self.cases.partition_point(|case| case.misuses_since < misuse.number)];
        begun.last().copied().filter(|case| misuse.number <= case.misuses_until)
    }

    pub fn ending_of(&self, case: &TestCaseRecord) -> TestEnd {
        Some(case.ending())
            .filter(|&end| end != TestEnd::Unfinished || self.was_cut_short)
            .unwrap_or_default()
    }

    /// The one that the process was in last, unless that had ended.
    pub fn unfinished(&self) -> Option<&'a TestCaseRecord> {
        self.cases.last().copied().filter(|case| case.ending() == TestEnd::Unfinished)
    }
}
