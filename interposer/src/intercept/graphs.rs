//! Follows memory nodes from a capture or a graph into executables, where each launch runs them.
//!
//! The runtime could say whether a stream is capturing, but the program could notice our asking.

use std::sync::atomic::{AtomicBool, Ordering};

use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, Place, ScopeId, Tracked};
use hipleak_tracker::Creation;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::SUCCESS;
use super::call::Call;
use super::effects::{Before, Effect, OnSuccess};

/// What a node of a graph does to memory each time that it runs.
#[derive(Clone, Copy, Debug)]
pub enum MemoryNode {
    Allocates { pointer: u64, bytes: u64, device: i32 },
    Frees { pointer: u64 },
}

/// Which blocks of earlier launches an executable frees when it is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AutoFree {
    /// At most its own, which the new blocks replace.
    Nothing,
    /// Those of every graph, on each device where it allocates.
    EveryGraphsBlocks,
}

#[derive(Clone, Copy)]
struct Node {
    action: MemoryNode,
    place: Place,
    scope: ScopeId,
}

pub struct Graphs {
    /// These two keep programs without captures or memory nodes away from the lock.
    any_capture: AtomicBool,
    any_node: AtomicBool,
    state: Mutex<State>,
}

/// A capture is known by the stream that began it.
#[derive(Default)]
struct State {
    per_thread_stream: u64,
    captures: FxHashMap<u64, Vec<Node>>,
    capture_of_stream: FxHashMap<u64, u64>,
    capture_of_event: FxHashMap<u64, u64>,
    graphs: FxHashMap<u64, Vec<Node>>,
    executables: FxHashMap<u64, (Vec<Node>, AutoFree)>,
    /// The id and device of each block that a launch has made. The program may since have freed it.
    launched: FxHashMap<u64, (HandleId, i32)>,
}

impl State {
    fn key(&self, stream: u64) -> u64 {
        if stream == self.per_thread_stream { hipleak_sys::thread_key() } else { stream }
    }

    fn nodes_captured_on(&mut self, stream: u64) -> Option<&mut Vec<Node>> {
        self.captures.get_mut(self.capture_of_stream.get(&self.key(stream))?)
    }

    fn end_capture(&mut self, capture: u64) -> Vec<Node> {
        self.capture_of_stream.retain(|_, joined| *joined != capture);
        self.capture_of_event.retain(|_, joined| *joined != capture);
        self.captures.remove(&capture).unwrap_or_default()
    }
}

impl Graphs {
    pub(super) fn new(per_thread_stream: u64) -> Graphs {
        let state = Mutex::new(State { per_thread_stream, ..State::default() });
        Graphs { any_capture: false.into(), any_node: false.into(), state }
    }

    #[inline]
    fn in_captures<T>(&self, work: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        if self.any_capture.load(Ordering::Relaxed) { work(&mut self.state.lock()) } else { None }
    }

    #[inline]
    fn in_nodes<T>(&self, work: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        if self.any_node.load(Ordering::Relaxed) { work(&mut self.state.lock()) } else { None }
    }

    #[inline]
    pub(super) fn is_capturing(&self, stream: u64) -> bool {
        stream != 0 && self.in_captures(|state| state.nodes_captured_on(stream).map(drop)).is_some()
    }

    /// Adds the node to the stream's capture. Returns false where it has none.
    #[inline]
    pub(super) fn capture(&self, stream: u64, action: MemoryNode, place: Place, scope: ScopeId) -> bool {
        let add = |state: &mut State| {
            state.nodes_captured_on(stream)?.push(Node { action, place, scope });
            self.any_node.store(true, Ordering::Relaxed);
            Some(())
        };
        stream != 0 && self.in_captures(add).is_some()
    }

    /// The blocks that launches have made, some of which may have been freed.
    pub fn launched_blocks(&self) -> FxHashSet<u64> {
        self.in_nodes(|state| Some(state.launched.keys().copied().collect())).unwrap_or_default()
    }

    /// Takes streams that have ended out of their captures, since others may take their addresses.
    pub(super) fn drop_streams(&self, has_ended: impl Fn(u64) -> bool) {
        let ended = self.in_captures(|state| {
            Some(Vec::from_iter(state.capture_of_stream.extract_if(|&stream, _| has_ended(stream))))
        });
        ended.into_iter().flatten().for_each(|(stream, _)| self.end_capture(stream, 0));
    }

    fn end_capture(&self, stream: u64, graph: u64) {
        self.in_captures(|state| {
            let nodes = state.end_capture(state.key(stream));
            self.any_capture.store(!state.captures.is_empty(), Ordering::Relaxed);
            (graph != 0 && !nodes.is_empty()).then(|| state.graphs.entry(graph).or_default().extend(nodes))
        });
    }
}

/// For an effect that only updates the state above.
fn on_success(work: impl FnOnce(&Graphs) -> Option<()>) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        work(&call.runtime.graphs);
        Ok(())
    })
}

/// `adds_nodes` is false for a runtime that allocates at once even on a capturing stream.
pub fn begins_capture(stream: u64, adds_nodes: bool) -> impl Effect {
    on_success(move |graphs| {
        let mut state = adds_nodes.then(|| graphs.state.lock())?;
        let key = state.key(stream);
        state.captures.insert(key, Vec::new());
        state.capture_of_stream.insert(key, key);
        graphs.any_capture.store(true, Ordering::Relaxed);
        Some(())
    })
}

pub fn ends_capture(stream: u64, graph: u64) -> impl Effect {
    struct End(u64, u64);

    impl Effect for End {
        fn acts_on(call: &Call) -> bool {
            call.status == SUCCESS || call.runtime.table.conventions.capture_is_lost.contains(&call.status)
        }

        fn apply(self, call: &mut Call) -> Tracked {
            call.runtime.graphs.end_capture(self.0, if call.status == SUCCESS { self.1 } else { 0 });
            Ok(())
        }
    }

    End(stream, graph)
}

pub fn leaves_capture(stream: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        call.runtime.graphs.drop_streams(|other| other == stream);
        Ok(())
    })
}

/// Early, since another event may take the address before the call returns.
#[inline]
pub fn forgets_event(event: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        call.runtime.graphs.in_captures(|state| state.capture_of_event.remove(&event));
        Ok(())
    })
}

#[inline]
pub fn records_event(event: u64, stream: u64) -> impl Effect {
    on_success(move |graphs| {
        graphs.in_captures(|state| match state.capture_of_stream.get(&state.key(stream)) {
            Some(&capture) => state.capture_of_event.insert(event, capture).map(drop),
            None => state.capture_of_event.remove(&event).map(drop),
        })
    })
}

#[inline]
pub fn waits_for_event(stream: u64, event: u64) -> impl Effect {
    on_success(move |graphs| {
        graphs.in_captures(|state| {
            let capture = *state.capture_of_event.get(&event)?;
            state.capture_of_stream.insert(state.key(stream), capture).map(drop)
        })
    })
}

/// The other half of a release in stream order.
pub fn captures_free(pointer: u64, stream: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        if call.runtime.graphs.is_capturing(stream) {
            call.runtime.graphs.capture(
                stream,
                MemoryNode::Frees { pointer },
                call.origin()?.place,
                ScopeId(0),
            );
        }
        Ok(())
    })
}

pub fn adds_memory_node(graph: u64, action: Option<MemoryNode>) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        if let Some(action) = action {
            let node = Node { action, place: call.origin()?.place, scope: call.thread.scope.get() };
            call.runtime.graphs.state.lock().graphs.entry(graph).or_default().push(node);
            call.runtime.graphs.any_node.store(true, Ordering::Relaxed);
        }
        Ok(())
    })
}

/// For a clone, and for a graph that takes another as a child.
pub fn copies_nodes(to: u64, from: u64) -> impl Effect {
    on_success(move |graphs| {
        graphs.in_nodes(|state| {
            let nodes = state.graphs.get(&from)?.clone();
            state.graphs.entry(to).or_default().extend(nodes);
            Some(())
        })
    })
}

pub fn instantiates_nodes(executable: u64, graph: u64, auto_free: AutoFree) -> impl Effect {
    on_success(move |graphs| {
        graphs.in_nodes(|state| {
            state.executables.insert(executable, (state.graphs.get(&graph)?.clone(), auto_free)).map(drop)
        })
    })
}

/// Early, since another graph may take the address before the call returns.
pub fn drops_nodes(graph_or_executable: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        call.runtime.graphs.in_nodes(|state| {
            state.graphs.remove(&graph_or_executable);
            state.executables.remove(&graph_or_executable)
        });
        Ok(())
    })
}

#[inline]
pub fn runs_memory_nodes(executable: u64, stream: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        call.runtime.graphs.in_nodes(|state| launch(state, executable, stream, call)).unwrap_or(Ok(()))
    })
}

/// None for an executable without memory nodes.
fn launch(state: &mut State, executable: u64, stream: u64, call: &Call) -> Option<Tracked> {
    let (nodes, auto_free) = state.executables.get(&executable)?.clone();
    if let Some(captured) = state.nodes_captured_on(stream) {
        captured.extend(nodes);
        return None;
    }
    Some(run(&nodes, auto_free, &mut state.launched, call))
}

fn run(
    nodes: &[Node],
    auto_free: AutoFree,
    launched: &mut FxHashMap<u64, (HandleId, i32)>,
    call: &Call,
) -> Tracked {
    let (tracker, caller, now_ns) = (&call.session.tracker, &call.thread.caller, call.now_ns());
    let block = |value| call.runtime.issuer().handle(Kind::Device, value);
    let is_live = |pointer, id| tracker.describe(block(pointer)).is_some_and(|live| live.id == id);
    for &Node { action, place, .. } in nodes.iter().filter(|_| auto_free != AutoFree::Nothing) {
        if let MemoryNode::Allocates { device, .. } = action {
            for (pointer, (id, _)) in launched.extract_if(|_, &mut (_, on)| on == device) {
                if is_live(pointer, id) {
                    tracker.end(caller, block(pointer), place, now_ns)?;
                }
            }
        }
    }
    for &Node { action, place, scope } in nodes {
        match action {
            MemoryNode::Allocates { pointer, bytes, device: ordinal } => {
                let (handle, device) = (block(pointer), call.device(ordinal));
                let creation = Creation {
                    handle,
                    rules: (call.runtime.table.kind_rules)(Kind::Device),
                    bytes,
                    references: 1,
                    place,
                    device,
                    scope,
                    now_ns,
                    ..Creation::default()
                };
                if launched.len() == launched.capacity() {
                    launched.retain(|&pointer, &mut (id, _)| is_live(pointer, id));
                    launched.reserve(launched.len());
                }
                launched.insert(pointer, (tracker.acquire(caller, &creation)?, ordinal));
            }
            MemoryNode::Frees { pointer } => {
                launched.remove(&pointer);
                tracker.end(caller, block(pointer), place, now_ns)?;
            }
        }
    }
    Ok(())
}
