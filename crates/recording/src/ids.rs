//! The numbers by which one part of a recording names another.

use std::fmt;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

macro_rules! ids {
    ($($(#[$about:meta])* $name:ident($number:ty);)*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(transparent)]
        pub struct $name(pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(out)
            }
        }
    )*};
}

ids! {
    /// Names one creation for ever, whatever becomes of its value. Ids count from 1 in order of
    /// creation, but for threads that contend. So the newest id also names a moment of the run.
    HandleId(u64);
    /// 0 is the empty stack.
    StackId(u32);
    /// Of a [`crate::Note::Call`]. 0 is an unknown call.
    CallId(u16);
    /// Of a [`crate::Note::Scope`]. 0 is outside any.
    ScopeId(u32);
    /// Of a loaded [`crate::Runtime`].
    RuntimeId(u8);
    /// A runtime itself, or the [`crate::Allocator`] that carves blocks from its memory.
    Layer(u16);
    /// Of a [`crate::Module`].
    ModuleId(u32);
    /// Of an [`crate::InterpretedFrame`].
    FrameId(u32);
}

impl HandleId {
    pub const NONE: HandleId = HandleId(0);
    /// Later than any.
    pub const END: HandleId = HandleId(u64::MAX);
}

impl ScopeId {
    /// That of a site that makes nothing, and takes over the ignored handles of another.
    pub const IGNORED: ScopeId = ScopeId(u32::MAX);
}

impl Layer {
    pub const RUNTIME: Layer = Layer(0);
}
