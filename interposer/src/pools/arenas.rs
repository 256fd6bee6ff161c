//! The allocators that declare their blocks through `hipleak.h`.

use std::collections::BTreeMap;

use hipleak_recording::secrets::scrub_text;
use hipleak_recording::{Allocator, CallId, Layer, Note, Place, StackId, Tracked};
use hipleak_tracker::Handle;
use hipleak_unwind::Registers;
use parking_lot::Mutex;

use super::pool::{self, FIRST_ARENA, tracking};
use crate::session::Session;

/// Further arenas are tracked alike, but share one name in the report.
const MAX_NAMED: u16 = 64;
const OTHERS: &str = "(one of too many arenas)";
const NAME_CHARACTERS: usize = 128;

struct Arena {
    layer: Layer,
    /// The sizes of its blocks, by their addresses. Those whose segment has gone stay until a reset.
    blocks: BTreeMap<u64, u64>,
}

struct Arenas {
    by_name: BTreeMap<Box<[u8]>, Arena>,
    layers: u16,
    call: CallId,
    free_call: CallId,
}

static ARENAS: Mutex<Arenas> =
    Mutex::new(Arenas { by_name: BTreeMap::new(), layers: 0, call: CallId(0), free_call: CallId(0) });

pub fn made(name: &[u8], address: u64, bytes: u64, start: Registers) {
    tracking(|session, thread| {
        let stack = session.stacks.capture_from(start)?.id;
        let mut arenas = ARENAS.lock();
        let arena = arenas.named(session, name)?;
        arena.blocks.insert(address, bytes);
        let block = pool::block(session, thread, arena.layer, address, bytes, Place::new(arenas.call, stack));
        let is_in_block =
            |layer: Layer| layer.0 < FIRST_ARENA || arenas.has_block_at(session, layer, address);
        session.tracker.acquire_block(&thread.caller, &block, true, is_in_block)
    });
}

/// Only a second free takes its stack. One after a reset is no mistake, as in a destructor.
pub fn freed(name: &[u8], address: u64, start: Registers) {
    tracking(|session, thread| {
        let mut arenas = ARENAS.lock();
        let free_call = arenas.free_call;
        let Some(arena) = arenas.by_name.get_mut(name) else { return Ok(()) };
        let block = Handle::block(arena.layer, address);
        if arena.blocks.remove(&address).is_some() {
            let place = Place::new(free_call, StackId::default());
            session.tracker.end(&thread.caller, block, place, session.journal.coarse_now_ns())?;
        } else if session.tracker.released_at(block).is_some_and(|place| place.call() == free_call) {
            drop(arenas);
            let place = Place::new(free_call, session.stacks.capture_from(start)?.id);
            return session.tracker.add_second_release(block, place);
        }
        arenas.forget_if_idle(name);
        Ok(())
    });
}

pub fn reset(name: &[u8]) {
    tracking(|session, thread| {
        let mut arenas = ARENAS.lock();
        let Some(arena) = arenas.by_name.get_mut(name) else { return Ok(()) };
        for address in std::mem::take(&mut arena.blocks).into_keys() {
            pool::release(session, thread, arena.layer, address)?;
        }
        arenas.forget_if_idle(name);
        Ok(())
    });
}

/// Whether a live block of that arena's has this address.
pub fn has_block_at(session: &Session, layer: Layer, address: u64) -> bool {
    ARENAS.lock().has_block_at(session, layer, address)
}

impl Arenas {
    fn named(&mut self, session: &Session, name: &[u8]) -> Tracked<&mut Arena> {
        if !self.by_name.contains_key(name) {
            let layer = Layer(FIRST_ARENA + self.layers.min(MAX_NAMED));
            if self.layers <= MAX_NAMED {
                let shown = if self.layers < MAX_NAMED {
                    scrub_text(&String::from_utf8_lossy(name))
                } else {
                    OTHERS.into()
                };
                let name = shown.chars().take(NAME_CHARACTERS).collect();
                let allocator = Allocator { id: layer, name, is_declared: true, ..Allocator::default() };
                session.journal.note(&Note::Allocator(allocator))?;
                self.call = session.calls.id(session.journal, "hipleak_block_alloc")?;
                self.free_call = session.calls.id(session.journal, "hipleak_block_free")?;
                self.layers += 1;
            }
            self.by_name.insert(name.into(), Arena { layer, blocks: BTreeMap::new() });
        }
        Ok(self.by_name.get_mut(name).expect("it was just added"))
    }

    /// A program may make up a name for each request.
    fn forget_if_idle(&mut self, name: &[u8]) {
        let is_idle = |arena: &Arena| arena.layer.0 == FIRST_ARENA + MAX_NAMED && arena.blocks.is_empty();
        if self.layers > MAX_NAMED && self.by_name.get(name).is_some_and(is_idle) {
            self.by_name.remove(name);
        }
    }

    fn has_block_at(&self, session: &Session, layer: Layer, address: u64) -> bool {
        let arena = self.by_name.values().find(|arena| arena.layer == layer);
        arena.and_then(|arena| arena.blocks.range(..=address).next_back()).is_some_and(|(&start, &bytes)| {
            address - start < bytes && session.tracker.describe(Handle::block(layer, start)).is_some()
        })
    }
}
