//! Runtimes that no installed one is: made-up events, read back through the real recording.

use std::collections::VecDeque;

use hipleak_analysis::Builder;
use hipleak_recording::{CallId, Note, Process, RawFrame, Recording, StackId};
use hipleak_report::{FindingType, Report};
use hipleak_symbols::SymbolOptions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use hipleak_recording::kind::Kind;

use super::*;
use crate::{Caller, Creation, Handle, Issuer, KindRules, Release, Tracker};

const MIB: u64 = 1 << 20;
const BLOCK: u64 = SHARED_BLOCK_BYTES;

thread_local!(static CALLER: Caller = const { Caller::new() });

/// A runtime whose every piece has a block to itself.
struct Runtime {
    tracker: Tracker,
    last_address: u64,
}

fn place(number: u16) -> Place {
    Place::new(CallId(number), StackId(number.into()))
}

fn rules(kind: Kind) -> KindRules {
    KindRules {
        in_ledger: true,
        keeps_vram: matches!(kind, Kind::Stream | Kind::GraphExec),
        ..KindRules::default()
    }
}

impl Runtime {
    fn new() -> Runtime {
        let journal = Journal::create(None, &Process { pid: 1, ..Process::default() }).unwrap();
        for id in 1..=3 {
            journal.stack(StackId(id), [RawFrame::Unmapped { address: id.into() }].into_iter()).unwrap();
        }
        let runtime =
            Runtime { tracker: Tracker::new(Box::leak(Box::new(journal))).unwrap(), last_address: 0 };
        runtime.tell(DriverEvent::GpuOpened { gpu: 7, ordinal: Some(0) });
        runtime
    }

    fn tell(&self, event: DriverEvent) {
        CALLER.with(|caller| self.tracker.driver_event(caller, event, 0).unwrap());
    }

    fn open_block(&mut self) -> u64 {
        self.last_address += BLOCK;
        let address = self.last_address;
        self.tell(DriverEvent::BlockAllocated {
            gpu: 7,
            block: address,
            address,
            bytes: BLOCK,
            requester: None,
        });
        address
    }

    fn cut(&self, address: u64, bytes: u64, place: Place, in_call: bool) {
        let requester = Requester::Runtime { place: Some(place), in_call };
        self.tell(DriverEvent::PieceAllocated { address, bytes, requester });
    }

    fn take(&mut self, place: Place, in_call: bool) -> u64 {
        let address = self.open_block();
        self.cut(address, MIB, place, in_call);
        address
    }

    fn give_back(&self, address: u64, in_call: bool) {
        self.tell(DriverEvent::PieceFreed { address, in_call });
        self.tell(DriverEvent::BlockFreed { block: address, in_call });
    }

    fn create(&self, kind: Kind, value: u64, bytes: u64) -> Handle {
        let handle = Issuer::default().handle(kind, value);
        let rules = rules(kind);
        let creation =
            Creation { handle, rules, bytes, references: 1, place: place(1), ..Creation::default() };
        CALLER.with(|caller| self.tracker.acquire(caller, &creation).unwrap());
        handle
    }

    fn release(&self, handle: Handle) {
        let release = Release {
            handle,
            rules: rules(handle.kind),
            references: 1,
            place: place(2),
            ..Default::default()
        };
        CALLER.with(|caller| {
            self.tracker
                .accepted(caller, self.tracker.begin_release(caller, &release).unwrap(), true, 0)
                .unwrap()
        });
    }

    /// Makes an array and releases it. Returns its piece, which the runtime still has.
    fn cycle(&mut self) -> u64 {
        let address = self.take(place(1), true);
        self.release(self.create(Kind::Array, address, MIB));
        address
    }

    fn report(&self) -> Report {
        let mut builder = Builder::new(SymbolOptions::default());
        builder.add_recording(&Recording::read(self.tracker.common.journal, false).unwrap());
        builder.finish()
    }

    /// The count and bytes of each `retained` finding.
    fn retained(&self) -> Vec<(u64, u64)> {
        let findings = self.report().findings.into_iter();
        let retained = findings.filter(|finding| finding.finding_type == FindingType::Retained);
        retained.map(|finding| (finding.count, finding.bytes)).collect()
    }
}

#[test]
fn what_only_the_exit_handlers_free_was_retained() {
    for (exit_began, expected) in [(true, vec![(20, 20 * BLOCK)]), (false, vec![])] {
        let mut runtime = Runtime::new();
        let kept: Vec<_> = (0..20).map(|_| runtime.cycle()).collect();
        if exit_began {
            runtime.tell(DriverEvent::ExitBegan);
        }
        kept.into_iter().for_each(|address| runtime.give_back(address, false));
        assert_eq!(runtime.retained(), expected);
    }
}

#[test]
fn what_comes_back_during_exit_in_a_call_or_on_another_thread_was_late() {
    for in_call in [true, false] {
        let mut runtime = Runtime::new();
        let kept: Vec<_> = (0..20).map(|_| runtime.cycle()).collect();
        runtime.tell(DriverEvent::ExitBegan);
        let give_back = || kept.iter().for_each(|&address| runtime.give_back(address, in_call));
        if in_call {
            give_back();
        } else {
            std::thread::scope(|scope| scope.spawn(give_back).join().unwrap());
        }
        assert_eq!(runtime.retained(), []);
    }
}

#[test]
fn a_bounded_cache_is_not_retained() {
    let mut evicting = Runtime::new();
    let mut cache = VecDeque::new();
    for _ in 0..100 {
        cache.push_back(evicting.cycle());
        if cache.len() > 32 {
            evicting.give_back(cache.pop_front().unwrap(), true);
        }
    }
    assert_eq!(evicting.retained(), []);

    let mut reusing = Runtime::new();
    let cache: Vec<_> = (0..32).map(|_| reusing.cycle()).collect();
    assert_eq!(reusing.retained(), [(32, 32 * BLOCK)]);
    for address in cache {
        reusing.release(reusing.create(Kind::Array, address, MIB));
    }
    assert_eq!(reusing.retained(), []);
}

#[test]
fn what_is_kept_of_one_batch_has_not_piled_up() {
    let mut runtime = Runtime::new();
    let make = |_| {
        let address = runtime.take(place(1), true);
        runtime.create(Kind::Stream, address, 0)
    };
    let streams: Vec<_> = (0..50).map(make).collect();
    streams.into_iter().for_each(|stream| runtime.release(stream));
    assert_eq!(runtime.retained(), []);
}

#[test]
fn a_call_without_a_handle_retains_what_only_a_release_brings_back() {
    for is_hooked in [false, true] {
        for (with_release, expected) in [(true, vec![(40, 40 * BLOCK)]), (false, vec![])] {
            let mut runtime = Runtime::new();
            let executable = runtime.create(Kind::GraphExec, 1, 0);
            let call = |_| {
                let address = runtime.take(place(3), is_hooked);
                runtime.tell(DriverEvent::CallEnded);
                address
            };
            let taken: Vec<_> = (0..40).map(call).collect();
            taken.into_iter().for_each(|address| runtime.give_back(address, true));
            if !with_release {
                runtime.tell(DriverEvent::CallEnded);
            }
            runtime.release(executable);
            assert_eq!(runtime.retained(), expected);
        }
    }
}

#[test]
fn set_up_for_each_handle_or_in_one_call_is_not_retained() {
    let mut for_each = Runtime::new();
    for value in 1..100 {
        for_each.create(Kind::GraphExec, value, 0);
        for_each.take(place(3), false);
    }
    assert_eq!(for_each.retained(), []);

    let mut at_once = Runtime::new();
    for _ in 0..100 {
        at_once.take(place(3), true);
    }
    at_once.tell(DriverEvent::CallEnded);
    assert_eq!(at_once.retained(), []);
}

#[test]
fn what_comes_back_with_one_owner_counts_whatever_else_is_live() {
    // The release, how many calls took that owner's 40 pieces, and whether they were retained.
    let cases =
        [("hipGraphExecDestroy", 40, true), ("hipGraphExecDestroy", 1, false), ("hipDeviceReset", 40, false)];
    for (release, calls, is_retained) in cases {
        let mut runtime = Runtime::new();
        runtime.tracker.common.journal.note(&Note::Call { id: CallId(2), name: release.to_owned() }).unwrap();
        for value in 1..=30 {
            runtime.create(Kind::Stream, value, 0);
            runtime.take(place(3), true);
            runtime.tell(DriverEvent::CallEnded);
        }
        let executable = runtime.create(Kind::GraphExec, 1, 0);
        let mut taken = Vec::new();
        for _ in 0..calls {
            taken.extend((0..40 / calls).map(|_| runtime.take(place(3), true)));
            runtime.tell(DriverEvent::CallEnded);
        }
        // They come back late, on another thread, when other owners have ended too.
        runtime.release(executable);
        (1..=30).for_each(|value| runtime.release(Issuer::default().handle(Kind::Stream, value)));
        let give_back = || taken.iter().for_each(|&address| runtime.give_back(address, false));
        std::thread::scope(|scope| scope.spawn(give_back).join().unwrap());
        assert_eq!(runtime.retained(), Vec::from_iter(is_retained.then_some((70, 70 * BLOCK))));
    }
}

#[test]
fn what_is_in_flight_is_not_tied_to_owners_that_came_later() {
    let mut runtime = Runtime::new();
    let step = |value| {
        let address = runtime.take(place(3), false);
        runtime.release(runtime.create(Kind::GraphExec, value, 0));
        address
    };
    let in_flight: Vec<_> = (1..100).map(step).collect();
    in_flight.into_iter().for_each(|address| runtime.give_back(address, false));
    assert_eq!(runtime.retained(), []);
}

#[test]
fn a_refusal_stands_unless_the_runtime_then_gets_its_memory() {
    for (retry_works, expected) in [(false, vec![(1, BLOCK)]), (true, vec![])] {
        let mut runtime = Runtime::new();
        for bytes in [BLOCK, MIB] {
            let requester = Requester::Runtime { place: Some(place(3)), in_call: true };
            runtime.tell(DriverEvent::BlockRefused { gpu: 7, bytes, requester });
        }
        if retry_works {
            runtime.take(place(3), true);
        }
        runtime.tell(DriverEvent::CallEnded);
        runtime.take(place(1), false);
        let failures = &runtime.report().processes[0].out_of_memory;
        assert_eq!(
            Vec::from_iter(failures.iter().map(|failure| (failure.count, failure.requested_bytes))),
            expected
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each step fills or empties one of the eight places in each of four blocks.
    #[test]
    fn live_handles_bear_exactly_the_blocks_that_they_keep(steps in prop::collection::vec((0..32u64, 1..BLOCK / 8), 1..100)) {
        let mut runtime = Runtime::new();
        let first = [(); 4].map(|()| runtime.open_block())[0];
        let mut live = BTreeMap::new();
        for (position, bytes) in steps {
            let address = first + position * BLOCK / 8;
            if live.remove(&address).is_some() {
                runtime.tell(DriverEvent::PieceFreed { address, in_call: true });
                runtime.release(Issuer::default().handle(Kind::Device, address));
            } else {
                runtime.cut(address, bytes, place(1), true);
                runtime.create(Kind::Device, address, bytes);
                live.insert(address, bytes);
            }
        }
        let report = runtime.report();
        let end = &report.processes[0].devices[0].accounting.as_ref().unwrap().end;
        let asked: u64 = live.values().sum();
        prop_assert_eq!((end.handles_bytes, end.rounding_bytes, end.runtime_bytes), (asked, 4 * BLOCK - asked, 0));
        let mut kept: Vec<_> = live.keys().map(|address| address / BLOCK).collect();
        kept.dedup();
        let spent: u64 = report.findings.iter().filter_map(|finding| finding.driver_bytes).sum();
        prop_assert_eq!(spent, kept.len() as u64 * BLOCK);
    }
}
