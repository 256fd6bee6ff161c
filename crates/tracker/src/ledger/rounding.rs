//! Blocks that HSA keeps although no piece is left in them.
//!
//! A cache of such blocks serves the next request. So it is a rise when HSA asks the driver for a
//! block while it has more empty ones than ever, and then keeps that one too.

use hipleak_recording::{Cause, Part, Place, Tracked};

use super::piles::PileKey;
use super::{ADD, Ledger, REMOVE};

/// The released handle that is blamed if its block stays.
#[derive(Clone, Copy)]
pub struct BlamedHandle {
    pub pile: PileKey,
    pub released: Place,
    pub cause: Option<(Cause, Place)>,
}

impl Ledger {
    /// Returns whether it would be a rise if the block stayed.
    pub(super) fn opens_beside_empty_blocks(&mut self, gpu: super::GpuSlot) -> bool {
        let gpu = &mut self.gpus.states[gpu.index()];
        let is_new_height = gpu.empty_blocks > gpu.most_empty_blocks;
        gpu.most_empty_blocks = gpu.most_empty_blocks.max(gpu.empty_blocks);
        is_new_height
    }

    /// A handle in the block has been released. One that was exported keeps the blame.
    pub(super) fn leave_block(&mut self, name: u64, tenant: BlamedHandle) -> Tracked {
        let Some(block) = self.blocks.get_mut(&name) else { return Ok(()) };
        if tenant.cause.is_some() || block.tenant.is_none_or(|earlier| earlier.cause.is_none()) {
            block.tenant = Some(tenant);
        }
        self.note_if_empty(name)
    }

    pub(super) fn note_if_empty(&mut self, name: u64) -> Tracked {
        let Some(block) = self.blocks.get_mut(&name) else { return Ok(()) };
        let (None, None, Some(BlamedHandle { pile: key, released, cause })) =
            (block.keeper, block.empty_in, block.tenant)
        else {
            return Ok(());
        };
        let pile = self.piles.slot(key)?;
        block.empty_in = Some(pile);
        // It may serve other lines before the one whose export keeps it.
        let is_rise = block.would_rise && block.rose_in.is_none_or(|first| first != pile && cause.is_some());
        block.would_rise &= cause.is_none();
        if is_rise {
            block.rose_in = Some(pile);
            self.rise(pile, key.site.and_then(|site| self.created.get(&site)).copied().unwrap_or(0));
        }
        self.piles.note_release(pile, released, cause);
        self.count_empty(name, ADD);
        Ok(())
    }

    /// HSA cuts a piece from the block, or frees it.
    #[inline]
    pub(super) fn end_emptiness(&mut self, name: u64, in_call: bool) {
        let Some(block) = self.blocks.get(&name) else { return };
        let Some(pile) = block.empty_in else { return };
        self.comes_back(pile, block.bytes, in_call);
        self.count_empty(name, REMOVE);
        self.blocks.entry(name).and_modify(|block| (block.empty_in, block.tenant) = (None, None));
    }

    fn count_empty(&mut self, name: u64, sign: u64) {
        let block = &self.blocks[&name];
        let (gpu, bytes, Some(pile)) = (block.gpu, block.bytes.wrapping_mul(sign), block.empty_in) else {
            return;
        };
        let empty = &mut self.gpus.states[gpu.index()].empty_blocks;
        *empty = empty.wrapping_add(sign);
        self.piles.shift(pile, sign, bytes);
        self.shift_share(gpu, Part::Rounding, self.piles.records[pile].place, sign, bytes);
    }
}
