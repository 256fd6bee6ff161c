//! Tells a program's wrappers by what its run shows, where their names say nothing or mislead.
//!
//! A function is a wrapper where its callers decide: it releases nothing itself, and what one line
//! of it makes has another size or fate from one caller to the next. It is none, whatever its name,
//! where one call of it makes several things and only some are given back.

use std::hash::BuildHasher;
use std::slice;

use hipleak_recording::{RawFrame, Recording, StackId};
use hipleak_report::{Frame, site_key};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// How many of the user's own frames of each stack are looked at.
pub const MAX_DEPTH: usize = 10;
/// Beyond so many stacks, naming them all would cost more than the report.
const MAX_STACKS: usize = 50_000;
const RUNTIMES: [&str; 3] = ["libamdhip64", "libhsa-runtime", "libcuda.so"];

/// What was made by one way.
#[derive(Clone, Copy, Default)]
struct Made {
    some_released: bool,
    some_left: bool,
    largest: u64,
}

impl Made {
    fn add(&mut self, other: Made) {
        self.some_released |= other.some_released;
        self.some_left |= other.some_left;
        self.largest = self.largest.max(other.largest);
    }

    fn is_all_released(self) -> bool {
        self.some_released && !self.some_left
    }
}

#[derive(Default)]
pub struct Evidence {
    /// For each run of own frames from the innermost outward, what was made by each line that called it.
    callers: FxHashMap<u64, FxHashMap<u64, Made>>,
    /// For each function and the line that called it, what each of its lines made.
    lines: FxHashMap<(u64, u64), FxHashMap<u64, Made>>,
    releasers: FxHashSet<u64>,
    has_ended: bool,
}

impl Evidence {
    /// `own_frames` names the innermost of a stack's frames that are the user's.
    pub fn of(recording: &Recording, mut own_frames: impl FnMut(StackId) -> Vec<Frame>) -> Evidence {
        let mut evidence = Evidence { has_ended: recording.shows_every_release(), ..Evidence::default() };
        if recording.stacks.len() > MAX_STACKS {
            return evidence;
        }
        let mut made = FxHashMap::<StackId, Made>::default();
        for site in recording.sites.records() {
            made.entry(site.place.stack()).or_default().add(Made {
                some_released: site.created > site.live.count,
                some_left: site.live.count > 0,
                largest: site.most.bytes / site.most.count.max(1),
            });
        }
        for failure in recording.failures.records() {
            made.entry(failure.place.stack())
                .or_default()
                .add(Made { largest: failure.requested_bytes, ..Made::default() });
        }
        // The threads and the memory that the runtime takes for itself have stacks too, which are no releases.
        let parts = recording.driver_parts.records().map(|part| part.place.stack());
        let piles = recording.piles.records().map(|pile| pile.place.stack());
        let inside = recording.stacks.keys().copied().filter(|&id| starts_in_runtime(recording, id));
        let of_runtime: FxHashSet<_> =
            parts.chain(piles).chain(inside).filter(|id| !made.contains_key(id)).collect();
        for &id in recording.stacks.keys().filter(|id| !of_runtime.contains(id)) {
            let frames = own_frames(id);
            let Some(&made) = made.get(&id) else {
                evidence.releasers.extend(frames.iter().map(function));
                continue;
            };
            let mut run = 0;
            for pair in frames.windows(2) {
                let (here, caller) = (line(&pair[0]), line(&pair[1]));
                run = FxBuildHasher.hash_one((run, here));
                evidence.callers.entry(run).or_default().entry(caller).or_default().add(made);
                evidence
                    .lines
                    .entry((function(&pair[0]), caller))
                    .or_default()
                    .entry(here)
                    .or_default()
                    .add(made);
            }
        }
        evidence
    }

    /// Corrects what the names have said of the stack's own frames.
    pub fn mark(&self, stack: &mut [Frame]) {
        let own: Vec<_> = (0..stack.len()).filter(|&depth| !stack[depth].library).take(MAX_DEPTH).collect();
        let (mut run, mut undecided) = (0, Vec::new());
        for pair in own.windows(2) {
            let (frame, caller) = (&stack[pair[0]], &stack[pair[1]]);
            run = FxBuildHasher.hash_one((run, line(frame)));
            let lines = self.lines.get(&(function(frame), line(caller)));
            let is_forgotten = |lines: &FxHashMap<u64, Made>| {
                lines.get(&line(frame)).is_some_and(|made| made.some_left && !made.some_released)
                    && lines.values().any(|made| made.is_all_released())
            };
            if self.has_ended && lines.is_some_and(is_forgotten) {
                stack[pair[0]].wrapper = false;
                return;
            }
            undecided.push(pair[0]);
            if !frame.wrapper {
                let Some(callers) = self.callers.get(&run).filter(|_| self.may_hand_on(frame, pair[0]))
                else {
                    return;
                };
                // Its one caller may be a wrapper, of which it is then a part.
                if callers.len() == 1 && lines.is_some_and(|lines| lines.len() == 1) {
                    continue;
                }
                if !callers_decide(frame, caller, callers) {
                    return;
                }
            }
            undecided.drain(..).for_each(|depth| stack[depth].wrapper = true);
        }
    }

    fn may_hand_on(&self, frame: &Frame, depth: usize) -> bool {
        let releases = self.releasers.contains(&function(frame));
        match frame.interpreted {
            // Python drops a function's objects when its frame has gone, so it never seems to release.
            true => frame.is_constructor() || depth == 0 && !releases,
            false => frame.function.is_some() && !releases,
        }
    }
}

fn starts_in_runtime(recording: &Recording, id: StackId) -> bool {
    let [RawFrame::Native { module, .. }, ..] = recording.stack(id) else { return false };
    let name = recording.modules.get(module).and_then(|module| module.path.file_name()?.to_str());
    name.is_some_and(|name| RUNTIMES.iter().any(|runtime| name.starts_with(runtime)))
}

fn callers_decide(frame: &Frame, caller: &Frame, callers: &FxHashMap<u64, Made>) -> bool {
    let any = |is: fn(&Made) -> bool| callers.values().any(is);
    let sizes = || callers.values().map(|made| made.largest);
    let sizes_differ = sizes().min().zip(sizes().max()).is_some_and(|(least, most)| most - least > most / 8);
    if any(|made| made.some_released) {
        return sizes_differ || any(|made| made.some_left) && any(|made| made.is_all_released());
    }
    // With nothing released, only its form shows that it hands anything on.
    let has_out_parameter = |signature: &str| signature.contains("**") || signature.contains("*&");
    let is_test = caller
        .function
        .as_deref()
        .is_some_and(|name| name.ends_with("TestBody") || name.starts_with("test_"));
    sizes_differ
        && !is_test
        && (frame.is_constructor() || frame.signature.as_deref().is_some_and(has_out_parameter))
}

fn function(frame: &Frame) -> u64 {
    FxBuildHasher.hash_one((&frame.function, &frame.file))
}

fn line(frame: &Frame) -> u64 {
    FxBuildHasher.hash_one((site_key(slice::from_ref(frame)), frame.offset))
}
