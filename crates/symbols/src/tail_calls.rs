//! Puts back the frames of functions that ended in a jump, and so left no return address.
//!
//! Without them an optimised build would have other stacks, and other ids, than a debug build. The
//! call before a return address names a function. If that is not the next frame's, its jumps are
//! followed until they reach the next frame. Only the user's own modules are read.

use hipleak_report::Frame;
use hipleak_report::names::Name;
use rustc_hash::FxHashMap;

use crate::code::CallTarget;
use crate::modules::{Function, Modules};

/// For one pair of frames. It also ends a cycle of jumps.
const MAX_FUNCTIONS_READ: usize = 64;

/// A module's number, and a return address in it.
pub type ReturnAddress = (usize, u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum CalledFrom {
    At(ReturnAddress),
    /// The C library, which calls the `main` of the module with this number through a pointer.
    StartOf(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Callee {
    Hip,
    At(ReturnAddress),
}

#[derive(Default)]
pub struct TailCalls(FxHashMap<(CalledFrom, Callee), Vec<Frame>>);

impl TailCalls {
    /// Innermost first.
    pub fn between(&mut self, caller: CalledFrom, callee: Callee, modules: &mut Modules) -> &[Frame] {
        self.0.entry((caller, callee)).or_insert_with(|| {
            let frames = Search { modules, callee, budget: MAX_FUNCTIONS_READ }.frames(caller);
            frames.into_iter().flatten().rev().collect()
        })
    }
}

struct Search<'a> {
    modules: &'a mut Modules,
    callee: Callee,
    budget: usize,
}

impl Search<'_> {
    /// Outermost first.
    fn frames(&mut self, caller: CalledFrom) -> Option<Vec<Frame>> {
        let (module, called) = match caller {
            CalledFrom::At((module, offset)) => (module, self.modules.code(module)?.called_from(offset)?),
            CalledFrom::StartOf(module) => (module, CallTarget::Import("main".into())),
        };
        if self.is_callee(module, &called) {
            return None;
        }
        let Some(first) = self.resolve(module, &called) else {
            return self.export(&called).filter(|_| matches!(caller, CalledFrom::At(_)));
        };
        let chains = self.chains(&first);
        let known = chains.into_iter().reduce(common_start).filter(|_| self.budget > 0);
        let mut frames = match (known, caller) {
            (Some(frames), _) => frames,
            // It was called and has not returned, wherever it went. That is not so of `main`
            // while constructors and exit handlers run.
            (None, CalledFrom::At(_)) => {
                vec![without_line(self.frames_at(&first, first.range.start + 1).next()?)]
            }
            (None, CalledFrom::StartOf(_)) => return None,
        };
        frames.iter_mut().for_each(|frame| frame.tail_call = !frame.inlined);
        Some(frames)
    }

    /// A library's function that jumped on inside it. Its name may be the only one in a stripped build.
    fn export(&mut self, called: &CallTarget) -> Option<Vec<Frame>> {
        let (CallTarget::Import(symbol), Callee::At((module, offset))) = (called, self.callee) else {
            return None;
        };
        let module = self.modules.frames(module, offset).last().filter(|frame| frame.library)?.module.clone();
        let Name { function, signature, .. } = Name::parse(symbol);
        let (function, signature) = (Some(function.into()), signature.map(Into::into));
        Some(vec![Frame { function, signature, module, library: true, tail_call: true, ..Frame::default() }])
    }

    /// The frames along each way by which the function can jump to the callee.
    fn chains(&mut self, function: &Function) -> Vec<Vec<Frame>> {
        let mut chains = Vec::new();
        let Some(budget) = self.budget.checked_sub(1) else { return chains };
        self.budget = budget;
        let jumps = self.modules.code(function.module).map(|code| code.jumps_out_of(&function.range));
        for (after, destination) in jumps.unwrap_or_default() {
            let onward = if self.is_callee(function.module, &destination) {
                vec![Vec::new()]
            } else {
                let next = self.resolve(function.module, &destination);
                next.map(|next| self.chains(&next)).unwrap_or_default()
            };
            for rest in onward {
                chains.push(self.frames_at(function, after).chain(rest).collect());
            }
        }
        chains
    }

    fn frames_at(&mut self, function: &Function, after: u64) -> impl Iterator<Item = Frame> {
        self.modules.frames(function.module, after).iter().rev().cloned()
    }

    /// It goes by name too, since a compiler's clones, such as `f.cold`, are parts of `f`.
    fn is_callee(&mut self, module: usize, destination: &CallTarget) -> bool {
        let Callee::At((callee_module, offset)) = self.callee else {
            return matches!(destination, CallTarget::Import(name) if is_hip_call(name));
        };
        let Some(callee) = self.modules.function_at(callee_module, offset.saturating_sub(1)) else {
            // With no name to go by, any call may be the one to it, but a library's export would have one.
            return !(matches!(destination, CallTarget::Import(_)) && self.modules.is_library(callee_module));
        };
        let is_same = |found: Function| {
            found.symbol == callee.symbol
                || (found.module, found.range) == (callee.module, callee.range.clone())
        };
        matches!(destination, CallTarget::Import(name) if **name == *callee.symbol)
            || self.resolve(module, destination).is_some_and(is_same)
    }

    /// The function whose first byte is there.
    fn resolve(&mut self, module: usize, destination: &CallTarget) -> Option<Function> {
        let (module, address) = match destination {
            CallTarget::Address(address) => (module, *address),
            CallTarget::Import(name) => {
                let of_callee = if let Callee::At((module, _)) = self.callee { Some(module) } else { None };
                let mut candidates = [module].into_iter().chain(of_callee);
                candidates.find_map(|module| Some((module, self.modules.code(module)?.entry(name)?)))?
            }
        };
        self.modules.function_at(module, address).filter(|function| function.range.start == address)
    }
}

fn is_hip_call(name: &str) -> bool {
    let rest = ["hiprtc", "hip", "cu"].iter().find_map(|prefix| name.strip_prefix(prefix));
    rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()))
}

/// What is true whichever of two ways was taken.
fn common_start(one: Vec<Frame>, other: Vec<Frame>) -> Vec<Frame> {
    let shared = one.into_iter().zip(other).take_while(|(one, other)| one.function == other.function);
    shared.map(|(one, other)| if one == other { one } else { without_line(one) }).collect()
}

fn without_line(frame: Frame) -> Frame {
    Frame { line: None, offset: None, ..frame }
}
