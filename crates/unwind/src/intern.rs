//! Gives each distinct stack an id, and writes it to the recording once.

use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;
use hipleak_recording::layout::MAX_STACKS;
use hipleak_recording::{RawFrame, StackId, Trouble};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::memo::Key;

/// Stands for a list of frames, so that no copy of it is kept or compared. It has 128 bits, and a
/// recording at most 2^22 stacks, so no two of them share one by chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint([u64; 2]);

impl Fingerprint {
    #[inline]
    pub fn with(self, frame: u64) -> Fingerprint {
        let mix = |state: u64, odd: u64| {
            let product = u128::from(state) * u128::from(odd);
            product as u64 ^ (product >> 64) as u64
        };
        let [first, second] = self.0;
        Fingerprint([
            mix(first ^ frame, 0x9e37_79b9_7f4a_7c15),
            mix(second.wrapping_add(frame), 0xd6e8_feb8_6659_fd93),
        ])
    }

    /// `frames` run from the innermost outward, and a fingerprint grows the other way.
    pub fn of(frames: &[u64]) -> Fingerprint {
        frames.iter().rfold(Fingerprint::default(), |outer, &frame| outer.with(frame))
    }
}

impl Key for Fingerprint {
    #[inline]
    fn spread(self) -> usize {
        self.0[0] as usize
    }
}

pub struct Interner {
    journal: &'static Journal,
    ids: Mutex<FxHashMap<Fingerprint, StackId>>,
}

impl Interner {
    pub fn new(journal: &'static Journal) -> Interner {
        Interner { journal, ids: Mutex::default() }
    }

    /// The stack is in the recording before any thread learns its id.
    pub fn id(&self, fingerprint: Fingerprint, frames: impl Iterator<Item = u64>) -> Tracked<StackId> {
        let mut ids = self.ids.lock();
        if let Some(&id) = ids.get(&fingerprint) {
            return Ok(id);
        }
        let id = StackId(ids.len() as u32 + 1);
        if id.0 > MAX_STACKS {
            return Err(Trouble::Limit);
        }
        ids.try_reserve(1).map_err(|_| Trouble::NoRoom)?;
        self.journal.stack(id, frames.map(RawFrame::from_word))?;
        ids.insert(fingerprint, id);
        Ok(id)
    }
}
