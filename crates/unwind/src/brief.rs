//! Stacks for the blocks of a framework, which come by the thousand. Some fifty native frames lie
//! between its allocator and the Python line, and all but the first few tell the user nothing.

use hipleak_recording::{StackId, Tracked};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::code::OURS;
use crate::intern::Fingerprint;
use crate::per_thread::{self, PerThread};
use crate::{Registers, Unwinder};

/// The stack of a call whose work other threads do, to stand outside their own frames.
pub struct Loan {
    fingerprint: Fingerprint,
    frames: Box<[u64]>,
}

#[derive(Default)]
pub struct Loans(Mutex<FxHashMap<Fingerprint, &'static Loan>>);

impl Unwinder {
    /// The innermost native frames, then the thread's Python frames, then those of the loan. A
    /// thread that has neither of the two gets its whole stack.
    #[inline(never)]
    pub fn capture_briefly(&self, start: Registers, native: usize, loan: Option<&Loan>) -> Tracked<StackId> {
        let brief = per_thread::with(|state| {
            let PerThread { walker, recent_ids, frames, python, .. } = state;
            frames.clear();
            frames.resize(native, OURS);
            let interpreter = python.add_all(&self.script_frames, self.depth, frames)?;
            if frames.len() == native && loan.is_none() {
                return Ok(None);
            }
            walker.walk(&self.code, start, native)?;
            let walked = walker.trail.frames().take(native);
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
            self.id(recent_ids, fingerprint, frames.iter().chain(lent).copied().take(self.depth)).map(Some)
        })?;
        brief.map_or_else(|| self.capture_from(start).map(|whole| whole.id), Ok)
    }

    /// The thread's Python frames, or else its native ones, inside the loan that it works for.
    #[inline(never)]
    pub fn lend(&self, start: Registers, outer: Option<&Loan>) -> Tracked<&'static Loan> {
        per_thread::with(|PerThread { walker, frames, python, .. }| {
            frames.clear();
            python.add_all(&self.script_frames, self.depth, frames)?;
            if let Some(outer) = outer {
                frames.extend(&outer.frames);
            } else if frames.is_empty() {
                walker.walk(&self.code, start, self.depth)?;
                frames.extend(walker.trail.frames().map(|(_, frame)| frame));
            }
            frames.truncate(self.depth);
            let fingerprint = Fingerprint::of(frames);
            let new = || &*Box::leak(Box::new(Loan { fingerprint, frames: frames.as_slice().into() }));
            Ok(*self.loans.0.lock().entry(fingerprint).or_insert_with(new))
        })
    }
}
