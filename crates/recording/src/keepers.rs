//! What a search of Python's objects has found to keep live handles alive. It has names, never values.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub occasion: Occasion,
    /// The [`crate::FailureRecord::number`] of the latest failed allocation, or 0.
    pub failure: u64,
    pub keepers: Vec<SiteKeeper>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    #[default]
    Climb,
    OutOfMemory,
    Check,
    Exit,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteKeeper {
    pub site: crate::SiteSlot,
    #[serde(flatten)]
    pub keeper: Keeper,
}

/// Like paths to the owners of some handles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keeper {
    pub root: Root,
    /// From a variable, as in `trainer.history`. Empty where there is none.
    pub path: String,
    /// From the last class on the way, as in `Trainer.history`.
    pub name: String,
    pub count: u64,
    pub bytes: u64,
    /// It follows "Held by: ".
    pub summary: String,
}

/// Where a path starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Root {
    Global,
    Local,
    /// The one that a thread is handling.
    Exception,
    /// An object that only native code refers to.
    Native,
    /// Garbage that waits for the collector.
    Cycle,
    /// No object of Python's owns them.
    Nothing,
    /// The search ran out of time.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Keeper {
    pub fn has_path(&self) -> bool {
        !matches!(self.root, Root::Nothing | Root::Unknown)
    }
}
