//! Puts a thread's Python frames among its native ones, in call order.

mod collector;
mod interpreter;
mod layout;

use hipleak_recording::{FrameId, InterpretedFrame, Note, RawFrame};
use hipleak_sys::elf::for_each_object;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use collector::Collector;
pub use interpreter::Interpreter;

use self::interpreter::RunningFrame;
use super::last_stack::LastStack;
use super::loader;
use super::memo::Memo;
use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;

/// Gives each distinct function, file and line an id, and writes it to the recording once.
pub struct ScriptFrames {
    journal: &'static Journal,
    ids: Mutex<FxHashMap<InterpretedFrame, FrameId>>,
}

impl ScriptFrames {
    pub fn new(journal: &'static Journal) -> ScriptFrames {
        ScriptFrames { journal, ids: Mutex::default() }
    }

    #[cold]
    fn id(&self, frame: InterpretedFrame) -> Tracked<FrameId> {
        let mut ids = self.ids.lock();
        if let Some(&id) = ids.get(&frame) {
            return Ok(id);
        }
        let id = FrameId(ids.len() as u32);
        self.journal.note(&Note::InterpretedFrame(InterpretedFrame { id, ..frame.clone() }))?;
        ids.insert(frame, id);
        Ok(id)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum CodeHome {
    Installed,
    Script,
    /// A notebook's cell or a string, whose code often takes the addresses of the last.
    #[default]
    Passing,
}

impl CodeHome {
    fn of(file: &str) -> CodeHome {
        match file.ends_with(".py") && !file.contains("ipykernel") {
            _ if file.contains("-packages/") => CodeHome::Installed,
            true => CodeHome::Script,
            false if file.starts_with("<frozen ") => CodeHome::Installed,
            false => CodeHome::Passing,
        }
    }
}

/// One thread's part.
#[derive(Default)]
pub struct PythonFrames {
    running: Vec<RunningFrame>,
    /// By content.
    recent_ids: Memo<u64, (FrameId, CodeHome)>,
    /// Whether a frame of the last [`Self::add_all`] had [`CodeHome::Passing`].
    has_passing_code: bool,
    /// Installed code is not compiled anew while the program runs, so its addresses tell it.
    installed_ids: Memo<u64, FrameId>,
    /// The process's interpreter, as of a generation of the loader's.
    loaded: Option<(u64, Option<Interpreter>)>,
}

impl PythonFrames {
    /// Adds the whole stack to `out`, innermost first, with at most `depth` Python frames.
    #[inline(never)]
    pub fn weave(
        &mut self,
        python: &Interpreter,
        ids: &ScriptFrames,
        last_stack: &LastStack,
        depth: usize,
        out: &mut Vec<u64>,
    ) -> Tracked {
        self.running.clear();
        let innermost = last_stack.frames().find(|(native, _)| python.contains(native.ip));
        if let Some((native, _)) = innermost {
            // SAFETY: this native frame is the interpreter's.
            unsafe { python.frames(evaluators(python, last_stack), depth, &mut self.running) };
            // A frame whose host is unknown, or is not on this stack, stays with its callee.
            let mut least = native.sp;
            for frame in &mut self.running {
                least = least.max(frame.host);
                frame.host = least;
            }
        }
        let folds = python.is_whole_module && !self.running.is_empty();
        let (mut placed, mut callee_sp) = (0, 0);
        for (native, frame) in last_stack.frames() {
            while self.running.get(placed).is_some_and(|next| (callee_sp..native.sp).contains(&next.host)) {
                out.push(self.word(python, ids, placed)?);
                placed += 1;
            }
            if !(folds && python.contains(native.ip)) {
                out.push(frame);
            }
            callee_sp = native.sp;
        }
        for rest in placed..self.running.len() {
            out.push(self.word(python, ids, rest)?);
        }
        Ok(())
    }

    #[inline]
    fn word(&mut self, python: &Interpreter, ids: &ScriptFrames, index: usize) -> Tracked<u64> {
        let frame = &self.running[index];
        let addresses = python.key_by_addresses(frame);
        if let Some(&id) = self.installed_ids.get(addresses) {
            return Ok(RawFrame::Interpreted { id }.to_word());
        }
        let key = python.key(frame);
        let (id, source) = match self.recent_ids.get(key) {
            Some(&known) => known,
            None => {
                let described = python.describe(frame);
                let source = CodeHome::of(&described.file);
                let known = (ids.id(described)?, source);
                self.recent_ids.insert(key, known);
                known
            }
        };
        self.has_passing_code |= source == CodeHome::Passing;
        if source == CodeHome::Installed {
            self.installed_ids.insert(addresses, id);
        }
        Ok(RawFrame::Interpreted { id }.to_word())
    }

    /// Stands for this thread's innermost `depth` Python frames, if it has any.
    #[inline]
    pub fn key(&mut self, depth: usize) -> Option<u64> {
        // A frame that has not begun counts here, and is in no stack.
        // SAFETY: it is loaded, and stays so while it has a frame on this thread.
        unsafe { self.interpreter()?.key_of_frames(2 * depth) }
    }

    /// Adds at most `depth` Python frames of this thread, innermost first, without any native walk.
    pub fn add_all(
        &mut self,
        ids: &ScriptFrames,
        depth: usize,
        out: &mut Vec<u64>,
    ) -> Tracked<Option<Interpreter>> {
        self.running.clear();
        self.has_passing_code = false;
        let Some(&python) = self.interpreter() else { return Ok(None) };
        // SAFETY: as above.
        unsafe { python.frames(std::iter::empty(), depth, &mut self.running) };
        for index in 0..self.running.len() {
            out.push(self.word(&python, ids, index)?);
        }
        Ok(Some(python))
    }

    /// After [`Self::add_all`], whether the same addresses will always mean the same frames.
    pub fn is_lasting(&self) -> bool {
        !self.has_passing_code
    }

    /// After [`Self::add_all`], an address in the native frame that runs the first, where Python tells it.
    #[inline]
    pub fn innermost_host(&self) -> Option<usize> {
        self.running.first().map(|frame| frame.host).filter(|&host| host != 0)
    }

    #[inline]
    fn interpreter(&mut self) -> Option<&Interpreter> {
        loader::catch_up();
        let generation = loader::generation();
        if self.loaded.as_ref().is_none_or(|&(seen, _)| seen != generation) {
            self.loaded = Some((generation, find_interpreter()));
        }
        self.loaded.as_ref()?.1.as_ref()
    }
}

#[cold]
fn find_interpreter() -> Option<Interpreter> {
    let mut found = None;
    for_each_object(|object| {
        found = Interpreter::in_object(object);
        found.is_none()
    });
    found
}

/// The stack pointers of the native frames that run Python code. An optimised build moves rare
/// instructions out of the evaluator's symbol, where only the frame's size gives them away.
fn evaluators(python: &Interpreter, last_stack: &LastStack) -> impl Iterator<Item = usize> {
    let sized = || {
        let callers = last_stack.frames().skip(1);
        last_stack
            .frames()
            .zip(callers)
            .map(|((frame, _), (caller, _))| (frame, caller.sp.wrapping_sub(frame.sp)))
    };
    let mut usual = None;
    sized()
        .filter(move |(frame, size)| {
            let usual = usual.get_or_insert_with(|| {
                sized().find(|(frame, _)| python.is_evaluator(frame.ip)).map(|(_, size)| size)
            });
            python.is_evaluator(frame.ip) || python.contains(frame.ip) && Some(*size) == *usual
        })
        .map(|(frame, _)| frame.sp)
}
