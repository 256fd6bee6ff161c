//! Facts that are written once and never change. Each is a chunk of JSON, so a later release can
//! add notes, and fields with defaults, without a new format version.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{CallId, FrameId, ModuleId, RuntimeId, ScopeId};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    Process(Process),
    Runtime(Runtime),
    Api(crate::Api),
    Allocator(crate::Allocator),
    Module(Module),
    InterpretedFrame(InterpretedFrame),
    Call {
        id: CallId,
        name: String,
    },
    /// A label that the program gave to part of its run.
    Scope {
        id: ScopeId,
        label: String,
    },
    /// A library or program that takes VRAM straight from HSA.
    HsaClient {
        id: u8,
        path: String,
    },
    /// Something that we did not see, as a sentence for the user.
    Gap {
        reason: String,
    },
    /// Something that the user should know, and that leaves the verdict alone.
    Remark {
        text: String,
    },
    Search(crate::keepers::Search),
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    pub host: String,
    pub command: Vec<String>,
    pub directory: String,
    /// The variables of [`Process::is_context_variable`] that were set.
    pub environment: Vec<(String, String)>,
    /// GoogleTest has forked it for a death test.
    pub is_forked_to_die: bool,
}

impl Process {
    /// They name the running test. The first wins.
    pub const TEST_VARIABLES: [&str; 2] = ["HIPLEAK_TEST", "PYTEST_CURRENT_TEST"];

    /// The name in such a variable's value. pytest appends the phase.
    pub fn test_in(value: &str) -> Option<&str> {
        let name = [" (setup)", " (call)", " (teardown)"].iter().find_map(|phase| value.strip_suffix(phase));
        Some(name.unwrap_or(value)).filter(|name| !name.is_empty())
    }

    /// The test that it was started for.
    pub fn test(&self) -> Option<&str> {
        let value =
            |name: &&str| self.environment.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        Self::TEST_VARIABLES.iter().find_map(|name| Self::test_in(value(name)?))
    }

    /// Whether GoogleTest started it to see it die, with whatever it holds.
    pub fn is_death_test(&self) -> bool {
        self.is_forked_to_die
            || self.command.iter().any(|word| word.starts_with("--gtest_internal_run_death_test="))
    }

    pub fn without_secrets(mut self) -> Process {
        self.command = crate::secrets::scrub_command(&self.command);
        self.environment.iter_mut().for_each(|(_, value)| *value = crate::secrets::scrub_text(value));
        self
    }

    /// Whether a variable says which rank, job or test a process is. No other is recorded, since
    /// an environment can hold secrets.
    pub fn is_context_variable(name: &str) -> bool {
        Self::TEST_VARIABLES.contains(&name) || crate::ranks::is_rank_variable(name)
    }
}

/// A loaded copy of the GPU runtime.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    pub id: RuntimeId,
    pub path: String,
    /// A later note with the same id replaces this one, once the exact version is known.
    pub version: Version,
    /// Exports whose names say that they create or release something, and that we do not know.
    pub unknown_calls: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    /// None where the version is only a lower bound, judged by the runtime's exports.
    pub patch: Option<u32>,
}

impl Version {
    pub const fn at_least(major: u32, minor: u32) -> Version {
        Version { major, minor, patch: None }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.patch {
            Some(patch) => write!(out, "{}.{}.{patch}", self.major, self.minor),
            None => write!(out, "{}.{} or later", self.major, self.minor),
        }
    }
}

/// An executable or shared library that a stack passes through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub id: ModuleId,
    /// Absolute.
    pub path: PathBuf,
    pub load_bias: u64,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// These two tell a rebuilt file where there is no build id.
    pub file_bytes: Option<u64>,
    pub modified_unix_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct InterpretedFrame {
    pub id: FrameId,
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}
