//! How commands, processes and tests ended, and what that leaves unproved.

pub use hipleak_recording::TestEnd;
use serde::{Deserialize, Serialize};

use crate::wording::command_line;
use crate::{ProcessSummary, Report};

const MAX_COMMAND_CHARACTERS: usize = 120;

/// A command of `hipleak run` that is not known to have succeeded. With neither an exit code nor a
/// signal, it has not ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedCommand {
    /// Empty where only a recording tells of it.
    pub command: Vec<String>,
    pub rank: Option<u32>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
}

/// A finding's share in one test, where a process runs several in turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TestShare {
    pub name: String,
    pub ending: TestEnd,
    /// An index into [`Report::processes`].
    pub process: usize,
    /// In handles.
    pub count: u64,
    pub bytes: u64,
}

impl FailedCommand {
    /// A shell tells of a signal with 128 plus its number, and `timeout` with 124.
    pub fn was_killed(&self) -> bool {
        matches!(self.exit_code, None | Some(124 | 129..=192))
    }

    pub fn label(&self) -> String {
        if self.command.is_empty() {
            return "The command of a recording's run".to_owned();
        }
        let mut line = command_line(&self.command);
        if let Some((end, _)) = line.char_indices().nth(MAX_COMMAND_CHARACTERS) {
            line.replace_range(end.., "…");
        }
        let rank = self.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
        format!("The command `{line}`{rank}")
    }

    /// What follows its name in a sentence.
    pub fn fate(&self) -> String {
        match (self.signal, self.exit_code) {
            (Some(signal), _) => format!("was killed by signal {signal}"),
            (None, Some(code)) => format!("failed with status {code}"),
            (None, None) => "has not ended, or was killed with hipleak".to_owned(),
        }
    }
}

impl TestShare {
    /// How it ended, where that may explain the leak.
    pub fn mishap(&self) -> Option<&'static str> {
        match self.ending {
            TestEnd::Failed => Some("it had failed"),
            TestEnd::Skipped => Some("it skipped itself"),
            TestEnd::Unfinished => Some("it did not finish"),
            TestEnd::Passed | TestEnd::Unknown => None,
        }
    }

    /// With that, and why it matters.
    pub fn label(&self) -> String {
        match self.mishap() {
            Some(mishap) if self.ending == TestEnd::Unfinished => format!("{} ({mishap})", self.name),
            Some(mishap) => format!("{} ({mishap}, so an early return may explain this)", self.name),
            None => self.name.clone(),
        }
    }
}

impl ProcessSummary {
    pub fn was_killed(&self) -> bool {
        self.signal.is_some() || self.killed && self.exit_code.is_none()
    }

    /// The test that it was in at the end.
    pub fn current_test(&self) -> Option<&str> {
        self.unfinished_test.as_deref().or(self.test.as_deref())
    }

    /// Or asked for one, and ran out of memory.
    pub fn made_handles(&self) -> bool {
        self.created.values().any(|&count| count > 0) || !self.out_of_memory.is_empty()
    }
}

impl Report {
    /// How the gate's sentence about a run without handles starts.
    pub const NO_HIP: &str = "No HIP call";

    pub fn made_handles(&self) -> bool {
        !self.findings.is_empty() || self.processes.iter().any(ProcessSummary::made_handles)
    }

    /// Whether the gate that judged it objected that no handle was made.
    pub fn failed_for_no_hip(&self) -> bool {
        !self.made_handles() && self.gate.incomplete.iter().any(|reason| reason.starts_with(Self::NO_HIP))
    }

    /// Whether a finding's absence proves nothing, whatever the gate's settings have accepted.
    pub fn may_have_missed_findings(&self) -> bool {
        !self.made_handles()
            || !self.incomplete.is_empty()
            || !self.failed_commands.is_empty()
            || !self.runs_without_hip.is_empty()
            || self.processes.iter().any(ProcessSummary::was_killed)
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.processes.iter().any(|process| !process.out_of_memory.is_empty())
    }

    /// What went wrong with the watched programs themselves, as a clause.
    pub fn mishap(&self) -> Option<String> {
        let killed = self.processes.iter().filter(|process| process.was_killed()).count();
        match (Vec::from_iter(&self.failed_commands).as_slice(), self.processes.as_slice(), killed) {
            ([only], ..) => Some(format!("the command {}", only.fate())),
            (several @ [_, ..], ..) => Some(format!("{} commands did not succeed", several.len())),
            (_, [ProcessSummary { signal: Some(signal), .. }], _) => {
                Some(format!("the command was killed by signal {signal}"))
            }
            (_, _, 1) => Some("a process was killed".to_owned()),
            (_, _, 2..) => Some(format!("{killed} processes were killed")),
            (_, [ProcessSummary { exit_code: Some(code @ 1..), .. }], _) => {
                Some(format!("the process ended with status {code}"))
            }
            _ => None,
        }
    }
}
