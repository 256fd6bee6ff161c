//! A thread's last stack, kept so that the next walk can stop where it meets the unchanged part.
//!
//! A walk depends only on the registers that it starts from and the words that it reads: return
//! addresses, and some saved frame pointers. Where those words all still have their values, a walk
//! from the same registers would find the same frames. A new return address with the old rule, as
//! when a function calls from another line, changes one frame and leaves the others in place.

use crate::code::{CallSite, OURS};
use crate::intern::Fingerprint;
use crate::memo::Memo;
use crate::rule::{Form, Rule};

#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: usize,
    pub sp: usize,
    /// 0 where unknown.
    pub bp: usize,
}

/// A frame that a walk has just passed.
pub struct PassedFrame {
    pub registers: Registers,
    pub site: CallSite,
    /// Where it keeps its caller's `rbp`, or 0.
    pub saved_bp_at: usize,
}

/// A frame, and what is true of it together with all its callers.
struct Level {
    registers: Registers,
    frame: u64,
    rule: Rule,
    fingerprint: Fingerprint,
    /// Where its callee keeps its `rbp`, if that is needed, or else 0.
    bp_at: usize,
    /// How many frames are not ours.
    shown: u32,
    /// Most code keeps data in `rbp`, whose changes must not count.
    needs_bp: bool,
}

#[derive(Default)]
pub struct LastStack {
    /// Outermost first.
    levels: Vec<Level>,
    /// Some level may depend on `rbp`. Without one, checking and extending take half the work.
    has_frame_pointers: bool,
}

impl LastStack {
    #[inline]
    pub fn clear(&mut self) {
        self.levels.clear();
        self.has_frame_pointers = false;
    }

    /// Follows the return addresses that have changed, and drops the frames whose callers have moved.
    ///
    /// # Safety
    /// The last stack was read from the stack that `sp` is in.
    #[inline(always)]
    pub unsafe fn refresh(&mut self, sp: usize, sites: &Memo<usize, CallSite>) {
        // SAFETY: the last walk read these words, and a thread's stack does not shrink.
        let word = |address: usize| unsafe { (address as *const usize).read_volatile() };
        let above = self.levels.iter().rposition(|level| level.registers.sp >= sp).map_or(0, |last| last + 1);
        let is_changed = |level: &Level| word(level.registers.sp - 8) != level.registers.ip;
        // The compiler unrolls a loop of a fixed length.
        let (eights, rest) = self.levels[..above].as_chunks::<8>();
        let in_eight =
            |(index, eight): (usize, &[Level; 8])| Some(8 * index + eight.iter().position(is_changed)?);
        let mut kept = (eights.iter().enumerate().find_map(in_eight))
            .or_else(|| Some(8 * eights.len() + rest.iter().position(is_changed)?))
            .unwrap_or(above);
        let (outer, changed) = self.levels[..above].split_at_mut(kept);
        let (mut fingerprint, mut shown) = sums(outer);
        for level in changed {
            let ip = word(level.registers.sp - 8);
            let Some(&CallSite { frame, .. }) = sites.get(ip).filter(|site| site.rule == level.rule) else {
                break;
            };
            if frame != OURS {
                (fingerprint, shown) = (fingerprint.with(frame), shown + 1);
            }
            (level.registers.ip, level.frame, level.fingerprint, level.shown) =
                (ip, frame, fingerprint, shown);
            kept += 1;
        }
        if self.has_frame_pointers {
            let has_new_bp = |level: &Level| level.bp_at != 0 && word(level.bp_at) != level.registers.bp;
            kept = self.levels[..kept].iter().position(has_new_bp).unwrap_or(kept);
        }
        self.levels.truncate(kept);
    }

    /// A walk cannot meet the last stack below this stack pointer.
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

    /// Adds the frames that the innermost one has called, which come innermost first. `any_uses_bp`
    /// says whether one of them has a frame pointer.
    #[inline(always)]
    pub fn extend(&mut self, steps: &[PassedFrame], any_uses_bp: bool) {
        let (mut fingerprint, mut shown) = sums(&self.levels);
        let first = self.levels.len();
        // `extend` would keep the running values in memory, and `push` the length.
        self.levels.reserve(steps.len());
        for (level, step) in self.levels.spare_capacity_mut().iter_mut().zip(steps.iter().rev()) {
            let PassedFrame { registers: Registers { ip, sp, bp }, site: CallSite { frame, rule }, .. } =
                *step;
            let registers = Registers { ip, sp, bp };
            if frame != OURS {
                (fingerprint, shown) = (fingerprint.with(frame), shown + 1);
            }
            level.write(Level { registers, frame, rule, fingerprint, bp_at: 0, shown, needs_bp: false });
        }
        // SAFETY: a level was written for each step.
        unsafe { self.levels.set_len(first + steps.len()) };
        self.has_frame_pointers |= any_uses_bp;
        if self.has_frame_pointers {
            self.follow_bp(first, steps);
        }
    }

    /// Works out which of the levels from `first` on depend on `rbp`, and where it is saved.
    fn follow_bp(&mut self, first: usize, steps: &[PassedFrame]) {
        for (index, step) in (first..).zip(steps.iter().rev()) {
            let caller = index.checked_sub(1).map(|caller| &mut self.levels[caller]);
            let caller = caller.filter(|caller| caller.needs_bp);
            let is_passed_on = caller.is_some() && step.saved_bp_at == 0;
            if let Some(caller) = caller {
                caller.bp_at = step.saved_bp_at;
            }
            self.levels[index].needs_bp = step.site.rule.form == Form::FramePointer || is_passed_on;
        }
    }

    #[inline]
    pub fn fingerprint(&self) -> Fingerprint {
        sums(&self.levels).0
    }

    #[inline]
    pub fn depth(&self) -> usize {
        sums(&self.levels).1 as usize
    }

    /// The frames that are not ours, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = (Registers, u64)> {
        let shown = self.levels.iter().rev().filter(|level| level.frame != OURS);
        shown.map(|level| (level.registers, level.frame))
    }
}

/// The fingerprint of the levels, and how many are not ours.
#[inline]
fn sums(levels: &[Level]) -> (Fingerprint, u32) {
    levels.last().map(|level| (level.fingerprint, level.shown)).unwrap_or_default()
}
