//! The tracker, driven by made-up events and times, and read back through the real recording.

mod bounded;
mod contention;
mod family;
mod growth;
mod model;
mod usage;

use std::cell::{Cell, RefCell};

use hipleak_analysis::Builder;
use hipleak_analysis::gate::Gate;
use hipleak_recording::journal::Journal;
use hipleak_recording::kind::Kind;
use hipleak_recording::{
    CallId, Effort, FrameId, InterpretedFrame, Note, Place, Process, RawFrame, Recording, StackId,
};
use hipleak_report::Report;
use hipleak_symbols::SymbolOptions;

use super::{Caller, Creation, Handle, Release, Tracker};

const MIB: u64 = 1 << 20;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;

fn new_tracker() -> Tracker {
    let journal = Journal::create(None, &Process { pid: 1, ..Process::default() }).unwrap();
    Tracker::new(Box::leak(Box::new(journal))).unwrap()
}

fn block(value: u64) -> Handle {
    Handle { kind: Kind::Device, value, ..Handle::default() }
}

fn read(tracker: &Tracker) -> Recording {
    Recording::read(tracker.common.journal, false).unwrap()
}

/// A program with a clock of its own, on a device of 16 GiB.
struct Program {
    tracker: Tracker,
    caller: Caller,
    now_ns: Cell<u64>,
    last_value: Cell<u64>,
    sites: RefCell<Vec<(u64, String)>>,
}

impl Program {
    fn new() -> Program {
        let tracker = new_tracker();
        tracker.set_device_size(Default::default(), 16 << 30);
        tracker.common.journal.note(&Note::Call { id: CallId(1), name: "hipMalloc".into() }).unwrap();
        Program {
            tracker,
            caller: Caller::new(),
            now_ns: Cell::new(0),
            last_value: Cell::new(0),
            sites: RefCell::default(),
        }
    }

    /// A Python function that allocates through the native code at `caller`.
    fn site_through(&self, caller: u64, function: &str) -> Place {
        let mut sites = self.sites.borrow_mut();
        let known = sites.iter().position(|site| site.0 == caller && site.1 == function);
        let id = known.unwrap_or(sites.len()) as u32 + 1;
        if known.is_none() {
            sites.push((caller, function.to_owned()));
            let frame = InterpretedFrame {
                id: FrameId(id),
                function: function.into(),
                file: "/app.py".into(),
                line: Some(id),
            };
            self.tracker.common.journal.note(&Note::InterpretedFrame(frame)).unwrap();
            let frames = [RawFrame::Unmapped { address: caller }, RawFrame::Interpreted { id: FrameId(id) }];
            self.tracker.common.journal.stack(StackId(id), frames.into_iter()).unwrap();
        }
        Place::new(CallId(1), StackId(id))
    }

    fn site(&self, function: &str) -> Place {
        self.site_through(0x1000, function)
    }

    fn creation(&self, place: Place, bytes: u64) -> Creation {
        self.last_value.set(self.last_value.get() + (1 << 32));
        let handle = block(self.last_value.get());
        Creation { handle, bytes, place, references: 1, now_ns: self.now_ns.get(), ..Creation::default() }
    }

    fn malloc(&self, place: Place, bytes: u64) -> Handle {
        let creation = self.creation(place, bytes);
        self.caller.begins_creation(|| self.now_ns.get());
        self.tracker.acquire(&self.caller, &creation).unwrap();
        creation.handle
    }

    fn mallocs(&self, place: Place, count: u64, bytes: u64) -> Vec<Handle> {
        (0..count).map(|_| self.malloc(place, bytes)).collect()
    }

    fn free(&self, handles: impl IntoIterator<Item = Handle>) {
        for handle in handles {
            let release = Release { handle, references: 1, strict: true, ..Release::default() };
            let pending = self.tracker.begin_release(&self.caller, &release).unwrap();
            self.tracker.accepted(&self.caller, pending, true, self.now_ns.get()).unwrap();
        }
    }

    fn work(&self, effort: Effort) {
        self.tracker.count(&self.caller, effort);
    }

    fn run_out(&self, place: Place) {
        self.tracker.ran_out(&Caller::new(), &self.creation(place, 512 * MIB)).unwrap();
    }

    fn wait(&self, nanoseconds: u64) {
        self.now_ns.set(self.now_ns.get() + nanoseconds);
    }

    fn recording_at_exit(&self) -> Recording {
        self.tracker.common.journal.mark_exited(0);
        let mut recording = read(&self.tracker);
        recording.header.updated_ns = self.now_ns.get();
        recording
    }

    fn report(&self) -> Report {
        let mut builder = Builder::new(SymbolOptions::default());
        builder.add_recording(&self.recording_at_exit());
        let mut report = builder.finish();
        Gate { default_sets: Vec::new(), ..Gate::default() }.judge(&mut report);
        report
    }
}
