//! Notes which blocks are exported and which mappings are imports, and when each ends.

use std::collections::VecDeque;

use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, HandleRecord, Layer, Note, ShareRecord, Slot, Tracked};
use rustc_hash::FxHashMap;

use crate::index::Live;
use crate::pace::PaceLog;
use crate::shards::AllShards;
use crate::{Handle, Tracker};

/// Of those that have ended, so many of the first are kept, and as many of the latest.
const KEPT_ENDS: usize = 16 << 10;

pub struct SharedHandles {
    journal: &'static Journal,
    records: Table<ShareRecord>,
    open: FxHashMap<HandleId, Vec<Slot<ShareRecord>>>,
    /// When the program asked to close a mapping. The runtime may take long over it.
    closing: FxHashMap<HandleId, u64>,
    ends: usize,
    latest_ends: VecDeque<Slot<ShareRecord>>,
}

impl SharedHandles {
    pub fn new(journal: &'static Journal) -> SharedHandles {
        let (records, open, closing) = (Table::new(journal), FxHashMap::default(), FxHashMap::default());
        SharedHandles { journal, records, open, closing, ends: 0, latest_ends: VecDeque::new() }
    }

    fn add(&mut self, share: ShareRecord) -> Tracked {
        let slots = self.open.entry(share.handle).or_default();
        if slots.iter().all(|&slot| self.records[slot].name != share.name) {
            slots.push(self.records.insert(share)?);
        }
        Ok(())
    }

    #[cold]
    pub fn end(&mut self, handle: &HandleRecord) {
        let id = handle.id;
        let ended_ns = self.closing.remove(&id).unwrap_or_else(|| self.journal.exact_now_ns());
        for slot in self.open.remove(&id).unwrap_or_default() {
            self.records[slot].ended = handle.released;
            self.records[slot].ended_ns = ended_ns;
            self.ends += 1;
            if self.ends > KEPT_ENDS {
                self.latest_ends.push_back(slot);
            }
            if self.ends > 2 * KEPT_ENDS {
                self.forget_oldest();
            }
        }
    }

    fn forget_oldest(&mut self) {
        self.latest_ends.pop_front().into_iter().for_each(|slot| self.records.remove(slot));
        if self.ends == 2 * KEPT_ENDS + 1 {
            let text = format!(
                "Of the blocks that were shared between processes, only the first and the last {KEPT_ENDS} are \
                 checked for mappings that outlive them"
            );
            self.journal.note(&Note::Remark { text }).unwrap_or_else(|trouble| self.journal.flag(trouble));
        }
    }
}

impl Tracker {
    /// Other processes can now map the block around `pointer`. Another runtime may have made it.
    pub fn export(&self, pointer: u64, name: u64) -> Tracked {
        let mut all = self.shards.change_all();
        let runtimes =
            self.common.sites.issuers().into_iter().filter(|issuer| issuer.layer == Layer::RUNTIME);
        let blocks: Vec<_> = runtimes.map(|runtime| runtime.handle(Kind::Device, pointer)).collect();
        let whole = blocks.iter().find_map(|&block| self.common.index.live(block));
        let block = whole.or_else(|| blocks.iter().find_map(|&block| Some(all.find(block)?.1)));
        block
            .filter(|block| block.kind != Kind::Ipc)
            .map_or(Ok(()), |block| self.share(&mut all, block, name, false))
    }

    /// Other processes can now import the physical handle.
    pub fn export_whole(&self, handle: Handle, name: u64) -> Tracked {
        self.share_live(handle, name, false)
    }

    /// The handle stands for the block that another process exported under this name.
    pub fn import(&self, handle: Handle, name: u64) -> Tracked {
        self.share_live(handle, name, true)
    }

    fn share_live(&self, handle: Handle, name: u64, is_import: bool) -> Tracked {
        let mut all = self.shards.change_all();
        let live = self.common.index.live(handle).filter(|live| live.kind == handle.kind);
        live.map_or(Ok(()), |live| self.share(&mut all, live, name, is_import))
    }

    pub fn begin_closing(&self, mapping: Handle) {
        let Some(mapping) = self.describe(mapping) else { return };
        let mut shares = self.common.shares.lock();
        if shares.open.contains_key(&mapping.id) {
            shares.closing.insert(mapping.id, self.common.journal.exact_now_ns());
        }
    }

    fn share(&self, all: &mut AllShards, live: Live, name: u64, is_import: bool) -> Tracked {
        if self.common.work.pace.get().is_none() {
            let log = PaceLog::new(self.common.journal)?;
            self.common.work.pace.get_or_init(|| log);
        }
        let shard = &mut all[self.common.shard_of(live)];
        let site = Some(shard.counters.sites[live.site].first_slot()).into();
        let handle = &mut shard.handles[live.slot];
        handle.flags |= HandleRecord::SHARED;
        let (bytes, shared_ns) = (handle.bytes, self.common.journal.exact_now_ns());
        let share = ShareRecord {
            handle: handle.id,
            name,
            bytes,
            shared_ns,
            site,
            is_import: is_import.into(),
            ..ShareRecord::default()
        };
        self.common.shares.lock().add(share)
    }
}
