//! The stack that started a thread. A library's worker has nothing of the program's on its own, so
//! its stacks end with a link to this one.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use hipleak_recording::{RawFrame, StackId, Tracked};
use hipleak_sys::elf::for_each_object;

use crate::walk::Walker;
use crate::{Unwinder, libgcc};

/// Threads that start their successors must not make ever longer chains.
const MAX_GENERATIONS: u8 = 3;
const MAX_EARLY_FRAMES: usize = 64;

#[derive(Clone, Copy)]
pub struct Starter {
    stack: Stack,
    generation: u8,
}

#[derive(Clone, Copy)]
enum Stack {
    Recorded(StackId),
    /// Return addresses from before there was a recording.
    Early(&'static [usize]),
}

thread_local! {
    static STARTER: Cell<Option<Starter>> = const { Cell::new(None) };
}

impl Starter {
    /// For a thread that the calling one is about to start. None asks for a walk that records nothing.
    pub fn here(unwinder: Option<&Unwinder>) -> Tracked<Starter> {
        let own = STARTER.get();
        let stack = match (own, unwinder) {
            (Some(own), _) if own.generation >= MAX_GENERATIONS => return Ok(own),
            (_, Some(unwinder)) => Stack::Recorded(unwinder.capture()?.id),
            (_, None) => Stack::Early(early_stack()),
        };
        Ok(Starter { stack, generation: own.map_or(1, |own| own.generation + 1) })
    }

    /// The first thing that the new thread does.
    pub fn adopt(self) {
        STARTER.set(Some(self));
    }
}

fn early_stack() -> &'static [usize] {
    static KNOWN: Mutex<BTreeSet<&[usize]>> = Mutex::new(BTreeSet::new());
    let addresses = libgcc::return_addresses(MAX_EARLY_FRAMES);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.get(&addresses[..]).copied().unwrap_or_else(|| {
        let kept = &*addresses.leak();
        known.insert(kept);
        kept
    })
}

impl Unwinder {
    /// What to add to the stack that the walker has just walked.
    #[cold]
    pub(crate) fn link(&self, walker: &Walker) -> Tracked<Option<u64>> {
        let stack = match STARTER.get().filter(|_| !runs_the_program(walker)).map(|starter| starter.stack) {
            None => None,
            Some(Stack::Recorded(id)) => Some(id),
            Some(Stack::Early(addresses)) => {
                let frames = self.code.frames(addresses)?;
                Some(self.interner.id(&frames)?)
            }
        };
        Ok(stack.map(|stack| RawFrame::StartedBy { stack }.to_word()))
    }
}

/// Whether the thread runs Python or the executable's code, and so speaks for itself.
fn runs_the_program(walker: &Walker) -> bool {
    let mut executable = 0..0;
    for_each_object(|first| {
        executable = first.addresses();
        false
    });
    walker.python.is_some() || walker.last_stack.frames().any(|(frame, _)| executable.contains(&frame.ip))
}
