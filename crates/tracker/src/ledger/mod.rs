//! The driver's ledger: its blocks, the pieces that HSA cuts from them, and what each piece is for.
//!
//! Small pieces share a block, so the driver's calls alone cannot tell whose a byte is. A block that
//! HSA takes for itself, and does not cut up, is one piece.

mod backing;
mod events;
mod gpus;
mod owners;
mod parts;
mod piles;
mod refusals;
mod reserves;
mod rounding;
mod scratch;
mod shared;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use hipleak_recording::{Amount, CostRecord, DriverDeviceRecord, Part, Place, SiteSlot, Slot};
use rustc_hash::FxHashMap;

pub use events::{DriverEvent, Requester, ScratchEvent};

pub use refusals::Refusal;
pub use shared::SharedLedger;

use self::backing::{Backing, OpenCall};
use self::gpus::{GpuSlot, Gpus};
use self::owners::{Owners, Serial};
use self::parts::PartShares;
use self::piles::{PileKey, PileSlot, Piles};
use self::reserves::{Idleness, Requests};
use self::rounding::BlamedHandle;
use self::scratch::Scratch;
use crate::caller::ThreadKey;
use crate::shard::HandleSlot;
use crate::window::Window;
use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};

const PAGE_BYTES: u64 = 4 << 10;
/// A piece above this size has its block to itself.
const SHARED_BLOCK_BYTES: u64 = 2 << 20;
/// A piece is known by its address, or where it is a whole block, by the block's name and this bit.
const WHOLE_BLOCK: u64 = 1 << 63;
const ADD: u64 = 1;
const REMOVE: u64 = ADD.wrapping_neg();

struct Block {
    gpu: GpuSlot,
    address: u64,
    bytes: u64,
    /// By its pieces, in whole pages.
    used: u64,
    /// The piece that bears the cost of the rest.
    keeper: Option<u64>,
    tenant: Option<BlamedHandle>,
    /// The pile that it is part of while it has no piece.
    empty_in: Option<PileSlot>,
    would_rise: bool,
    rose_in: Option<PileSlot>,
    is_kept_open: bool,
}

#[derive(Clone, Copy)]
struct Piece {
    block: u64,
    gpu: GpuSlot,
    bytes: u64,
    /// What the driver spends on it.
    cost: u64,
    purpose: Purpose,
    /// The call that caused it.
    place: Place,
    taken: Serial,
    /// It stands for one rise of a pile without handles, however many pieces that call took.
    is_rise: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// The runtime's own, and not judged.
    Runtime,
    /// Taken during the hooked call that this thread is still in.
    Fresh {
        thread: ThreadKey,
        is_physical: bool,
        is_code: bool,
    },
    /// The memory of the handle in this slot.
    Handle {
        slot: HandleSlot,
        requested: u64,
        cost_record: Slot<CostRecord>,
    },
    /// The runtime's own, taken for the handle in this slot.
    ForHandle {
        slot: HandleSlot,
        cost_record: Option<Slot<CostRecord>>,
    },
    Pile(PileSlot),
    /// A pool's or a graph's, and not judged.
    Pool,
    /// The same, taken for a request of this size.
    Reserve {
        pile: PileSlot,
        requested: u64,
    },
    Scratch,
    Library {
        client: u8,
        site: Option<LibrarySite>,
    },
    Unexplained,
}

/// Where a library takes pieces straight from HSA. As a site they get a history, and are judged
/// for growth.
#[derive(Clone, Copy, PartialEq, Eq)]
struct LibrarySite {
    place: Place,
    ordinal: i16,
}

/// For a shard to count, since the ledger cannot lock one.
enum LibraryChange {
    Took(LibrarySite, u64),
    Returned(LibrarySite, u64),
}

pub struct Ledger {
    gpus: Gpus,
    piles: Piles,
    shares: PartShares,
    pub owners: Owners,
    pool_requests: FxHashMap<(Place, u64), Requests>,
    idleness: FxHashMap<PileSlot, Idleness>,
    /// The latest piece that lies in no block, while it is live.
    outside_blocks: Option<u64>,
    scratch: Scratch,
    costs: Table<CostRecord>,
    blocks: FxHashMap<u64, Block>,
    blocks_by_address: BTreeMap<u64, u64>,
    pieces: BTreeMap<u64, Piece>,
    backings: FxHashMap<HandleSlot, Backing>,
    open_calls: FxHashMap<ThreadKey, OpenCall>,
    /// How many handles it has heard of from each site, over all shards.
    created: FxHashMap<SiteSlot, u64>,
    library_changes: Vec<LibraryChange>,
    /// What the driver holds on each device, by its ordinal.
    pub totals: FxHashMap<u32, (Amount, Window)>,
    /// The one that holds the lock.
    thread: ThreadKey,
    now_ns: u64,
    /// Otherwise HSA is out of reach, and a block may be shared by handles that we cannot tell apart.
    sees_pieces: bool,
    exiting_thread: Option<ThreadKey>,
}

impl Ledger {
    fn new(journal: &'static Journal) -> Ledger {
        Ledger {
            gpus: Gpus::new(journal),
            piles: Piles::new(journal),
            shares: PartShares::new(journal),
            owners: Owners::default(),
            pool_requests: FxHashMap::default(),
            idleness: FxHashMap::default(),
            outside_blocks: None,
            scratch: Scratch::new(journal),
            costs: Table::new(journal),
            blocks: FxHashMap::default(),
            blocks_by_address: BTreeMap::new(),
            pieces: BTreeMap::new(),
            backings: FxHashMap::default(),
            open_calls: FxHashMap::default(),
            created: FxHashMap::default(),
            library_changes: Vec::new(),
            totals: FxHashMap::default(),
            thread: ThreadKey::default(),
            now_ns: 0,
            sees_pieces: false,
            exiting_thread: None,
        }
    }

    pub fn keep_all_scratch_events(&mut self) {
        self.scratch.limit = None;
    }

    fn apply(&mut self, event: DriverEvent, now_ns: u64) -> Tracked {
        self.now_ns = self.now_ns.max(now_ns);
        match event {
            DriverEvent::GpuOpened { gpu, ordinal } => {
                let slot = self.gpus.slot(gpu)?;
                self.gpus
                    .set_ordinal(slot, ordinal.and_then(|ordinal| ordinal.try_into().ok()).unwrap_or(-1));
            }
            DriverEvent::ScratchPlaced { gpu, address } => {
                let slot = self.gpus.slot(gpu)?;
                self.gpus.states[slot.index()].scratch_address = Some(address);
            }
            DriverEvent::BlockAllocated { gpu, block, address, bytes, requester } => {
                let (gpu, bytes) = (self.gpus.slot(gpu)?, bytes.next_multiple_of(PAGE_BYTES));
                let would_rise = requester.is_none() && self.opens_beside_empty_blocks(gpu);
                let new = Block {
                    gpu,
                    address,
                    bytes,
                    used: 0,
                    keeper: None,
                    tenant: None,
                    empty_in: None,
                    would_rise,
                    rose_in: None,
                    is_kept_open: false,
                };
                self.add_block(block, new, requester)?;
            }
            DriverEvent::BlockRefused { requester, .. } if requester.is_in_call() => {
                self.open_call().was_refused = true
            }
            DriverEvent::BlockRefused { .. } => {}
            DriverEvent::BlockKeptOpen { block } => {
                self.blocks.entry(block).and_modify(|block| block.is_kept_open = true);
            }
            DriverEvent::LostSight => self.gpus.set_flag(DriverDeviceRecord::PARTIAL),
            DriverEvent::BlockFreed { block, in_call } => self.remove_block(block, in_call),
            DriverEvent::PieceAllocated { address, bytes, requester } => {
                self.sees_pieces = true;
                if let Some(block) = self.block_around(address) {
                    // HSA may have opened the block for a piece of its own, which we do not see.
                    if self.blocks[&block].keeper == Some(WHOLE_BLOCK | block) {
                        self.remove_piece(WHOLE_BLOCK | block, false);
                    }
                    self.add_piece(address, block, bytes, requester)?;
                } else {
                    self.outside_blocks = Some(address);
                }
            }
            DriverEvent::PieceFreed { address, in_call } => {
                self.outside_blocks.take_if(|outside| *outside == address);
                // A handle's block is looked at when its release has returned, and HSA has had its turn.
                let piece = self.remove_piece(address, in_call);
                if let Some(piece) = piece.filter(|piece| !matches!(piece.purpose, Purpose::Handle { .. })) {
                    self.note_if_empty(piece.block)?;
                }
            }
            DriverEvent::QueueCreated { gpu, queue, ring } => {
                self.scratch.add_queue(queue, self.gpus.slot(gpu)?, ring)
            }
            DriverEvent::QueueDestroyed { queue } => self.scratch.remove_queue(queue, &mut self.gpus),
            DriverEvent::ScratchWatched => self.gpus.set_flag(DriverDeviceRecord::SCRATCH_KNOWN),
            DriverEvent::Scratch(event) => self.scratch.add(event, now_ns, &mut self.gpus)?,
            DriverEvent::CallEnded => self.end_call()?,
            DriverEvent::ExitBegan => self.exiting_thread = Some(self.thread),
        }
        Ok(())
    }

    #[inline]
    fn block_around(&self, address: u64) -> Option<u64> {
        let (&start, &block) = self.blocks_by_address.range(..=address).next_back()?;
        (address - start < self.blocks[&block].bytes).then_some(block)
    }

    fn add_block(&mut self, name: u64, block: Block, requester: Option<Requester>) -> Tracked {
        self.remove_block(name, false);
        let Block { gpu, address, bytes, .. } = block;
        self.blocks.insert(name, block);
        if address != 0 {
            self.blocks_by_address.insert(address, name);
        }
        self.shift_total(gpu, bytes);
        // The reserve that comes with a GPU's first queue has no event of its own.
        let is_reserve = self.gpus.states[gpu.index()].scratch_address == Some(address);
        let place = requester.as_ref().map(Requester::place);
        match if is_reserve { Some(Requester::Scratch { place }) } else { requester } {
            Some(requester) => self.add_piece(WHOLE_BLOCK | name, name, bytes, requester),
            None => Ok(()),
        }
    }

    fn remove_block(&mut self, name: u64, in_call: bool) {
        while let Some(piece) = self.blocks.get(&name).and_then(|block| block.keeper) {
            self.remove_piece(piece, in_call);
        }
        self.end_emptiness(name, in_call);
        if let Some(Block { gpu, address, bytes, .. }) = self.blocks.remove(&name) {
            if self.blocks_by_address.get(&address) == Some(&name) {
                self.blocks_by_address.remove(&address);
            }
            self.shift_total(gpu, bytes.wrapping_neg());
        }
    }

    fn shift_total(&mut self, gpu: GpuSlot, bytes: u64) {
        let total = &mut self.gpus.states[gpu.index()].parts.total;
        *total = total.wrapping_add(bytes);
        if let Some(ordinal) = self.gpus.records[gpu].device() {
            let (held, window) = self.totals.entry(ordinal).or_default();
            held.bytes = *total;
            window.see(*held);
        }
        self.gpus.publish(gpu, self.now_ns);
    }

    fn add_piece(&mut self, key: u64, name: u64, bytes: u64, requester: Requester) -> Tracked {
        self.remove_piece(key, false);
        self.end_emptiness(name, true);
        let (gpu, place) = (self.blocks[&name].gpu, requester.place());
        let mut is_rise = false;
        let purpose = match requester {
            _ if requester.is_in_call() => self.add_to_call(key, gpu, &requester),
            Requester::Runtime { place: Some(place), .. } if self.sees_pieces => {
                let pile = self.piles.slot(PileKey::of_call(place, gpu, Part::Runtime))?;
                is_rise = self.repeat(pile, 0);
                Purpose::Pile(pile)
            }
            Requester::Runtime { .. } | Requester::Code { .. } => Purpose::Runtime,
            Requester::Physical { .. } => Purpose::Pool,
            Requester::Scratch { .. } => Purpose::Scratch,
            Requester::Library { path, place } => {
                let site =
                    place.map(|place| LibrarySite { place, ordinal: self.gpus.records[gpu].device as i16 });
                self.library_changes.extend(site.map(|site| LibraryChange::Took(site, bytes)));
                Purpose::Library { client: self.gpus.client(&path)?, site }
            }
            Requester::Unknown => Purpose::Unexplained,
        };
        let block = self.blocks.get_mut(&name).expect("the caller has found it");
        let (cost, taken) = (bytes.next_multiple_of(PAGE_BYTES), self.owners.tick());
        let piece = Piece { block: name, gpu, bytes, cost, purpose, place, taken, is_rise };
        block.used += piece.cost;
        block.keeper.get_or_insert(key);
        self.pieces.insert(key, piece);
        self.count(&piece, ADD);
        self.charge_keeper(name);
        self.gpus.publish(gpu, self.now_ns);
        Ok(())
    }

    fn remove_piece(&mut self, key: u64, in_call: bool) -> Option<Piece> {
        let piece = self.pieces.remove(&key)?;
        self.count(&piece, REMOVE);
        let own_cost = piece.bytes.next_multiple_of(PAGE_BYTES);
        match piece.purpose {
            // The runtime's exit handlers may free what has leaked, and its finding still has a cost.
            Purpose::Handle { cost_record, .. }
            | Purpose::ForHandle { cost_record: Some(cost_record), .. } => {
                self.costs[cost_record].bytes +=
                    if piece.bytes > SHARED_BLOCK_BYTES { piece.cost } else { own_cost }
            }
            Purpose::Pile(pile) if self.comes_back(pile, piece.cost, in_call) => {
                self.look_for_owner(pile, piece.taken, piece.is_rise, in_call)
            }
            Purpose::Reserve { pile, requested } => {
                self.comes_back(pile, piece.cost, in_call);
                self.remove_from_reserve(piece.place, requested);
            }
            Purpose::Library { site: Some(site), .. } => {
                self.library_changes.push(LibraryChange::Returned(site, piece.bytes))
            }
            _ => {}
        }
        let block = self.blocks.get_mut(&piece.block)?;
        block.used -= own_cost;
        if block.keeper == Some(key) {
            let mut others = self.pieces.range(block.address..block.address.saturating_add(block.bytes));
            block.keeper = others.find(|(_, other)| other.block == piece.block).map(|(&key, _)| key);
        }
        self.charge_keeper(piece.block);
        self.gpus.publish(piece.gpu, self.now_ns);
        Some(piece)
    }

    #[inline]
    fn charge_keeper(&mut self, name: u64) {
        let Block { bytes, used, keeper: Some(keeper), .. } = self.blocks[&name] else { return };
        let Some(piece) = self.pieces.get_mut(&keeper) else { return };
        let cost = piece.bytes.next_multiple_of(PAGE_BYTES) + bytes.saturating_sub(used);
        let (purpose, change) = (piece.purpose, cost.wrapping_sub(std::mem::replace(&mut piece.cost, cost)));
        self.shift_cost(purpose, 0, change);
    }

    /// Returns the piece as it was.
    #[inline]
    fn repurpose(&mut self, key: u64, purpose: Purpose) -> Piece {
        self.repurpose_at(key, purpose, self.pieces[&key].place)
    }

    #[inline]
    fn repurpose_at(&mut self, key: u64, purpose: Purpose, place: Place) -> Piece {
        let piece = self.pieces.get_mut(&key).expect("the caller has found it");
        let before = *piece;
        (piece.purpose, piece.place) = (purpose, place);
        self.count(&before, REMOVE);
        self.count(&Piece { purpose, place, ..before }, ADD);
        self.gpus.publish(before.gpu, self.now_ns);
        before
    }

    /// Adds the piece to every sum that it is part of, or removes it.
    #[inline]
    fn count(&mut self, piece: &Piece, sign: u64) {
        let gpu = &mut self.gpus.states[piece.gpu.index()];
        let (part, bytes) = match piece.purpose {
            Purpose::Handle { requested, .. } => (&mut gpu.parts.handles, requested.min(piece.bytes)),
            // A graph's launch may take and free its allocations before the call ends.
            Purpose::Pool | Purpose::Reserve { .. } | Purpose::Fresh { is_physical: true, .. } => {
                (&mut gpu.parts.pool_reserve, piece.bytes)
            }
            Purpose::Runtime | Purpose::Fresh { .. } | Purpose::ForHandle { .. } | Purpose::Pile(_) => {
                (&mut gpu.parts.runtime, piece.bytes)
            }
            Purpose::Scratch => (&mut gpu.parts.scratch, piece.bytes),
            Purpose::Library { client, .. } => (&mut gpu.parts.libraries[usize::from(client)], piece.bytes),
            Purpose::Unexplained => (&mut gpu.parts.unexplained, piece.bytes),
        };
        *part = part.wrapping_add(bytes.wrapping_mul(sign));
        gpu.piece_bytes = gpu.piece_bytes.wrapping_add(piece.bytes.wrapping_mul(sign));
        self.shift_cost(piece.purpose, sign, piece.cost.wrapping_mul(sign));
        let part = match piece.purpose {
            Purpose::Pool | Purpose::Reserve { .. } | Purpose::Fresh { is_physical: true, .. } => {
                Part::PoolReserve
            }
            Purpose::Runtime | Purpose::ForHandle { .. } | Purpose::Pile(_) => Part::Runtime,
            Purpose::Scratch => Part::Scratch,
            // Nearly every fresh piece is about to be a handle's.
            _ => return,
        };
        self.shift_share(piece.gpu, part, piece.place, sign, piece.bytes.wrapping_mul(sign));
    }

    #[inline]
    fn shift_cost(&mut self, purpose: Purpose, count: u64, bytes: u64) {
        match purpose {
            Purpose::Handle { cost_record, .. }
            | Purpose::ForHandle { cost_record: Some(cost_record), .. } => {
                let cost = &mut self.costs[cost_record].bytes;
                *cost = cost.wrapping_add(bytes);
            }
            Purpose::Pile(pile) | Purpose::Reserve { pile, .. } => self.piles.shift(pile, count, bytes),
            _ => {}
        }
    }
}
