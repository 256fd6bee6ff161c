//! What a runtime's hooks tell the tracker. All that is true of only some runtimes comes with them.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Layer, Place, RuntimeId, ScopeId, Vendor};

/// Who hands a value out. A value means nothing without it: a pool's first block has its segment's
/// address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Issuer {
    pub runtime: RuntimeId,
    pub layer: Layer,
}

impl Issuer {
    pub const fn runtime(runtime: RuntimeId) -> Issuer {
        Issuer { runtime, layer: Layer::RUNTIME }
    }

    #[inline]
    pub fn handle(self, kind: Kind, value: u64) -> Handle {
        Handle { issuer: self, kind, value }
    }
}

/// A value that the program holds, and what it takes it for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle {
    pub issuer: Issuer,
    pub kind: Kind,
    pub value: u64,
}

impl Handle {
    #[inline]
    pub fn block(layer: Layer, address: u64) -> Handle {
        Issuer { layer, ..Issuer::default() }.handle(Kind::Block, address)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Device {
    pub vendor: Vendor,
    /// -1 where there is none, or it is unknown.
    pub ordinal: i16,
}

/// Whether a block came from one of the runtime's pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InPool(pub bool);

impl Device {
    pub const NONE: Device = Device { vendor: Vendor::Amd, ordinal: -1 };
}

/// How a child holds its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// The parent's release frees its memory, whatever becomes of the child.
    Refers,
    /// The parent's memory stays until the child ends.
    Pins,
    /// The parent's release ends the child.
    EndsWithParent,
    /// The parent's release takes the child's memory, and the program still owed the child's.
    LiesIn,
}

/// What a handle is made from.
#[derive(Clone, Copy, Debug, Default)]
pub enum Provenance {
    #[default]
    Alone,
    Parent(Handle, Hold),
    /// One of the runtime's own pools.
    Pool(u64),
    /// The pool that is selected on the device.
    CurrentPool,
}

/// What it means when a creation returns a value that is live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repeat {
    /// The earlier handle is gone.
    #[default]
    Replaces,
    /// The program owes more releases of the one handle.
    Counts,
    /// The runtime accepts it, and one release ends both.
    IsMisuse,
}

/// How a runtime treats one kind of handle.
#[derive(Clone, Copy, Debug, Default)]
pub struct KindRules {
    pub repeat: Repeat,
    /// The other kinds that a release of this one is meant for.
    pub also_releases: &'static [Kind],
    /// A release may be given a pointer into the block.
    pub interior: bool,
    /// The runtime gets its memory from the driver that the ledger watches.
    pub in_ledger: bool,
    /// The runtime keeps VRAM of its own for as long as such a handle lives.
    pub keeps_vram: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Creation {
    pub handle: Handle,
    pub rules: KindRules,
    pub bytes: u64,
    pub provenance: Provenance,
    /// With [`Repeat::Counts`], how many releases this call adds to those owed.
    pub references: u32,
    pub place: Place,
    pub device: Device,
    pub scope: ScopeId,
    pub now_ns: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Release {
    pub handle: Handle,
    pub rules: KindRules,
    /// Of a handle that is counted, how many references it gives back.
    pub references: u32,
    pub place: Place,
    /// Whether a handle that is not live is the program's mistake.
    pub strict: bool,
    /// The call reaches into the parent, which only a pin keeps alive.
    pub needs_parent: bool,
}
