//! The answer to a program's own question: what has it made since a mark, and not released?

use hipleak_analysis::{Totals, in_process};
use hipleak_recording::options::Options;
use hipleak_recording::{Check, Recording};

use crate::text::{self, TextOptions};

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Clean,
    Leaked { handles: u64, report: String },
    Incomplete { report: String },
}

/// `gaps` are those that the recording does not have yet.
pub fn check(recording: Recording, check: &Check, gaps: Vec<String>, options: &Options) -> Answer {
    let report = in_process::judge_between(recording, check, gaps, options);
    let text = || text::to_string(&report, &TextOptions::default());
    match Totals::of(&report).failing_handles {
        0 if report.incomplete.is_empty() => Answer::Clean,
        0 => Answer::Incomplete { report: text() },
        handles => Answer::Leaked { handles, report: text() },
    }
}
