//! A thread's last stack, kept so that the next walk can stop where it meets the unchanged part.
//!
//! A walk depends only on the registers that it starts from and the words that it reads: return
//! addresses, and some saved frame pointers. Where those words all still have their values, a walk
//! from the same registers would find the same frames.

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
pub struct Step {
    pub registers: Registers,
    pub frame: u64,
    pub uses_bp: bool,
    /// Where it keeps its caller's `rbp`, or 0.
    pub saved_bp_at: usize,
}

/// A frame, and what is true of it together with all its callers.
struct Level {
    registers: Registers,
    frame: u64,
    fingerprint: Fingerprint,
    /// Where its callee keeps its `rbp`, if that is needed, or else 0.
    bp_at: usize,
    /// How many frames are not ours.
    shown: u32,
    /// Most code keeps data in `rbp`, whose changes must not count.
    needs_bp: bool,
}

#[derive(Default)]
pub struct Trail {
    /// Outermost first.
    levels: Vec<Level>,
}

impl Trail {
    #[inline]
    pub fn clear(&mut self) {
        self.levels.clear();
    }

    /// Drops the frames that would no longer return to the same callers.
    ///
    /// # Safety
    /// The trail was read from the stack that `sp` is in.
    #[inline]
    pub unsafe fn keep_unchanged(&mut self, sp: usize) {
        // SAFETY: the last walk read these words, and a thread's stack does not shrink.
        let word = |address: usize| unsafe { (address as *const usize).read_volatile() };
        let has_new_callee = |Level { registers, bp_at, .. }: &Level| {
            registers.sp <= sp
                || word(registers.sp - 8) != registers.ip
                || *bp_at != 0 && word(*bp_at) != registers.bp
        };
        if let Some(last) = self.levels.iter().position(has_new_callee) {
            self.levels.truncate(last + 1);
        }
    }

    /// A walk cannot meet the trail below this stack pointer.
    #[inline]
    pub fn nearest_sp(&self) -> usize {
        self.levels.last().map_or(usize::MAX, |level| level.registers.sp)
    }

    /// Drops the frames that a walk has passed, and says whether it has arrived at the next.
    #[inline]
    pub fn meets(&mut self, walk: Registers) -> bool {
        while self.nearest_sp() < walk.sp {
            self.levels.pop();
        }
        self.levels.last().is_some_and(|Level { registers, needs_bp, .. }| {
            registers.sp == walk.sp && registers.ip == walk.ip && (!needs_bp || registers.bp == walk.bp)
        })
    }

    /// Adds the frames that the innermost one has called, which come innermost first.
    #[inline]
    pub fn extend(&mut self, steps: &[Step]) {
        let (mut fingerprint, mut shown) = (self.fingerprint(), self.depth() as u32);
        let mut needs_bp = false;
        if let (Some(caller), Some(callee)) = (self.levels.last_mut(), steps.last()) {
            needs_bp = caller.needs_bp;
            caller.bp_at = if needs_bp { callee.saved_bp_at } else { 0 };
        }
        self.levels.extend((0..steps.len()).rev().map(move |index| {
            let Step { registers, frame, uses_bp, saved_bp_at } = steps[index];
            needs_bp = uses_bp || needs_bp && saved_bp_at == 0;
            let bp_at = if needs_bp && index > 0 { steps[index - 1].saved_bp_at } else { 0 };
            if frame != OURS {
                (fingerprint, shown) = (fingerprint.with(frame), shown + 1);
            }
            Level { registers, frame, fingerprint, bp_at, shown, needs_bp }
        }));
    }

    #[inline]
    pub fn fingerprint(&self) -> Fingerprint {
        self.levels.last().map(|level| level.fingerprint).unwrap_or_default()
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.levels.last().map_or(0, |level| level.shown as usize)
    }

    /// The frames that are not ours, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = (Registers, u64)> {
        let shown = self.levels.iter().rev().filter(|level| level.frame != OURS);
        shown.map(|level| (level.registers, level.frame))
    }
}
