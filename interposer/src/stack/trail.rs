//! A thread's last stack, kept so that the next walk can stop where it meets the unchanged part.
//!
//! A walk depends only on the registers that it starts from and the words that it reads. So the
//! trail lists those words, and where they all still have their values, a walk from the same
//! registers would find the same frames.

use super::code::OURS;
use super::intern::Fingerprint;

#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: usize,
    pub sp: usize,
    /// 0 where unknown.
    pub bp: usize,
}

/// A frame that a walk has just passed.
#[derive(Clone, Copy)]
pub struct Step {
    pub registers: Registers,
    pub frame: u64,
    pub uses_bp: bool,
    /// Where the caller's return address and `rbp` were read.
    pub return_address: Option<Word>,
    pub saved_bp: Option<Word>,
}

#[derive(Clone, Copy)]
pub struct Word {
    pub address: usize,
    pub value: usize,
}

/// A frame, and what is true of it together with all its callers.
#[derive(Clone, Copy)]
struct Level {
    registers: Registers,
    frame: u64,
    outward: Outward,
}

#[derive(Clone, Copy, Default)]
struct Outward {
    fingerprint: Fingerprint,
    /// How many frames are not ours.
    shown: u32,
    /// How many of the trail's words they depend on.
    words: u32,
    /// Most code keeps data in `rbp`, whose changes must not count.
    needs_bp: bool,
}

/// Both lists start at the outermost frame.
#[derive(Default)]
pub struct Trail {
    levels: Vec<Level>,
    words: Vec<Word>,
}

impl Trail {
    #[inline]
    pub fn clear(&mut self) {
        self.levels.clear();
        self.words.clear();
    }

    /// Drops the frames that have returned or whose callers have changed.
    ///
    /// # Safety
    /// Every word was read from the stack that `sp` is the top of.
    #[inline]
    pub unsafe fn keep_unchanged(&mut self, sp: usize) {
        self.drop_while(|level| level.registers.sp < sp);
        let words = &self.words[..self.outward().words as usize];
        // SAFETY: a frame's words lie above its stack pointer, so these are in the live stack.
        let has_changed =
            |word: &Word| unsafe { (word.address as *const usize).read_volatile() != word.value };
        if let Some(changed) = words.iter().position(has_changed) {
            self.drop_while(|level| level.outward.words as usize > changed);
        }
    }

    /// Drops the frames that a walk has passed, and says whether it has arrived at the next.
    #[inline]
    pub fn meets(&mut self, walk: Registers) -> bool {
        self.drop_while(|level| level.registers.sp < walk.sp);
        self.levels.last().is_some_and(|Level { registers, outward, .. }| {
            registers.sp == walk.sp
                && registers.ip == walk.ip
                && (!outward.needs_bp || registers.bp == walk.bp)
        })
    }

    /// Adds the frames that the innermost one has called, which come innermost first.
    #[inline]
    pub fn extend(&mut self, steps: &[Step]) {
        let mut outward = self.outward();
        self.words.truncate(outward.words as usize);
        for step in steps.iter().rev() {
            self.words.extend(step.return_address);
            if outward.needs_bp {
                self.words.extend(step.saved_bp);
            }
            outward.words = self.words.len() as u32;
            outward.needs_bp = step.uses_bp || outward.needs_bp && step.saved_bp.is_none();
            if step.frame != OURS {
                outward.fingerprint = outward.fingerprint.with(step.frame);
                outward.shown += 1;
            }
            self.levels.push(Level { registers: step.registers, frame: step.frame, outward });
        }
    }

    #[inline]
    pub fn fingerprint(&self) -> Fingerprint {
        self.outward().fingerprint
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.outward().shown as usize
    }

    /// The frames that are not ours, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = (Registers, u64)> {
        self.levels
            .iter()
            .rev()
            .filter(|level| level.frame != OURS)
            .map(|level| (level.registers, level.frame))
    }

    #[inline]
    fn outward(&self) -> Outward {
        self.levels.last().map(|level| level.outward).unwrap_or_default()
    }

    #[inline]
    fn drop_while(&mut self, is_gone: impl Fn(&Level) -> bool) {
        while self.levels.last().is_some_and(&is_gone) {
            self.levels.pop();
        }
    }
}
