//! Ties the pieces that a call took to the handle that it made, and lets go of them when the
//! program releases that handle.

use hipleak_recording::Tracked;
use hipleak_recording::kind::Kind;
use hipleak_recording::{CostRecord, HandleRecord, Note, Place, SiteRecord};
use hipleak_sys::thread_key;

use super::piles::Return;
use super::{PAGE_BYTES, Purpose, Vram, WHOLE_BLOCK};
use crate::thread::THREAD;

const UNWATCHED: &str = "The GPU driver could not be watched, so there is no account of its VRAM and no check \
    for retained memory. This happens under WSL, and where HSA is loaded with RTLD_DEEPBIND.";

/// What has happened so far during one hooked call.
#[derive(Default)]
pub struct Visit {
    /// The pieces taken, each with the place to count it at if the call makes no handle.
    taken: Vec<(u64, Option<Place>)>,
    returned: Vec<Return>,
}

#[derive(Default)]
pub struct Tie {
    cost_record: Option<u32>,
    pieces: Vec<u64>,
    /// The GPU from whose pools its memory comes.
    pooled_on: Option<u32>,
}

/// Whether the runtime keeps VRAM of its own for as long as such a handle lives.
fn is_owner(kind: Kind) -> bool {
    matches!(kind, Kind::Stream | Kind::GraphExec | Kind::Module | Kind::Library)
}

impl Vram {
    fn visit(&mut self) -> &mut Visit {
        THREAD.with(|thread| thread.touched_vram.set(true));
        self.visits.entry(thread_key()).or_default()
    }

    #[inline]
    fn take_visit(&mut self) -> Visit {
        let is_open = THREAD.with(|thread| thread.touched_vram.replace(false));
        if is_open { self.visits.remove(&thread_key()).unwrap_or_default() } else { Visit::default() }
    }

    pub(super) fn add_to_visit(&mut self, key: u64, place: Option<Place>, is_physical: bool) -> Purpose {
        self.visit().taken.push((key, place));
        Purpose::Fresh { thread: thread_key(), is_physical }
    }

    pub(super) fn note_return(&mut self, returned: Return, in_call: bool) {
        self.piles.records[returned.pile].returned_late += 1;
        if in_call {
            self.visit().returned.push(returned);
        }
    }

    /// Whether it is physical, if it is still this thread's fresh piece: a call may free a piece
    /// that it took, and another thread get the address.
    fn fresh(&self, key: u64) -> Option<bool> {
        match self.pieces.get(&key)?.purpose {
            Purpose::Fresh { thread, is_physical } if thread == thread_key() => Some(is_physical),
            _ => None,
        }
    }

    /// The call has made no handle.
    pub(super) fn end_visit(&mut self) -> Tracked {
        let visit = self.take_visit();
        self.leave(visit)
    }

    fn leave(&mut self, visit: Visit) -> Tracked {
        let mut repeated = Vec::new();
        for (key, place) in visit.taken {
            let purpose = match (self.fresh(key), place) {
                (None, _) => continue,
                (Some(true), _) => Purpose::Pool,
                (_, Some(place)) if self.sees_pieces => {
                    let pile = self.piles.slot(place, None, self.pieces[&key].gpu)?;
                    if !repeated.contains(&pile) {
                        repeated.push(pile);
                        let is_rise = self.piles.repeat(pile, 0);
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
    #[inline]
    pub fn tie(&mut self, slot: u32, handle: &HandleRecord, site: &SiteRecord, kind: Kind) -> Tracked {
        self.piles.owners += u64::from(is_owner(kind));
        let visit = self.take_visit();
        if visit.taken.is_empty() && !kind.occupies_device() {
            Ok(())
        } else {
            self.tie_pieces(slot, handle, site, kind, visit)
        }
    }

    fn tie_pieces(
        &mut self,
        slot: u32,
        handle: &HandleRecord,
        site: &SiteRecord,
        kind: Kind,
        mut visit: Visit,
    ) -> Tracked {
        if self.gpus.states.is_empty() {
            return self.say_unwatched();
        }
        self.now_ns = self.now_ns.max(handle.created_ns);
        visit.taken.retain(|&(key, _)| self.fresh(key).is_some());
        let memory = match kind {
            Kind::Device => self.piece_around(handle.handle),
            Kind::Array | Kind::Mipmap | Kind::VmmHandle => {
                // Start-up memory comes before it, and our size for an image is only an estimate.
                let large_enough =
                    visit.taken.iter().filter(|(key, _)| self.pieces[key].bytes >= handle.bytes / 2);
                large_enough.map(|&(key, _)| key).next_back()
            }
            _ => None,
        };
        let is_own =
            |key: &u64| self.fresh(*key).is_some() && self.sees_pieces && handle.pool.slot().is_none();
        let mut tie = Tie::default();
        match memory.filter(is_own) {
            Some(key) => {
                let cost_record = self.costs.insert(CostRecord { handle: handle.id, bytes: 0 })?;
                let piece =
                    self.repurpose(key, Purpose::Handle { slot, requested: handle.bytes, cost_record });
                self.gpus.set_ordinal(piece.gpu, site.device);
                tie = Tie { cost_record: Some(cost_record), pieces: vec![key], pooled_on: None };
            }
            None if kind == Kind::Device => {
                tie = self.tie_to_pool(handle, site, memory)?;
                // A launch that runs an allocation node is not that block's creator.
                self.leave(std::mem::take(&mut visit))?;
            }
            None if !visit.taken.is_empty() && !kind.occupies_device() => {
                tie.cost_record = Some(self.costs.insert(CostRecord { handle: handle.id, bytes: 0 })?);
            }
            None => {}
        }
        // What else a block's call took is start-up memory, and no part of the block's cost.
        let cost_record = tie.cost_record.filter(|_| tie.pieces.is_empty() && !kind.occupies_device());
        for (key, _) in visit.taken {
            if self.fresh(key).is_some() {
                self.repurpose(key, Purpose::ForHandle { slot, cost_record });
                tie.pieces.push(key);
            }
        }
        for key in &tie.pieces {
            if let Some(pile) = self.piles.find(site.place, Some(handle.site), self.pieces[key].gpu) {
                self.piles.repeat(pile, site.created);
            }
        }
        self.ties.insert(slot, tie);
        Ok(())
    }

    /// The block comes from memory that the runtime manages, and may keep when the block is freed.
    fn tie_to_pool(&mut self, handle: &HandleRecord, site: &SiteRecord, memory: Option<u64>) -> Tracked<Tie> {
        let mut tie = Tie { pooled_on: self.gpus.with_ordinal(site.device), ..Tie::default() };
        if let Some(key) = memory {
            let piece = self.pieces[&key];
            if matches!(piece.purpose, Purpose::Fresh { .. } | Purpose::Runtime | Purpose::Pile(_)) {
                self.repurpose(key, Purpose::Pool);
            }
            let bytes = handle.bytes.next_multiple_of(PAGE_BYTES);
            let bytes = if handle.bytes > piece.bytes / 2 { piece.cost } else { bytes };
            let cost_record = self.costs.insert(CostRecord { handle: handle.id, bytes })?;
            tie = Tie { cost_record: Some(cost_record), pooled_on: Some(piece.gpu), ..tie };
        }
        if let Some(gpu) = tie.pooled_on {
            self.shift_pooled(gpu, handle.bytes);
        }
        Ok(tie)
    }

    fn shift_pooled(&mut self, gpu: u32, bytes: u64) {
        let pooled = &mut self.gpus.states[gpu as usize].pooled_bytes;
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

    #[cold]
    fn say_unwatched(&mut self) -> Tracked {
        if std::mem::replace(&mut self.has_said_unwatched, true) {
            return Ok(());
        }
        self.journal.note(&Note::Remark { text: UNWATCHED.to_owned() })
    }

    /// The program has released the handle, and owns nothing that keeps its memory.
    #[inline]
    pub fn untie(&mut self, slot: u32, handle: &HandleRecord, site: &SiteRecord, kind: Kind) {
        if let Err(trouble) = self.try_untie(slot, handle, site, kind) {
            self.journal.flag(trouble);
        }
    }

    #[inline]
    fn try_untie(&mut self, slot: u32, handle: &HandleRecord, site: &SiteRecord, kind: Kind) -> Tracked {
        if is_owner(kind) {
            self.piles.owners -= 1;
            let visit = self.take_visit();
            self.piles.return_with_owner(&visit.returned, handle.released);
            self.leave(visit)?;
        }
        let Some(tie) = self.ties.remove(&slot) else { return Ok(()) };
        if let Some(gpu) = tie.pooled_on {
            self.shift_pooled(gpu, handle.bytes.wrapping_neg());
        }
        for key in tie.pieces {
            let Some(piece) = self.pieces.get(&key) else { continue };
            let (Purpose::Handle { slot: owner, .. } | Purpose::ForHandle { slot: owner, .. }) =
                piece.purpose
            else {
                continue;
            };
            if owner == slot && self.sees_pieces {
                let pile = self.piles.slot(site.place, Some(handle.site), piece.gpu)?;
                self.piles.records[pile].released = handle.released;
                self.repurpose(key, Purpose::Pile(pile));
            } else if owner == slot {
                self.repurpose(key, Purpose::Runtime);
            }
        }
        if let Some(cost_record) = tie.cost_record {
            self.costs.remove(cost_record);
        }
        Ok(())
    }
}
