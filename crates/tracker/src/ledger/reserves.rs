//! The memory of pools and graphs, which the runtime manages and may keep when a block is freed.
//!
//! A reserve is there to be used again. So it is a rise when a request gets new memory although its line
//! has given back a block of that very size, and that much of the reserve is idle. The pieces' own
//! sizes do not tell, since a runtime may fill its pools in equal chunks. Graphs share their memory
//! whatever its sizes.

use hipleak_recording::{CostRecord, HandleRecord, Part, Place, SiteRecord, Tracked};

use super::backing::{Backing, OpenCall};
use super::gpus::GpuSlot;
use super::piles::PileKey;
use super::{Ledger, PAGE_BYTES, Piece, Purpose, SHARED_BLOCK_BYTES};

/// The requests of one size from one place, for as long as a piece that they took is there.
#[derive(Default)]
pub struct Requests {
    pieces: u64,
    /// How many were given back, and not asked for again.
    idle: u64,
    most_idle: u64,
    /// How many got new memory although one was idle, and how many of those are not yet counted as rises.
    misses: u64,
    uncounted: u64,
}

impl Requests {
    /// Returns how many rises it shows. What one stream gave back may not yet be another's to use, so
    /// each owner can need a set of its own.
    fn miss(&mut self, owners: u64) -> u64 {
        (self.misses, self.uncounted) = (self.misses + 1, self.uncounted + 1);
        if self.misses > owners * self.most_idle.max(1) { std::mem::take(&mut self.uncounted) } else { 0 }
    }
}

/// A pile's rises count only while the idle reserve grows with it. Otherwise other lines have
/// reused what it gave back.
pub struct Idleness {
    least: u64,
    uncounted: u64,
}

impl Idleness {
    /// Returns how many rises count now.
    fn confirm(&mut self, rises: u64, idle: u64, pile_bytes: u64) -> u64 {
        (self.least, self.uncounted) = (self.least.min(idle), self.uncounted + rises);
        if idle - self.least > pile_bytes / 2 { std::mem::take(&mut self.uncounted) } else { 0 }
    }
}

/// What a piece is taken for.
#[derive(Clone, Copy)]
struct Request {
    /// The accounting names it for the piece.
    place: Place,
    bytes: u64,
    could_reuse: bool,
}

impl Ledger {
    pub(super) fn idle_reserve(&self, gpu: GpuSlot) -> u64 {
        let gpu = &self.gpus.states[gpu.index()];
        gpu.parts.pool_reserve.saturating_sub(gpu.pooled_bytes)
    }

    /// For a call that made no handle, whose pieces are all that is known of its requests.
    pub(super) fn leave_to_reserve(&mut self, key: u64, pile: PileKey, call: &mut OpenCall) -> Tracked {
        let Piece { place, bytes, .. } = self.pieces[&key];
        let could_reuse = self.pool_requests.contains_key(&(place, bytes));
        self.add_to_reserve(key, pile, Request { place, bytes, could_reuse }, call)
    }

    fn add_to_reserve(&mut self, key: u64, pile: PileKey, request: Request, call: &mut OpenCall) -> Tracked {
        let slot = self.piles.slot(pile)?;
        let alike = self.pool_requests.entry((request.place, request.bytes)).or_default();
        alike.pieces += 1;
        if !call.repeated.contains(&slot) {
            call.repeated.push(slot);
            let (idle, is_for_graph) = (call.idle_reserve, pile.place != request.place);
            let rises = match idle >= self.pieces[&key].bytes {
                true if is_for_graph => 1,
                true if request.could_reuse => alike.miss(self.owners.count()),
                _ => 0,
            };
            let idleness = self.idleness.entry(slot).or_insert(Idleness { least: idle, uncounted: 0 });
            let rises = idleness.confirm(rises, idle, self.piles.records[slot].live.bytes);
            let created = pile.site.and_then(|site| self.created.get(&site)).copied().unwrap_or(0);
            (0..rises).for_each(|_| self.rise(slot, created));
        }
        self.repurpose_at(key, Purpose::Reserve { pile: slot, requested: request.bytes }, request.place);
        Ok(())
    }

    pub(super) fn remove_from_reserve(&mut self, place: Place, requested: u64) {
        match self.pool_requests.get_mut(&(place, requested)) {
            Some(Requests { pieces: pieces @ 2.., .. }) => *pieces -= 1,
            _ => drop(self.pool_requests.remove(&(place, requested))),
        }
    }

    pub(super) fn give_back_to_pool(&mut self, pooled: (GpuSlot, Place), site: &SiteRecord, bytes: u64) {
        if let Some(requests) = self.pool_requests.get_mut(&(site.place, bytes)) {
            requests.idle += 1;
            requests.most_idle = requests.most_idle.max(requests.idle);
        }
        self.shift_pooled(pooled, bytes.wrapping_neg());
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
        let alike = self.pool_requests.get_mut(&(site.place, handle.bytes)).filter(|alike| alike.idle > 0);
        let could_reuse = alike.map(|alike| alike.idle -= 1).is_some();
        let request = Request { place: site.place, bytes: handle.bytes, could_reuse };
        for key in own {
            let (place, gpu) = (self.pieces[&key].place, self.pieces[&key].gpu);
            // A graph's node names its device, which need not be the one that the launch ran on.
            if place == site.place {
                self.gpus.set_ordinal(gpu, site.device);
            }
            let pile = PileKey { place, ..PileKey::of_site(site, gpu, Part::PoolReserve) };
            self.add_to_reserve(key, pile, request, call)?;
        }
        backing.pooled = self.gpus.with_ordinal(site.device).map(|gpu| (gpu, site.place));
        if let Some(key) = memory {
            if matches!(
                self.pieces[&key].purpose,
                Purpose::Fresh { .. } | Purpose::Runtime | Purpose::Pile(_)
            ) {
                self.repurpose(key, Purpose::Pool);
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

    fn shift_pooled(&mut self, (gpu, place): (GpuSlot, Place), bytes: u64) {
        let pooled = &mut self.gpus.states[gpu.index()].pooled_bytes;
        *pooled = pooled.wrapping_add(bytes);
        self.shift_share(gpu, Part::PoolReserve, place, 0, bytes.wrapping_neg());
        self.gpus.publish(gpu, self.now_ns);
    }
}
