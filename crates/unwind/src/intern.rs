//! Gives each distinct stack an id, and writes it to the recording once.

use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;
use hipleak_recording::layout::MAX_STACKS;
use hipleak_recording::{RawFrame, StackId, Trouble};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;
use zerocopy::IntoBytes;

use crate::memo::{Key, Memo};

/// Stands for a list of frames among the few thousand that one thread remembers, so that 64 bits are
/// plenty. It is packed, to take less of the cache beside an id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// As in MurmurHash3, the slow part does not wait for the frames before.
    #[inline]
    pub fn with(self, frame: u64) -> Fingerprint {
        let product = u128::from(frame) * 0x9e37_79b9_7f4a_7c15;
        let mixed = product as u64 ^ (product >> 64) as u64;
        Fingerprint(self.0.rotate_left(27).wrapping_mul(5).wrapping_add(mixed))
    }

    /// `frames` run from the innermost outward, and a fingerprint grows the other way.
    pub fn of(frames: &[u64]) -> Fingerprint {
        frames.iter().rfold(Fingerprint::default(), |outer, &frame| outer.with(frame))
    }
}

impl Key for Fingerprint {
    const NONE: Fingerprint = Fingerprint(u64::MAX);

    #[inline]
    fn spread(self) -> usize {
        (self.0 ^ self.0 >> 32) as usize
    }
}

/// The ids that one thread has learnt.
#[derive(Default)]
pub struct RecentIds {
    ids: Memo<Fingerprint, StackId>,
    /// Kept, since the heap has a lock, and threads that start together learn the same stacks together.
    frames: Vec<u64>,
}

impl RecentIds {
    #[inline(always)]
    pub fn id(
        &mut self,
        all: &Interner,
        fingerprint: Fingerprint,
        frames: impl Iterator<Item = u64>,
    ) -> Tracked<StackId> {
        self.ids.get(fingerprint).copied().map_or_else(|| self.learn(all, fingerprint, frames), Ok)
    }

    #[cold]
    fn learn(
        &mut self,
        all: &Interner,
        fingerprint: Fingerprint,
        frames: impl Iterator<Item = u64>,
    ) -> Tracked<StackId> {
        self.frames.clear();
        self.frames.extend(frames);
        all.id(&self.frames).inspect(|&id| self.ids.insert(fingerprint, id))
    }
}

pub struct Interner {
    journal: &'static Journal,
    /// By a hash of the frames. A recording has at most 2^22 stacks, so no two share one by chance.
    ids: RwLock<FxHashMap<[u64; 2], StackId>>,
}

impl Interner {
    pub fn new(journal: &'static Journal) -> Interner {
        Interner { journal, ids: RwLock::default() }
    }

    /// The stack is in the recording before any thread learns its id.
    #[cold]
    pub fn id(&self, frames: &[u64]) -> Tracked<StackId> {
        let hash = xxh3_128(frames.as_bytes());
        let hash = [hash as u64, (hash >> 64) as u64];
        if let Some(&id) = self.ids.read().get(&hash) {
            return Ok(id);
        }
        let mut ids = self.ids.write();
        if let Some(&id) = ids.get(&hash) {
            return Ok(id);
        }
        let id = StackId(ids.len() as u32 + 1);
        if id.0 > MAX_STACKS {
            return Err(Trouble::Limit);
        }
        ids.try_reserve(1).map_err(|_| Trouble::NoRoom)?;
        self.journal.stack(id, frames.iter().copied().map(RawFrame::from_word))?;
        ids.insert(hash, id);
        Ok(id)
    }
}
