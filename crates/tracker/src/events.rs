//! What a runtime's hooks tell the tracker. No event names a vendor.

use hipleak_recording::Place;
use hipleak_recording::kind::Kind;

/// A value that the program holds, and what it takes it for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle {
    pub kind: Kind,
    pub value: u64,
}

/// A device of one loaded runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Device {
    pub runtime: u8,
    /// -1 where there is none, or it is unknown.
    pub ordinal: i16,
}

/// How a child holds its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// The parent's release frees its memory, whatever becomes of the child.
    Refers,
    /// The parent's memory stays until the child ends.
    Pins,
    /// The parent's release ends the child.
    EndsWithParent,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Source {
    #[default]
    Alone,
    Parent(Handle, Tie),
    Pool(u64),
    /// The pool that is selected on the device.
    CurrentPool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Creation {
    pub handle: Handle,
    pub bytes: u64,
    pub source: Source,
    /// For a kind that is counted, how many releases this call adds to those owed.
    pub references: u32,
    pub place: Place,
    pub device: Device,
    /// The id of the label that the program has open, or 0.
    pub scope: u32,
    pub now_ns: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Release {
    pub handle: Handle,
    /// For a kind that is counted, how many references it gives back.
    pub references: u32,
    pub place: Place,
    pub runtime: u8,
    /// Whether a handle that is not live is the program's mistake.
    pub strict: bool,
    /// The call reaches into the parent, which only a pin keeps alive.
    pub needs_parent: bool,
}
