//! The kinds of resource that a program can own.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, FromRepr, IntoStaticStr};

/// The numbers are stored in recordings and the names in reports, so neither may change.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    FromRepr,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[repr(u8)]
pub enum Kind {
    #[default]
    Device = 1,
    Pinned = 2,
    Managed = 3,
    Registered = 4,
    Array = 5,
    Mipmap = 6,
    View = 7,
    Texture = 8,
    Surface = 9,
    Stream = 10,
    Event = 11,
    Pool = 12,
    Graph = 13,
    GraphExec = 14,
    Module = 15,
    VmmHandle = 16,
    VmmRange = 17,
    VmmMapping = 18,
    Ipc = 19,
    /// Imported memory, and the buffers mapped from it.
    External = 20,
    Scratch = 21,
    Runtime = 22,
    Semaphore = 23,
    UserObject = 24,
    Library = 25,
    LinkState = 26,
    RtcProgram = 27,
    GraphicsResource = 28,
    GraphicsMapping = 29,
    Context = 30,
    /// Carved from another handle's memory, by a framework's pool or the program's own arena.
    Block = 35,
    Queue = 40,
    Signal = 41,
}

impl Kind {
    /// Whether its bytes count towards a device's live total and peak.
    pub fn occupies_device(self) -> bool {
        matches!(
            self,
            Kind::Device | Kind::Managed | Kind::Array | Kind::Mipmap | Kind::VmmHandle | Kind::Block
        )
    }

    /// Whether its bytes are memory of its own, and not a parent's or mere addresses.
    pub fn has_own_memory(self) -> bool {
        !self.can_dangle() && !matches!(self, Kind::VmmRange | Kind::VmmMapping)
    }

    /// Whether it is `dangling`, and not a `leak`, when it outlives its parent.
    pub fn can_dangle(self) -> bool {
        matches!(self, Kind::View | Kind::Texture | Kind::Surface)
    }
}
