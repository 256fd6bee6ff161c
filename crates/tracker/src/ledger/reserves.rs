//! The memory of pools and graphs, which the runtime manages and may keep when a block is freed.
//!
//! A reserve is there to be used again. So it is a rise when a call takes a piece although it took
//! one of that very size before, and that much of the reserve is idle.

use hipleak_recording::{CostRecord, HandleRecord, Part, Place, SiteRecord, Tracked};

use super::backing::{Backing, OpenCall};
use super::gpus::GpuSlot;
use super::piles::{PileKey, PileSlot};
use super::{Ledger, PAGE_BYTES, Purpose, SHARED_BLOCK_BYTES};

impl Ledger {
    pub(super) fn idle_reserve(&self, gpu: GpuSlot) -> u64 {
        let gpu = &self.gpus.states[gpu.index()];
        gpu.parts.pool_reserve.saturating_sub(gpu.pooled_bytes)
    }

    /// `blamed` is the place that the accounting names for it.
    pub(super) fn add_to_reserve(
        &mut self,
        key: u64,
        pile: PileKey,
        blamed: Place,
        call: &mut OpenCall,
    ) -> Tracked {
        let (slot, bytes) = (self.piles.slot(pile)?, self.pieces[&key].bytes);
        let alike = self.reserve_sizes.entry((slot, bytes)).or_default();
        *alike += 1;
        if !call.repeated.contains(&slot) {
            call.repeated.push(slot);
            if *alike > 1 && call.idle_reserve >= bytes {
                self.rise(slot, pile.site.and_then(|site| self.created.get(&site)).copied().unwrap_or(0));
            }
        }
        self.repurpose_at(key, Purpose::Pool(Some(slot)), blamed);
        Ok(())
    }

    pub(super) fn leave_reserve(&mut self, pile: PileSlot, bytes: u64) {
        match self.reserve_sizes.get_mut(&(pile, bytes)) {
            Some(alike @ 2..) => *alike -= 1,
            _ => drop(self.reserve_sizes.remove(&(pile, bytes))),
        }
    }

    /// `memory` is the piece that has the block's address. Takes from the call what is the block's.
    pub(super) fn back_by_pool(
        &mut self,
        handle: &HandleRecord,
        site: &SiteRecord,
        memory: Option<u64>,
        call: &mut OpenCall,
    ) -> Tracked<Backing> {
        let mut backing = Backing::default();
        let (mut own, mut has_own) = (Vec::new(), memory.is_some());
        for &key in &call.taken {
            let piece = &self.pieces[&key];
            // One launch takes the memory of all a graph's nodes, each in a piece of about its size.
            let fits = piece.bytes.checked_sub(handle.bytes).is_some_and(|spare| spare < SHARED_BLOCK_BYTES);
            let is_physical = self.fresh(key) == Some(true);
            if Some(key) == memory || is_physical && (piece.place == site.place || fits && !has_own) {
                own.push(key);
                has_own = true;
            }
        }
        call.taken.retain(|key| !own.contains(key));
        for key in own {
            let (place, gpu) = (self.pieces[&key].place, self.pieces[&key].gpu);
            // A graph's node names its device, which need not be the one that the launch ran on.
            if place == site.place {
                self.gpus.set_ordinal(gpu, site.device);
            }
            let pile = PileKey { place, ..PileKey::of_site(site, gpu, Part::PoolReserve) };
            self.add_to_reserve(key, pile, site.place, call)?;
        }
        backing.pooled = self.gpus.with_ordinal(site.device).map(|gpu| (gpu, site.place));
        if let Some(key) = memory {
            if matches!(
                self.pieces[&key].purpose,
                Purpose::Fresh { .. } | Purpose::Runtime | Purpose::Pile(_)
            ) {
                self.repurpose(key, Purpose::Pool(None));
            }
            let piece = self.pieces[&key];
            let bytes = handle.bytes.next_multiple_of(PAGE_BYTES);
            let bytes = if handle.bytes > piece.bytes / 2 { piece.cost } else { bytes };
            backing.cost_record = Some(self.costs.insert(CostRecord { handle: handle.id, bytes })?);
            backing.pooled = Some((piece.gpu, piece.place));
        }
        if let Some(pooled) = backing.pooled {
            self.shift_pooled(pooled, handle.bytes);
        }
        Ok(backing)
    }

    pub(super) fn shift_pooled(&mut self, (gpu, place): (GpuSlot, Place), bytes: u64) {
        let pooled = &mut self.gpus.states[gpu.index()].pooled_bytes;
        *pooled = pooled.wrapping_add(bytes);
        self.shift_share(gpu, Part::PoolReserve, place, 0, bytes.wrapping_neg());
        self.gpus.publish(gpu, self.now_ns);
    }
}
