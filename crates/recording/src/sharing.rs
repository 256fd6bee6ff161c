//! Memory that one process exports and another maps. Each records its own side.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Place, Record, Tag};
use crate::{HandleId, Link, SiteRecord};

/// An exported block, or a mapping of another process's. It stays for a while after its handle.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ShareRecord {
    /// The block or the mapping.
    pub handle: HandleId,
    /// A hash of what the exporter gave the importer. A later block may get the same.
    pub name: u64,
    pub bytes: u64,
    pub shared_ns: u64,
    /// When the block was freed or the mapping closed, or 0.
    pub ended_ns: u64,
    pub ended: Place,
    pub site: Link<SiteRecord>,
}

impl Record for ShareRecord {
    const TAG: Tag = Tag::Shares;
}
