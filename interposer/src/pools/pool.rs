//! What every framework's adapter tells, and how that reaches the tracker.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use hipleak_recording::{Allocator, CallId, Layer, Note, Place, PoolLimit, Tracked, Vendor, Work};
use hipleak_sys::detour::{self, Detour};
use hipleak_sys::elf::{Object, for_each_object};
use hipleak_tracker::{Block, Device, Handle};
use hipleak_unwind::{LentStack, Registers};
use parking_lot::Mutex;

use crate::session::thread::Thread;
use crate::session::{Session, started_session};

/// The layers below this one are the frameworks'.
pub const FIRST_ARENA: u16 = 16;

pub struct Facts {
    pub layer: Layer,
    pub name: &'static str,
    /// What a report calls the function that makes a block.
    pub call: &'static str,
    /// How many are kept of a stack that has Python frames: enough to tell the framework's own caches.
    pub native_frames: usize,
    pub keeps_segments: bool,
    pub blocks_are_owed: bool,
    /// What the environment says.
    pub limit: fn() -> Option<PoolLimit>,
}

const NEVER_SET: u64 = u64::MAX;

/// A call of the user's that a block is made for, as all those of a backward are.
#[derive(Clone, Copy)]
pub struct ServedCall {
    /// None on the caller's own thread.
    pub stack: Option<&'static LentStack>,
    pub began: Work,
}

pub struct Pool {
    facts: Facts,
    call: OnceLock<CallId>,
    /// The path of a library that the adapter could not get into.
    unrecognised: OnceLock<String>,
    is_noted_as_unrecognised: AtomicBool,
    last_device: AtomicU32,
    /// What the program has set in place of [`Facts::limit`]. With 0 there is none.
    limit_bytes: AtomicU64,
    /// The addresses of blocks whose free tells only of some object that stands for them.
    by_owner: Mutex<BTreeMap<usize, u64>>,
}

/// Blocks start no session: their segments have, unless they lie in the host's own memory.
#[inline(always)]
pub fn tracking<T>(work: impl FnOnce(&'static Session, &Thread) -> Tracked<T>) -> Option<T> {
    let (session, thread) = (started_session()?, Thread::current());
    session.guarded(thread, || work(session, thread))
}

#[inline]
pub fn release(session: &Session, thread: &Thread, allocator: Layer, address: u64) -> Tracked {
    let now_ns = session.journal.coarse_now_ns();
    session.tracker.end(&thread.caller, Handle::block(allocator, address), Place::default(), now_ns)
}

#[inline]
pub fn block(
    session: &Session,
    thread: &Thread,
    allocator: Layer,
    address: u64,
    bytes: u64,
    place: Place,
) -> Block {
    let now_ns = session.journal.coarse_now_ns();
    thread.caller.begins_creation(|| now_ns);
    Block { allocator, address, bytes, place, scope: thread.scope.get(), now_ns }
}

impl Pool {
    pub const fn new(facts: Facts) -> Pool {
        Pool {
            facts,
            call: OnceLock::new(),
            unrecognised: OnceLock::new(),
            is_noted_as_unrecognised: AtomicBool::new(false),
            last_device: AtomicU32::new(0),
            limit_bytes: AtomicU64::new(NEVER_SET),
            by_owner: Mutex::new(BTreeMap::new()),
        }
    }

    /// Call it once the allocator has handed the block out. Returns its device.
    #[inline(never)]
    pub fn made(&self, address: u64, bytes: u64, served: Option<ServedCall>) -> Option<Device> {
        let start = Registers::here();
        tracking(|session, thread| {
            let block = self.block(session, thread, start, (address, bytes), served)?;
            let is_in_block =
                |layer: Layer| layer.0 < FIRST_ARENA || super::arenas::has_block_at(session, layer, address);
            let acquire = || session.tracker.acquire_block(&thread.caller, &block, false, is_in_block);
            let device = thread.caller.as_of(served.map(|served| served.began), acquire)?;
            let word = (device.vendor as u32) << 16 | device.ordinal as u32;
            if device.ordinal >= 0 && self.last_device.load(Relaxed) != word {
                self.last_device.store(word, Relaxed);
            }
            Ok(device)
        })
    }

    /// Call it before the allocator can hand the block out again.
    #[inline]
    pub fn freed(&self, address: u64) {
        tracking(|session, thread| release(session, thread, self.facts.layer, address));
    }

    pub fn made_for(&self, owner: usize, address: u64, bytes: u64) {
        self.made(address, bytes, None);
        tracking(|_, _| Ok(self.by_owner.lock().insert(owner, address)));
    }

    pub fn freed_by(&self, owner: usize) {
        if let Some(Some(address)) = tracking(|_, _| Ok(self.by_owner.lock().remove(&owner))) {
            self.freed(address);
        }
    }

    /// That of its latest block on any device.
    pub fn last_device(&self) -> Device {
        let word = self.last_device.load(Relaxed);
        Device { vendor: Vendor::from_repr((word >> 16) as u8).unwrap_or_default(), ordinal: word as i16 }
    }

    /// The allocator has given up on a request.
    #[cold]
    pub fn ran_out(&self, bytes: u64, device: Device, served: Option<ServedCall>) {
        let start = Registers::here();
        tracking(|session, thread| {
            let block = self.block(session, thread, start, (0, bytes), served)?;
            session.tracker.ran_out(&thread.caller, &block.creation(device))
        });
    }

    #[inline(always)]
    fn block(
        &self,
        session: &Session,
        thread: &Thread,
        start: Registers,
        (address, bytes): (u64, u64),
        served: Option<ServedCall>,
    ) -> Tracked<Block> {
        let loan = served.and_then(|served| served.stack);
        let stack = session.stacks.capture_briefly(start, self.facts.native_frames, bytes, loan)?;
        let call = self.call.get().map_or_else(|| self.introduce(session), |&call| Ok(call))?;
        Ok(block(session, thread, self.facts.layer, address, bytes, Place::new(call, stack)))
    }

    #[cold]
    fn introduce(&self, session: &Session) -> Tracked<CallId> {
        self.note(session)?;
        let call = session.calls.id(session.journal, self.facts.call)?;
        Ok(*self.call.get_or_init(|| call))
    }

    fn note(&self, session: &Session) -> Tracked {
        let Facts { layer: id, name, keeps_segments, blocks_are_owed, .. } = self.facts;
        let (name, unrecognised) = (name.to_owned(), self.unrecognised.get().cloned());
        let limit = match self.limit_bytes.load(Relaxed) {
            NEVER_SET => (self.facts.limit)(),
            bytes => (bytes > 0).then_some(PoolLimit::Bytes(bytes)),
        };
        session.journal.note(&Note::Allocator(Allocator {
            id,
            name,
            is_declared: false,
            keeps_segments,
            blocks_are_owed,
            unrecognised,
            limit,
        }))
    }

    pub fn set_limit(&self, bytes: u64) {
        if self.limit_bytes.swap(bytes, Relaxed) != bytes && self.call.get().is_some() {
            tracking(|session, _| self.note(session));
        }
    }

    /// The library is the framework's, and its blocks will not be seen.
    pub fn cannot_see_into(&self, library: &Object) {
        self.cannot_see_into_file(&library.path.to_string_lossy());
    }

    pub fn cannot_see_into_file(&self, path: &str) {
        self.unrecognised.get_or_init(|| path.to_owned());
    }

    pub fn is_unrecognised(&self) -> bool {
        self.unrecognised.get().is_some()
    }

    pub fn note_if_unrecognised(&self) {
        if self.is_unrecognised()
            && started_session().is_some()
            && !self.is_noted_as_unrecognised.swap(true, Relaxed)
        {
            tracking(|session, _| self.note(session));
        }
    }
}

/// A limit such as `0.75`, where the whole device is 1, or `75`, where it is 100.
pub fn share_of_device(number: &str, whole: f64) -> Option<PoolLimit> {
    let share = number.trim().parse::<f64>().ok()? / whole;
    (share > 0.0 && share < 1.0).then_some(PoolLimit::ShareOfDevice(share))
}

/// Whether the detours are attached to this library, now or from before. Each has one real function,
/// so a second library with the same names is left alone.
pub fn attach(detours: &[&Detour], library: &Object) -> bool {
    if detours.iter().any(|detour| library.export(detour.name).is_none()) {
        return false;
    }
    // SAFETY: it is only compared.
    let (real, mut is_taken) = (unsafe { detours[0].real::<usize>() }, false);
    for_each_object(|object| {
        is_taken = object.bias != library.bias && object.addresses().contains(&real);
        !is_taken
    });
    !is_taken && detour::attach(detours, |object| object.bias == library.bias).unwrap_or(false)
}
