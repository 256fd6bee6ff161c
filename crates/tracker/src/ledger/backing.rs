//! Attaches the pieces that a call took to the handle that it made, and detaches them when the
//! program releases that handle.

use hipleak_recording::kind::Kind;
use hipleak_recording::{CostRecord, HandleRecord, Place, SiteRecord};

use hipleak_recording::Tracked;
use hipleak_recording::journal::Slot;

use super::gpus::GpuSlot;
use super::piles::Return;
use super::{Ledger, PAGE_BYTES, Purpose, WHOLE_BLOCK};
use crate::Creation;
use crate::shard::HandleSlot;

/// What has happened so far during one hooked call.
#[derive(Default)]
pub struct OpenCall {
    /// The pieces taken, each with the place to count it at if the call makes no handle.
    taken: Vec<(u64, Option<Place>)>,
    returned: Vec<Return>,
}

/// The VRAM behind a handle.
#[derive(Default)]
pub struct Backing {
    cost_record: Option<Slot<CostRecord>>,
    pieces: Vec<u64>,
    /// The GPU from whose pools its memory comes.
    pooled_on: Option<GpuSlot>,
    /// See [`crate::KindRules::keeps_vram`].
    is_owner: bool,
}

impl Ledger {
    fn open_call(&mut self) -> &mut OpenCall {
        self.open_calls.entry(self.thread).or_default()
    }

    #[inline]
    fn take_call(&mut self) -> OpenCall {
        self.open_calls.remove(&self.thread).unwrap_or_default()
    }

    pub(super) fn add_to_call(&mut self, key: u64, place: Option<Place>, is_physical: bool) -> Purpose {
        self.open_call().taken.push((key, place));
        Purpose::Fresh { thread: self.thread, is_physical }
    }

    pub(super) fn note_return(&mut self, returned: Return, in_call: bool) {
        self.piles.records[returned.pile].returned_late += 1;
        if in_call {
            self.open_call().returned.push(returned);
        }
    }

    /// Whether it is physical, if it is still this thread's fresh piece: a call may free a piece
    /// that it took, and another thread get the address.
    fn fresh(&self, key: u64) -> Option<bool> {
        match self.pieces.get(&key)?.purpose {
            Purpose::Fresh { thread, is_physical } if thread == self.thread => Some(is_physical),
            _ => None,
        }
    }

    /// The call has made no handle.
    pub(super) fn end_call(&mut self) -> Tracked {
        let call = self.take_call();
        self.leave(call)
    }

    fn leave(&mut self, call: OpenCall) -> Tracked {
        let mut repeated = Vec::new();
        for (key, place) in call.taken {
            let purpose = match (self.fresh(key), place) {
                (None, _) => continue,
                (Some(true), _) => Purpose::Pool,
                (_, Some(place)) if self.sees_pieces => {
                    let pile = self.piles.slot(place, None, self.pieces[&key].gpu)?;
                    if !repeated.contains(&pile) {
                        repeated.push(pile);
                        let is_rise = self.piles.repeat(pile, 0, self.thread);
                        self.pieces.entry(key).and_modify(|piece| piece.is_rise = is_rise);
                    }
                    Purpose::Pile(pile)
                }
                _ => Purpose::Runtime,
            };
            self.repurpose(key, purpose);
        }
        Ok(())
    }

    /// The program has a new handle.
    pub fn attach(
        &mut self,
        slot: HandleSlot,
        handle: &HandleRecord,
        site: &SiteRecord,
        creation: &Creation,
    ) -> Tracked {
        let (kind, is_owner, call) = (creation.handle.kind, creation.rules.keeps_vram, self.take_call());
        self.piles.owners += u64::from(is_owner);
        *self.created.entry(site.first_slot()).or_default() += 1;
        let mut backing = Backing::default();
        if !call.taken.is_empty() || kind.occupies_device() {
            backing = self.find_backing(slot, handle, site, kind, call)?;
        }
        self.backings.insert(slot, Backing { is_owner, ..backing });
        Ok(())
    }

    fn find_backing(
        &mut self,
        slot: HandleSlot,
        handle: &HandleRecord,
        site: &SiteRecord,
        kind: Kind,
        mut call: OpenCall,
    ) -> Tracked<Backing> {
        self.now_ns = self.now_ns.max(handle.created_ns);
        call.taken.retain(|&(key, _)| self.fresh(key).is_some());
        let memory = match kind {
            Kind::Device => self.piece_around(handle.handle),
            Kind::Array | Kind::Mipmap | Kind::VmmHandle => {
                // Start-up memory comes before it, and our size for an image is only an estimate.
                let large_enough =
                    call.taken.iter().filter(|(key, _)| self.pieces[key].bytes >= handle.bytes / 2);
                large_enough.map(|&(key, _)| key).next_back()
            }
            _ => None,
        };
        let is_own =
            |key: &u64| self.fresh(*key).is_some() && self.sees_pieces && handle.pool.slot().is_none();
        let mut backing = Backing::default();
        match memory.filter(is_own) {
            Some(key) => {
                let cost_record = self.costs.insert(CostRecord { handle: handle.id, bytes: 0 })?;
                let piece =
                    self.repurpose(key, Purpose::Handle { slot, requested: handle.bytes, cost_record });
                self.gpus.set_ordinal(piece.gpu, site.device);
                backing = Backing { cost_record: Some(cost_record), pieces: vec![key], ..backing };
            }
            None if kind == Kind::Device => {
                backing = self.back_by_pool(handle, site, memory)?;
                // A launch that runs an allocation node is not that block's creator.
                self.leave(std::mem::take(&mut call))?;
            }
            None if !call.taken.is_empty() && !kind.occupies_device() => {
                backing.cost_record = Some(self.costs.insert(CostRecord { handle: handle.id, bytes: 0 })?);
            }
            None => {}
        }
        // What else a block's call took is start-up memory, and no part of the block's cost.
        let cost_record =
            backing.cost_record.filter(|_| backing.pieces.is_empty() && !kind.occupies_device());
        for (key, _) in call.taken {
            if self.fresh(key).is_some() {
                self.repurpose(key, Purpose::ForHandle { slot, cost_record });
                backing.pieces.push(key);
            }
        }
        for key in &backing.pieces {
            if let Some(pile) = self.piles.find(site.place, Some(site.first_slot()), self.pieces[key].gpu) {
                self.piles.repeat(pile, site.created.max(self.created[&site.first_slot()]), self.thread);
            }
        }
        Ok(backing)
    }

    /// The block comes from memory that the runtime manages, and may keep when the block is freed.
    fn back_by_pool(
        &mut self,
        handle: &HandleRecord,
        site: &SiteRecord,
        memory: Option<u64>,
    ) -> Tracked<Backing> {
        let mut backing = Backing { pooled_on: self.gpus.with_ordinal(site.device), ..Backing::default() };
        if let Some(key) = memory {
            let piece = self.pieces[&key];
            if matches!(piece.purpose, Purpose::Fresh { .. } | Purpose::Runtime | Purpose::Pile(_)) {
                self.repurpose(key, Purpose::Pool);
            }
            let bytes = handle.bytes.next_multiple_of(PAGE_BYTES);
            let bytes = if handle.bytes > piece.bytes / 2 { piece.cost } else { bytes };
            let cost_record = self.costs.insert(CostRecord { handle: handle.id, bytes })?;
            backing = Backing { cost_record: Some(cost_record), pooled_on: Some(piece.gpu), ..backing };
        }
        if let Some(gpu) = backing.pooled_on {
            self.shift_pooled(gpu, handle.bytes);
        }
        Ok(backing)
    }

    fn shift_pooled(&mut self, gpu: GpuSlot, bytes: u64) {
        let pooled = &mut self.gpus.states[gpu.index()].pooled_bytes;
        *pooled = pooled.wrapping_add(bytes);
        self.gpus.publish(gpu, self.now_ns);
    }

    fn piece_around(&self, address: u64) -> Option<u64> {
        let piece = self.pieces.range(..=address & !WHOLE_BLOCK).next_back();
        let piece = piece.filter(|&(&start, piece)| address - start < piece.bytes).map(|(&start, _)| start);
        piece.or_else(|| {
            Some(WHOLE_BLOCK | self.block_around(address)?).filter(|key| self.pieces.contains_key(key))
        })
    }

    /// The program has released the handle, and owns nothing that keeps its memory.
    pub fn detach(&mut self, slot: HandleSlot, handle: &HandleRecord, site: &SiteRecord) -> Tracked {
        let Some(backing) = self.backings.remove(&slot) else { return Ok(()) };
        if backing.is_owner {
            self.piles.owners -= 1;
            let call = self.take_call();
            self.piles.return_with_owner(&call.returned, handle.released);
            self.leave(call)?;
        }
        if let Some(gpu) = backing.pooled_on {
            self.shift_pooled(gpu, handle.bytes.wrapping_neg());
        }
        for key in backing.pieces {
            let Some(piece) = self.pieces.get(&key) else { continue };
            let (Purpose::Handle { slot: owner, .. } | Purpose::ForHandle { slot: owner, .. }) =
                piece.purpose
            else {
                continue;
            };
            if owner == slot && self.sees_pieces {
                let pile = self.piles.slot(site.place, Some(site.first_slot()), piece.gpu)?;
                self.piles.records[pile].released = handle.released;
                self.repurpose(key, Purpose::Pile(pile));
            } else if owner == slot {
                self.repurpose(key, Purpose::Runtime);
            }
        }
        if let Some(cost_record) = backing.cost_record {
            self.costs.remove(cost_record);
        }
        Ok(())
    }
}
