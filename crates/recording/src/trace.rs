//! The log of every handle's life, which a recording has only with `trace=1`.

use anyhow::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::{Place, Record, Tag};
use crate::{HandleId, SiteSlot, Source, Table, chunks, read_header};

/// The log stops here, at 1 GiB, so that a forgotten option does not fill the disk.
pub const MAX_TRACE_EVENTS: usize = 1 << 24;

/// One event. Slots are in the order of time, and none is reused.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct TraceRecord {
    /// That of the [`super::HandleRecord`], as are `handle`, `bytes`, `site` and `released`.
    pub id: HandleId,
    /// Just after the call returned, by the exact clock.
    pub time_ns: u64,
    pub handle: u64,
    pub bytes: u64,
    /// The handle that it holds, if any.
    pub parent: HandleId,
    /// The number of its [`super::PoolRecord`], or 0.
    pub pool: u64,
    pub site: SiteSlot,
    pub released: Place,
    pub thread: u32,
    pub flags: u32,
}

impl TraceRecord {
    pub const CREATED: u32 = 1;
    /// The handle is no longer the program's.
    pub const ENDED: u32 = 1 << 1;
    /// With [`Self::ENDED`]: by a device reset.
    pub const RESET: u32 = 1 << 2;
    /// Its memory went back, which is later than its end if another handle pinned it.
    pub const FREED: u32 = 1 << 3;
    /// The log could not go on after this event.
    pub const LAST: u32 = 1 << 4;
    /// It has turned out to be a segment.
    pub const CARVED: u32 = 1 << 5;

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

impl Record for TraceRecord {
    const TAG: Tag = Tag::Trace;
}

/// It can be large and no verdict needs it, so it is not part of a [`super::Recording`]. Of a running
/// process, read it first: the recording then has every site that it names.
pub fn read_trace(source: &impl Source) -> Result<Table<TraceRecord>> {
    read_header(source)?;
    let mut trace = Table::default();
    for chunk in chunks(source) {
        let chunk = chunk?;
        if chunk.tag == Some(Tag::Trace) {
            trace.add_page(chunk.page(source, false)?);
            // A page with room left was the last one, and reading on would leave a hole.
            if trace.0.last().is_some_and(|event: &TraceRecord| !event.in_use()) {
                break;
            }
        }
    }
    Ok(trace)
}
