//! Turns a recording's raw stacks into sites: named frames, cut after `main` or the thread's entry.
//!
//! Nothing is looked up until it is asked for, and each address of each module only once, however
//! many recordings pass through it.

#![forbid(unsafe_code)]

mod code;
mod fronts;
mod installed;
mod locate;
mod modules;
mod ownership;
mod perf_map;
mod tail_calls;
mod wrappers;
pub mod x86;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipleak_recording::layout::MAX_DEPTH;
use hipleak_recording::{ModuleId, Place, RawFrame, Recording, StackId};
use hipleak_report::{Frame, Stack};
use modules::Modules;
pub use modules::without_dots;
pub use ownership::{has_lost_its_caller, is_interpreter_module, is_library_script};
use perf_map::PerfMap;
use rustc_hash::{FxHashMap, FxHashSet};
use tail_calls::{CalledFrom, Callee, ReturnAddress, TailCalls};
use wrappers::Evidence;

/// A damaged recording may link its stacks in a circle.
const MAX_STARTERS: usize = 8;

/// Where to look for the files of a recording that was made elsewhere, or of stripped programs.
#[derive(Clone, Debug, Default)]
pub struct SymbolOptions {
    pub debug_dirs: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    /// Parts of paths that are the user's own code, wherever it is installed.
    pub own_code: Vec<String>,
}

impl SymbolOptions {
    fn is_own_code(&self, path: &str) -> bool {
        self.own_code.iter().any(|part| path.contains(part))
    }

    pub fn under_sysroot(&self, path: &Path) -> Option<PathBuf> {
        Some(self.sysroot.as_ref()?.join(path.strip_prefix("/").unwrap_or(path)))
    }
}

pub struct Symbolizer {
    modules: Modules,
    tail_calls: TailCalls,
    /// Equal stacks of different processes share their memory.
    interned: FxHashSet<Stack>,
}

impl Symbolizer {
    pub fn new(options: SymbolOptions) -> Symbolizer {
        Symbolizer {
            modules: Modules::new(options),
            tail_calls: TailCalls::default(),
            interned: FxHashSet::default(),
        }
    }

    /// The stacks of one recording. Keep the result for as long as you ask about that recording.
    pub fn stacks<'a>(&'a mut self, recording: &'a Recording) -> Stacks<'a> {
        Stacks {
            symbolizer: self,
            recording,
            known: FxHashMap::default(),
            entries: FxHashMap::default(),
            module_numbers: FxHashMap::default(),
            perf_map: None,
            evidence: None,
        }
    }

    /// Why some frames have no names, as sentences for the user.
    pub fn remarks(&self) -> &[String] {
        self.modules.remarks()
    }
}

pub struct Stacks<'a> {
    symbolizer: &'a mut Symbolizer,
    recording: &'a Recording,
    known: FxHashMap<StackId, Stack>,
    /// For the known stacks that reached the runtime through another API.
    entries: FxHashMap<StackId, fronts::Entry<'a>>,
    /// From the recording's module ids to the symbolizer's.
    module_numbers: FxHashMap<ModuleId, usize>,
    perf_map: Option<PerfMap>,
    evidence: Option<Evidence>,
}

impl Stacks<'_> {
    pub fn get(&mut self, id: StackId) -> Stack {
        if let Some(stack) = self.known.get(&id) {
            return stack.clone();
        }
        let mut site = self.with_starters(id);
        let evidence =
            self.evidence.take().unwrap_or_else(|| Evidence::of(self.recording, |id| self.own_frames(id)));
        self.evidence.insert(evidence).mark(&mut site);
        let interned = &mut self.symbolizer.interned;
        let stack = interned.get(site.as_slice()).cloned().unwrap_or_else(|| {
            let stack = Stack::from(site);
            interned.insert(stack.clone());
            stack
        });
        self.known.insert(id, stack.clone());
        stack
    }

    /// The stack, and for a library's thread those that started it.
    fn with_starters(&mut self, mut id: StackId) -> Vec<Frame> {
        let mut frames = Vec::new();
        for generation in 0..=MAX_STARTERS {
            let (raw, starter) = match self.recording.stack(id) {
                [raw @ .., RawFrame::StartedBy { stack }] => (raw, Some(*stack)),
                raw => (raw, None),
            };
            let callee = (generation == 0).then_some(Callee::Hip);
            let mut named = self.name_all(&raw[..raw.len().min(MAX_DEPTH)], callee);
            if generation == 0 {
                self.entries.extend(fronts::fold(&mut named, self.recording).map(|entry| (id, entry)));
            }
            let mut named = cut_to_site(named);
            if generation > 0 {
                named.drain(..named.iter().take_while(|frame| ownership::starts_a_thread(frame)).count());
                named.iter_mut().take(1).for_each(|frame| frame.started_thread = true);
            }
            frames.extend(named);
            let Some(starter) = starter else { break };
            id = starter;
        }
        frames
    }

    /// As the program named it.
    pub fn call(&mut self, place: Place) -> Option<String> {
        let recorded = self.recording.call_name(place.call())?;
        self.get(place.stack());
        Some(self.entries.get(&place.stack()).map_or(recorded, |entry| entry.call(recorded)).to_owned())
    }

    /// The innermost of the user's own frames. It opens no library for a stack that is not reported.
    fn own_frames(&mut self, id: StackId) -> Vec<Frame> {
        let mut raw = self.recording.stack(id);
        let is_library = |stacks: &mut Self, raw| {
            stacks.spot(raw).is_some_and(|(number, _)| stacks.symbolizer.modules.is_library(number))
        };
        let mut frames = Vec::new();
        while frames.len() < wrappers::MAX_DEPTH && !raw.is_empty() {
            let own = raw
                .iter()
                .take(2 * wrappers::MAX_DEPTH)
                .take_while(|&&frame| !is_library(self, frame))
                .count();
            let mut named = self.name_all(&raw[..own], Some(Callee::Hip));
            if frames.is_empty() {
                fronts::fold(&mut named, self.recording);
            }
            frames.extend(named.into_iter().filter(|frame| !frame.library));
            raw = &raw[own.max(1)..];
        }
        frames.truncate(wrappers::MAX_DEPTH);
        frames
    }

    fn name_all(&mut self, stack: &[RawFrame], mut callee: Option<Callee>) -> Vec<Frame> {
        let (inner, start) = without_start_up(stack, self.recording);
        let mut frames = Vec::new();
        for &raw in inner {
            if !matches!(raw, RawFrame::Interpreted { .. }) {
                let spot = self.spot(raw);
                self.add_tail_calls(spot.map(CalledFrom::At), callee, &mut frames);
                callee = spot.map(Callee::At);
            }
            self.name(raw, &mut frames);
        }
        if !frames.iter().any(is_main) {
            let start = start.and_then(|start| self.spot(start));
            self.add_tail_calls(start.map(|(program, _)| CalledFrom::StartOf(program)), callee, &mut frames);
        }
        frames
    }

    fn add_tail_calls(
        &mut self,
        caller: Option<CalledFrom>,
        callee: Option<Callee>,
        frames: &mut Vec<Frame>,
    ) {
        let Symbolizer { modules, tail_calls, .. } = &mut *self.symbolizer;
        if let Some((caller, callee)) = caller.zip(callee) {
            frames.extend_from_slice(tail_calls.between(caller, callee, modules));
        }
    }

    fn spot(&mut self, raw: RawFrame) -> Option<ReturnAddress> {
        let RawFrame::Native { module: id, offset } = raw else { return None };
        let module = self.recording.modules.get(&id)?;
        Some((
            *self.module_numbers.entry(id).or_insert_with(|| self.symbolizer.modules.number(module)),
            offset,
        ))
    }

    fn name(&mut self, raw: RawFrame, frames: &mut Vec<Frame>) {
        let spot = self.spot(raw);
        let (recording, modules) = (self.recording, &mut self.symbolizer.modules);
        match raw {
            RawFrame::Native { offset, .. } => match spot {
                Some((number, _)) => frames.extend_from_slice(modules.frames(number, offset)),
                None => frames.push(Frame { offset: Some(offset), ..Frame::default() }),
            },
            RawFrame::Interpreted { id } => {
                frames.push(modules.interpreted(recording.interpreted_frames.get(&id)))
            }
            RawFrame::StartedBy { .. } => {}
            RawFrame::Unmapped { address } => {
                let map = self.perf_map.get_or_insert_with(|| PerfMap::load(recording, modules.options()));
                let function = map.function(address.saturating_sub(1));
                frames.push(Frame {
                    offset: function.is_none().then_some(address),
                    function,
                    ..Frame::default()
                });
            }
        }
    }
}

/// Leaves out the C library's frames that start a program or a thread. It goes by module, before
/// any name is looked up: that works on stripped programs, and spares reading libc's debug data.
/// The main thread's `_start` comes apart.
fn without_start_up<'a>(stack: &'a [RawFrame], recording: &Recording) -> (&'a [RawFrame], Option<RawFrame>) {
    let is_start_up = |frame: &RawFrame| match frame {
        RawFrame::Native { module, .. } => {
            recording.modules.get(module).is_some_and(|module| ownership::starts_threads(&module.path))
        }
        _ => false,
    };
    // The outermost frame of the main thread is `_start`, which is in the program itself.
    let (inner, start) = match stack {
        [_, .., libc, start @ RawFrame::Native { .. }] if is_start_up(libc) => {
            (&stack[..stack.len() - 1], Some(*start))
        }
        _ => (stack, None),
    };
    let last = inner.iter().rposition(|frame| !is_start_up(frame));
    last.map_or((stack, None), |last| (&inner[..=last], start))
}

fn is_main(frame: &Frame) -> bool {
    !frame.interpreted && frame.function.as_deref() == Some("main")
}

fn cut_to_site(mut frames: Vec<Frame>) -> Vec<Frame> {
    let entry = frames.iter().rposition(is_main);
    if let Some(entry) = entry.or_else(|| frames.iter().rposition(|frame| !ownership::is_thread_glue(frame)))
    {
        frames.truncate(entry + 1);
    }
    // Each build of a test runner has its own `main`, and one of the user's only calls it.
    if let [.., callee, main] = &mut frames[..]
        && is_main(main)
        && callee.library
        && callee.is_test_runner()
    {
        ownership::disown(main);
    }
    // CPython takes different native paths for one Python line as it warms up, so with its frames
    // left in, one line would be several sites.
    if frames.iter().any(|frame| frame.interpreted) {
        frames.retain(|frame| !ownership::is_interpreter(frame));
    }
    let overloads = frames.iter().take_while(|frame| ownership::is_hip_overload(frame)).count();
    frames.drain(..overloads);
    frames
}

/// Shares one copy of each name and path among all frames.
#[derive(Default)]
struct Strings(FxHashSet<Arc<str>>);

impl Strings {
    fn get(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let shared = Arc::<str>::from(text);
            self.0.insert(shared.clone());
            shared
        })
    }
}
