//! Stacks for the blocks of a framework, which come by the thousand. Some fifty native frames lie
//! between its allocator and the Python line, and all but the first few tell the user nothing.

use hipleak_recording::{StackId, Tracked};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::code::OURS;
use crate::intern::Fingerprint;
use crate::memo::mixed;
use crate::per_thread::{self, PerThread};
use crate::{Registers, Unwinder, loader};

/// The stack of a call whose work other threads do, to stand outside their own frames.
pub struct LentStack {
    fingerprint: Fingerprint,
    frames: Box<[u64]>,
}

#[derive(Default)]
pub struct LentStacks(Mutex<FxHashMap<Fingerprint, &'static LentStack>>);

impl Unwinder {
    /// The innermost native frames, then the thread's Python frames, then those of the loan. A
    /// thread that has neither of the two gets its whole stack.
    ///
    /// Between two blocks the framework has pushed all our tables out of the caches. So a block of
    /// the same size, at the same Python frames and the same depth of the native stack, is taken to
    /// have come the same way.
    #[inline]
    pub fn capture_briefly(
        &self,
        start: Registers,
        native: usize,
        bytes: u64,
        loan: Option<&LentStack>,
    ) -> Tracked<StackId> {
        let brief = per_thread::with(|state| {
            let script = state.python.key(self.depth);
            if script.is_none() && loan.is_none() {
                return Ok(None);
            }
            let lender = loan.map_or(0, |loan| std::ptr::from_ref(loan).addr());
            let parts = [start.sp as u64, bytes, lender as u64, loader::generation()];
            let way = parts.into_iter().fold(script.unwrap_or(1), mixed);
            if let Some(&id) = state.brief_ids.get(way) {
                return Ok(Some(id));
            }
            let id = self.walk_briefly(state, start, native, loan)?;
            if state.python.is_lasting() {
                state.brief_ids.insert(way, id);
            }
            Ok(Some(id))
        })?;
        brief.map_or_else(|| self.capture().map(|whole| whole.id), Ok)
    }

    #[inline(never)]
    fn walk_briefly(
        &self,
        PerThread { walker, recent_ids, frames, python, .. }: &mut PerThread,
        start: Registers,
        native: usize,
        loan: Option<&LentStack>,
    ) -> Tracked<StackId> {
        frames.clear();
        frames.resize(native, OURS);
        let interpreter = python.add_all(&self.script_frames, self.depth, frames)?;
        walker.walk(&self.code, start, native)?;
        let walked = walker.last_stack.frames().take(native);
        // An optimised build runs some instructions outside the evaluator's symbol.
        let host = python.innermost_host().unwrap_or(usize::MAX);
        let inner = walked.take_while(|(at, _)| {
            at.sp <= host && !interpreter.is_some_and(|python| python.is_evaluator(at.ip))
        });
        for (place, (at, frame)) in frames.iter_mut().zip(inner) {
            if !interpreter.is_some_and(|python| python.is_whole_module && python.contains(at.ip)) {
                *place = frame;
            }
        }
        frames.retain(|&frame| frame != OURS);
        let (outer, lent) =
            loan.map_or((Fingerprint::default(), &[][..]), |loan| (loan.fingerprint, &loan.frames));
        let fingerprint = frames.iter().rfold(outer, |outer, &frame| outer.with(frame));
        recent_ids.id(&self.interner, fingerprint, frames.iter().chain(lent).copied().take(self.depth))
    }

    /// For a thread that works for another's call, and whose `own` stack ends with what started it.
    #[cold]
    pub fn capture_inside(&self, call: &LentStack, start: Registers, own: StackId) -> Tracked<StackId> {
        self.capture_briefly(start, self.depth - self.depth / 4, own.0.into(), Some(call))
    }

    /// The thread's Python frames, or else its native ones, inside the loan that it works for.
    #[inline(never)]
    pub fn lend(&self, start: Registers, outer: Option<&LentStack>) -> Tracked<&'static LentStack> {
        per_thread::with(|PerThread { walker, frames, python, .. }| {
            frames.clear();
            python.add_all(&self.script_frames, self.depth, frames)?;
            if let Some(outer) = outer {
                frames.extend(&outer.frames);
            } else if frames.is_empty() {
                walker.walk(&self.code, start, self.depth)?;
                frames.extend(walker.last_stack.frames().map(|(_, frame)| frame));
            }
            frames.truncate(self.depth);
            let fingerprint = Fingerprint::of(frames);
            let new = || &*Box::leak(Box::new(LentStack { fingerprint, frames: frames.as_slice().into() }));
            Ok(*self.loans.0.lock().entry(fingerprint).or_insert_with(new))
        })
    }
}
