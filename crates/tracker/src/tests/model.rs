//! Random calls through the tracker, and through a model that keeps a plain list of all handles.

use std::collections::BTreeMap;
use std::thread;

use hipleak_recording::kind::Kind;
use hipleak_recording::{CallId, HandleRecord, Misuse, Place, StackId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Program, new_tracker, read};
use crate::index::REMEMBERED_RELEASES;
use crate::{Caller, Creation, Device, Handle, Hold, Issuer, Provenance, Release, Tracker};

const KINDS: [Kind; 5] = [Kind::Device, Kind::Stream, Kind::Mipmap, Kind::View, Kind::Texture];
/// So few that they are reused all the time.
const ADDRESSES: u64 = 5;

#[derive(Clone, Copy, Debug)]
enum Call {
    /// A view or a texture is made from the handle of the kind before it, at the `parent` address.
    Create {
        kind: usize,
        address: u64,
        bytes: u64,
        parent: u64,
        hold: Hold,
    },
    Release {
        kind: usize,
        address: u64,
        refused: bool,
    },
    Use {
        kind: usize,
        address: u64,
    },
    Reset,
    /// The thread goes on in the next shard, as it would under contention.
    MoveOn,
}

fn call() -> impl Strategy<Value = Call> {
    let target = || (0..KINDS.len(), 0..ADDRESSES);
    let hold = prop::sample::select(vec![Hold::Refers, Hold::Pins, Hold::EndsWithParent]);
    prop_oneof![
        20 => (target(), 1..4096u64, 0..ADDRESSES, hold)
            .prop_map(|((kind, address), bytes, parent, hold)| Call::Create { kind, address, bytes, parent, hold }),
        14 => (target(), prop::bool::weighted(0.15))
            .prop_map(|((kind, address), refused)| Call::Release { kind, address, refused }),
        4 => target().prop_map(|(kind, address)| Call::Use { kind, address }),
        1 => Just(Call::Reset),
        1 => Just(Call::MoveOn),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Live,
    Reset,
    Released,
}

#[derive(Debug)]
struct Modelled {
    handle: Handle,
    bytes: u64,
    parent: Option<(usize, Hold)>,
    fate: Fate,
}

/// One thread's handles, which are all on a device of its own.
#[derive(Default)]
struct Model {
    device: i16,
    handles: Vec<Modelled>,
    misuses: BTreeMap<Misuse, u64>,
    peak_bytes: u64,
}

impl Model {
    fn handle(&self, kind: usize, address: u64) -> Handle {
        let value = (self.device as u64 + 1) << 32 | (kind as u64) << 24 | address << 12;
        Issuer::default().handle(KINDS[kind], value)
    }

    fn latest(&self, handle: Handle) -> Option<usize> {
        self.handles.iter().rposition(|known| known.handle == handle)
    }

    fn live(&self, handle: Handle) -> Option<usize> {
        self.latest(handle).filter(|&known| self.handles[known].fate == Fate::Live)
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = (usize, Hold)> {
        let holds = self.handles.iter().enumerate().filter_map(|(child, known)| Some((child, known.parent?)));
        holds.filter(move |(_, (of, _))| *of == parent).map(|(child, (_, hold))| (child, hold))
    }

    fn has_memory(&self, known: usize) -> bool {
        self.handles[known].fate == Fate::Live
            || self.children(known).any(|(child, hold)| hold != Hold::Refers && self.has_memory(child))
    }

    fn is_in_table(&self, known: usize) -> bool {
        self.handles[known].fate != Fate::Released
            || self.children(known).any(|(child, _)| self.is_in_table(child))
    }

    fn live_bytes(&self) -> u64 {
        (0..self.handles.len())
            .filter(|&known| self.has_memory(known))
            .map(|known| self.handles[known].bytes)
            .sum()
    }

    fn release(&mut self, known: usize) {
        self.handles[known].fate = Fate::Released;
        for (child, hold) in self.children(known).collect::<Vec<_>>() {
            if hold == Hold::EndsWithParent && self.handles[child].fate == Fate::Live {
                self.release(child);
            }
        }
    }

    fn misuse(&mut self, misuse: Misuse) {
        *self.misuses.entry(misuse).or_default() += 1;
    }

    /// Plays the runtime, which refuses every misuse and never hands out a live address.
    fn play(&mut self, call: Call, tracker: &Tracker, caller: &Caller) {
        let device = Device { ordinal: self.device, ..Device::default() };
        let place = Place::new(CallId(1), StackId(self.device as u32));
        match call {
            Call::Create { kind, address, bytes, parent, hold } => {
                let (handle, is_child) = (self.handle(kind, address), KINDS[kind].can_dangle());
                let parent = if is_child { self.live(self.handle(kind - 1, parent)) } else { None };
                if self.live(handle).is_some() || is_child && parent.is_none() {
                    return;
                }
                let bytes = if handle.kind.occupies_device() { bytes } else { 0 };
                let provenance = parent.map_or(Provenance::Alone, |parent| {
                    Provenance::Parent(self.handles[parent].handle, hold)
                });
                tracker
                    .acquire(
                        caller,
                        &Creation {
                            handle,
                            bytes,
                            provenance,
                            place,
                            device,
                            references: 1,
                            now_ns: self.handles.len() as u64,
                            ..Creation::default()
                        },
                    )
                    .unwrap();
                self.handles.push(Modelled {
                    handle,
                    bytes,
                    parent: parent.map(|parent| (parent, hold)),
                    fate: Fate::Live,
                });
                self.peak_bytes = self.peak_bytes.max(self.live_bytes());
            }
            Call::Release { kind, address, refused } => {
                let handle = self.handle(kind, address);
                let release = Release { handle, place, references: 1, strict: true, ..Release::default() };
                let pending = tracker.begin_release(caller, &release).unwrap();
                if let Some(known) = self.live(handle).filter(|_| !refused) {
                    assert_eq!(tracker.accepted(caller, pending, true, 0), Ok(None));
                    return self.release(known);
                }
                tracker.refused(caller, pending);
                match self.latest(handle) {
                    None => self.misuse(Misuse::NeverCreated),
                    Some(known) if self.handles[known].fate == Fate::Live => {}
                    Some(known) => {
                        self.handles[known].fate = Fate::Released;
                        self.misuse(Misuse::SecondRelease);
                    }
                }
            }
            Call::Use { kind, address } => {
                let handle = self.handle(kind, address);
                let is_released = self.latest(handle).is_some() && self.live(handle).is_none();
                assert!(!(is_released && tracker.is_surely_live(handle)));
                assert_eq!(tracker.is_released(handle), is_released);
                if is_released {
                    tracker.refused(caller, tracker.begin_use(handle, place).unwrap());
                    self.misuse(Misuse::UseAfterRelease);
                }
            }
            Call::MoveOn => tracker.shards.move_on(caller).unwrap(),
            Call::Reset => {
                let ends = |handle: Handle| matches!(handle.kind, Kind::Device | Kind::Stream);
                tracker.reset(caller, Issuer::default(), device, place, 0, |handle, _| ends(handle)).unwrap();
                for known in
                    self.handles.iter_mut().filter(|known| known.fate == Fate::Live && ends(known.handle))
                {
                    known.fate = Fate::Reset;
                }
            }
        }
    }

    fn assert_matches(&self, tracker: &Tracker) {
        let recording = read(tracker);
        let is_ours =
            |record: &&HandleRecord| recording.sites.get(record.site).unwrap().device == self.device;
        let mut records: Vec<_> = recording.handles.records().filter(is_ours).collect();
        records.sort_by_key(|record| record.created_ns);
        let recorded = records.into_iter().map(|record| {
            let fate = match () {
                () if record.has(HandleRecord::RELEASED) => Fate::Released,
                () if record.has(HandleRecord::RESET) => Fate::Reset,
                () => Fate::Live,
            };
            (record.handle, record.bytes, fate, recording.parent(record).map(|parent| parent.handle))
        });
        let modelled = self.handles.iter().enumerate().filter(|&(known, _)| self.is_in_table(known)).map(
            |(_, known)| {
                (
                    known.handle.value,
                    known.bytes,
                    known.fate,
                    known.parent.map(|(parent, _)| self.handles[parent].handle.value),
                )
            },
        );
        assert_eq!(recorded.collect::<Vec<_>>(), modelled.collect::<Vec<_>>());

        let device = recording.device(self.device as u32).copied().unwrap_or_default();
        assert_eq!((device.live_bytes, device.peak_bytes), (self.live_bytes(), self.peak_bytes));
        let sites = recording.sites.records().filter(|site| site.device == self.device);
        assert_eq!(sites.map(|site| site.at_peak(&device).bytes).sum::<u64>(), self.peak_bytes);

        let mut misuses = BTreeMap::new();
        for record in
            recording.misuses.records().filter(|record| record.place.stack().0 == self.device as u32)
        {
            *misuses.entry(Misuse::from_repr(record.misuse).unwrap()).or_default() += record.count;
        }
        assert_eq!(misuses, self.misuses);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_tracker_agrees_with_a_naive_model(threads in prop::collection::vec(prop::collection::vec(call(), 0..150), 1..4)) {
        let tracker = &new_tracker();
        let models: Vec<Model> = thread::scope(|scope| {
            let play = |(device, calls): (i16, Vec<Call>)| scope.spawn(move || {
                let caller = Caller::new();
                let mut model = Model { device, ..Model::default() };
                calls.into_iter().for_each(|call| model.play(call, tracker, &caller));
                model
            });
            let running: Vec<_> = (0..).zip(threads).map(play).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        models.iter().for_each(|model| model.assert_matches(tracker));
    }
}

#[test]
fn only_the_latest_releases_are_remembered() {
    let program = Program::new();
    let site = program.site("step");
    let release_one = |_| {
        let handle = program.malloc(site, 1);
        program.free([handle]);
        handle
    };
    let released: Vec<_> = (0..3 * REMEMBERED_RELEASES + 5).map(release_one).collect();
    assert!(program.tracker.common.index.len() <= 2 * REMEMBERED_RELEASES);
    assert!(
        released.iter().rev().take(REMEMBERED_RELEASES).all(|&handle| program.tracker.is_released(handle))
    );
}
