//! Captures the calling thread's stack, and gives it an id in the recording.
//!
//! A stack that the thread has had before takes no lock, no allocation and no system call.

mod brief;
mod code;
mod intern;
mod last_stack;
mod libgcc;
mod loader;
mod memo;
mod memory;
mod modules;
mod per_thread;
mod python;
mod rule;
mod starter;
mod walk;

use hipleak_recording::StackId;
use hipleak_recording::layout::MAX_DEPTH;

pub use brief::LentStack;
pub use last_stack::Registers;
pub use libgcc::is_exiting;
pub use loader::{module_closed, modules_changed};
pub use python::Collector;
pub use starter::Starter;

use self::code::CallSites;
use self::intern::{Fingerprint, Interner};
use self::per_thread::PerThread;
use self::python::ScriptFrames;
use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;

pub struct Captured {
    pub id: StackId,
    /// The return address of the innermost frame that is not ours.
    pub caller: usize,
}

pub struct Unwinder {
    depth: usize,
    code: CallSites,
    interner: Interner,
    script_frames: ScriptFrames,
    loans: brief::LentStacks,
}

impl Unwinder {
    pub fn new(journal: &'static Journal, depth: usize) -> Unwinder {
        Unwinder {
            depth: depth.max(1),
            code: CallSites::new(journal),
            interner: Interner::new(journal),
            script_frames: ScriptFrames::new(journal),
            loans: brief::LentStacks::default(),
        }
    }

    /// The calling thread's stack, without our own frames. It may change `errno` and take the
    /// loader's lock, so call it inside `Session::guarded`, holding no lock.
    #[inline(never)]
    pub fn capture(&self) -> Tracked<Captured> {
        let captured = self.capture_from(Registers::here());
        // The walk starts in this frame, which a tail call would give up.
        std::hint::black_box(());
        captured
    }

    /// The same, sooner: it starts at the [`Registers::here`] of a function that has not returned.
    #[inline(always)]
    pub fn capture_from(&self, start: Registers) -> Tracked<Captured> {
        per_thread::with(
            #[inline(always)]
            |state| self.capture_with(start, state),
        )
    }

    #[inline(always)]
    fn capture_with(&self, start: Registers, state: &mut PerThread) -> Tracked<Captured> {
        if state.walker.python.is_none() {
            state.walker.walk(&self.code, start, self.depth)?;
        }
        let last_stack = &state.walker.last_stack;
        let id = match state.link {
            Some(link) if state.walker.python.is_none() && last_stack.depth() <= self.depth => {
                let fingerprint =
                    link.map_or(last_stack.fingerprint(), |link| last_stack.fingerprint().with(link));
                state.recent_ids.id(
                    &self.interner,
                    fingerprint,
                    last_stack.frames().map(|(_, frame)| frame).chain(link),
                )?
            }
            _ => self.id_of_edited_trail(start, state)?,
        };
        Ok(Captured {
            id,
            caller: state.walker.last_stack.frames().next().map_or(0, |(registers, _)| registers.ip),
        })
    }

    /// With the Python frames in their places, and cut to the depth.
    #[inline(never)]
    fn id_of_edited_trail(&self, start: Registers, state: &mut PerThread) -> Tracked<StackId> {
        let PerThread { walker, recent_ids, frames, python, link, .. } = state;
        if walker.python.is_some() {
            // The interpreter's own frames do not count against the depth.
            walker.walk(&self.code, start, MAX_DEPTH)?;
        }
        frames.clear();
        match &walker.python {
            Some(interpreter) => {
                python.weave(interpreter, &self.script_frames, &walker.last_stack, self.depth, frames)?
            }
            None => frames.extend(walker.last_stack.frames().map(|(_, frame)| frame)),
        }
        frames.truncate(self.depth);
        frames.extend(*link.insert(link.map_or_else(|| self.link(walker), Ok)?));
        recent_ids.id(&self.interner, Fingerprint::of(frames), frames.iter().copied())
    }
}
