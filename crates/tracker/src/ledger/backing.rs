//! Attaches the pieces that a call took to the handle that it made, and detaches them when the
//! program releases that handle.

use hipleak_recording::kind::Kind;
use hipleak_recording::{
    Cause, CostRecord, DriverDeviceRecord, HandleRecord, Part, Place, SiteRecord, Slot, Tracked,
};

use super::gpus::GpuSlot;
use super::piles::{PileKey, PileSlot};
use super::rounding::BlamedHandle;
use super::{Ledger, Purpose, Requester, WHOLE_BLOCK};
use crate::Creation;
use crate::shard::HandleSlot;

/// What has happened so far during one hooked call.
#[derive(Default)]
pub struct OpenCall {
    pub taken: Vec<u64>,
    /// The piles from which a piece came back, for no known reason.
    pub returned: Vec<PileSlot>,
    /// The piles that have counted this call.
    pub repeated: Vec<PileSlot>,
    /// What the pools had to spare before it took anything.
    pub idle_reserve: u64,
    /// The driver has refused its last request.
    pub was_refused: bool,
}

/// The VRAM behind a handle.
#[derive(Default)]
pub struct Backing {
    pub cost_record: Option<Slot<CostRecord>>,
    pieces: Vec<u64>,
    /// The block in which its own memory lies.
    block: Option<u64>,
    /// The GPU from whose pools its memory comes, and the call whose share of them it uses.
    pub pooled: Option<(GpuSlot, Place)>,
    cause: Option<(Cause, Place)>,
}

impl Ledger {
    pub(super) fn open_call(&mut self) -> &mut OpenCall {
        self.open_calls.entry(self.thread).or_default()
    }

    #[inline]
    fn take_call(&mut self) -> OpenCall {
        self.open_calls.remove(&self.thread).unwrap_or_default()
    }

    pub(super) fn add_to_call(&mut self, key: u64, gpu: GpuSlot, requester: &Requester) -> Purpose {
        let idle_reserve = self.idle_reserve(gpu);
        let call = self.open_call();
        if call.taken.is_empty() {
            call.idle_reserve = idle_reserve;
        }
        call.taken.push(key);
        call.was_refused = false;
        Purpose::Fresh {
            thread: self.thread,
            is_physical: matches!(requester, Requester::Physical { .. }),
            is_code: matches!(requester, Requester::Code { .. }),
        }
    }

    pub fn set_cause(&mut self, slot: HandleSlot, cause: Cause, place: Place) {
        self.backings.entry(slot).and_modify(|backing| backing.cause = Some((cause, place)));
    }

    /// Whether it is physical, if it is still this thread's fresh piece: a call may free a piece
    /// that it took, and another thread get the address.
    pub(super) fn fresh(&self, key: u64) -> Option<bool> {
        match self.pieces.get(&key)?.purpose {
            Purpose::Fresh { thread, is_physical, .. } if thread == self.thread => Some(is_physical),
            _ => None,
        }
    }

    /// The call has made no handle.
    pub(super) fn end_call(&mut self) -> Tracked {
        let call = self.take_call();
        self.leave(call)
    }

    fn leave(&mut self, mut call: OpenCall) -> Tracked {
        for key in std::mem::take(&mut call.taken) {
            let Some(is_physical) = self.fresh(key) else { continue };
            let piece = self.pieces[&key];
            let pile = |part| PileKey {
                of_failed_calls: call.was_refused,
                ..PileKey::of_call(piece.place, piece.gpu, part)
            };
            if is_physical {
                self.leave_to_reserve(key, pile(Part::PoolReserve), &mut call)?;
            } else if self.sees_pieces && !matches!(piece.purpose, Purpose::Fresh { is_code: true, .. }) {
                let pile = self.piles.slot(pile(Part::Runtime))?;
                if !call.repeated.contains(&pile) {
                    call.repeated.push(pile);
                    let is_rise = self.repeat(pile, 0);
                    self.pieces.entry(key).and_modify(|piece| piece.is_rise = is_rise);
                }
                self.repurpose(key, Purpose::Pile(pile));
            } else {
                self.repurpose(key, Purpose::Runtime);
            }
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
        let (kind, call) = (creation.handle.kind, self.take_call());
        if creation.rules.keeps_vram {
            self.owners.add(slot);
        }
        *self.created.entry(site.first_slot()).or_default() += 1;
        let mut backing = Backing::default();
        if !call.taken.is_empty() || kind.occupies_device() {
            backing = self.find_backing(slot, handle, site, kind, call)?;
        }
        self.backings.insert(slot, backing);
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
        call.taken.retain(|&key| self.fresh(key).is_some());
        let memory = match kind {
            Kind::Device => self.piece_around(handle.handle),
            Kind::Array | Kind::Mipmap | Kind::VmmHandle => {
                // Start-up memory comes before it, and our size for an image is only an estimate.
                let large_enough = call.taken.iter().filter(|key| self.pieces[key].bytes >= handle.bytes / 2);
                large_enough.copied().next_back()
            }
            _ => None,
        };
        let is_own =
            |key: &u64| self.fresh(*key).is_some() && self.sees_pieces && handle.pool.get().is_none();
        let mut backing = Backing::default();
        match memory.filter(is_own) {
            Some(key) => {
                let cost_record = self.costs.insert(CostRecord { handle: handle.id, bytes: 0 })?;
                let piece =
                    self.repurpose(key, Purpose::Handle { slot, requested: handle.bytes, cost_record });
                self.gpus.set_ordinal(piece.gpu, site.device);
                backing = Backing {
                    cost_record: Some(cost_record),
                    pieces: vec![key],
                    block: Some(piece.block),
                    ..backing
                };
            }
            None if kind == Kind::Device && self.outside_blocks == Some(handle.handle) => {
                self.gpus.set_flag(DriverDeviceRecord::PARTIAL)
            }
            None if kind == Kind::Device => {
                backing = self.back_by_pool(handle, site, memory, &mut call)?;
                // The rest is not this block's. After a graph's launch, it may be the next node's.
                if !call.taken.is_empty() {
                    self.open_calls.insert(self.thread, OpenCall { was_refused: false, ..call });
                }
                return Ok(backing);
            }
            None if !call.taken.is_empty() && !kind.occupies_device() => {
                backing.cost_record = Some(self.costs.insert(CostRecord { handle: handle.id, bytes: 0 })?);
            }
            None => {}
        }
        // What else a block's call took is start-up memory, and no part of the block's cost.
        let cost_record =
            backing.cost_record.filter(|_| backing.pieces.is_empty() && !kind.occupies_device());
        for key in call.taken {
            if self.fresh(key).is_some() {
                self.repurpose(key, Purpose::ForHandle { slot, cost_record });
                backing.pieces.push(key);
            }
        }
        for key in &backing.pieces {
            if let Some(pile) = self.piles.find(PileKey::of_site(site, self.pieces[key].gpu, Part::Runtime)) {
                self.repeat(pile, site.created.max(self.created[&site.first_slot()]));
            }
        }
        Ok(backing)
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
        let Some(mut backing) = self.backings.remove(&slot) else { return Ok(()) };
        if self.owners.remove(slot) {
            // A reset ends its owners unannounced.
            let call = self.take_call();
            call.returned.iter().for_each(|&pile| self.piles.records[pile].returned_late -= 1);
            self.leave(call)?;
        }
        if let Some(pooled) = backing.pooled {
            self.give_back_to_pool(pooled, site, handle.bytes);
        }
        if let Some((name, block)) = backing.block.and_then(|name| Some((name, self.blocks.get(&name)?))) {
            if let Some((cause, _)) = backing.cause.as_mut().filter(|_| block.is_kept_open) {
                *cause = Cause::OpenDescriptor;
            }
            let pile = PileKey::of_site(site, block.gpu, Part::Rounding);
            self.leave_block(name, BlamedHandle { pile, released: handle.released, cause: backing.cause })?;
        }
        for key in backing.pieces {
            let Some(piece) = self.pieces.get(&key) else { continue };
            let (Purpose::Handle { slot: owner, .. } | Purpose::ForHandle { slot: owner, .. }) =
                piece.purpose
            else {
                continue;
            };
            if owner == slot && self.sees_pieces {
                let pile = self.piles.slot(PileKey::of_site(site, piece.gpu, Part::Runtime))?;
                self.piles.note_release(pile, handle.released, backing.cause);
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
