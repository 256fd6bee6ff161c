//! Many threads at once, each in a shard of its own or wherever contention takes it.

use std::sync::{Barrier, Mutex};
use std::thread;

use hipleak_recording::{Amount, CallId, HandleId, Layer, Place, RuntimeId, StackId, Vendor};

use super::{MILLISECOND, block, new_tracker, read};
use crate::{Caller, Creation, Device, Handle, Issuer, Release, Tracker};

const THREADS: u64 = 80;

struct Worker<'a> {
    tracker: &'a Tracker,
    caller: Caller,
    number: u64,
}

fn place(stack: u32) -> Place {
    Place::new(CallId(1), StackId(stack))
}

impl Worker<'_> {
    /// One of its own.
    fn address(&self, position: u64) -> Handle {
        block((self.number + 1) << 32 | position << 12)
    }

    fn create(&self, handle: Handle, bytes: u64, stack: u32, now_ns: u64) -> HandleId {
        let creation = Creation { handle, bytes, place: place(stack), now_ns, ..Creation::default() };
        self.tracker.acquire(&self.caller, &creation).unwrap()
    }

    fn end(&self, handle: Handle) {
        self.tracker.end(&self.caller, handle, place(9), 0).unwrap();
    }
}

/// There are more threads than shards, so some share one.
fn on_all_threads(tracker: &Tracker, work: impl Fn(&Worker) + Sync) {
    let run = |number| {
        let worker = Worker { tracker, caller: Caller::new(), number };
        (0..number).for_each(|_| tracker.shards.move_on(&worker.caller).unwrap());
        work(&worker)
    };
    thread::scope(|scope| (0..THREADS).for_each(|number| drop(scope.spawn(move || run(number)))));
}

/// The runtime can hand an address to one thread before another's release of it has returned.
#[test]
fn threads_that_recycle_each_others_addresses_lose_nothing() {
    const ROUNDS: u64 = 500;
    let tracker = &new_tracker();
    let free = Mutex::new((1..=2 * THREADS).map(|address| address << 12).collect::<Vec<_>>());
    on_all_threads(tracker, |worker @ Worker { caller, .. }| {
        let mut random = fastrand::Rng::with_seed(worker.number);
        let create = |bytes, round| {
            let handle = block(free.lock().unwrap().pop().unwrap());
            worker.create(handle, bytes, 1, round * MILLISECOND);
            handle
        };
        for round in 0..ROUNDS {
            let release = Release { handle: create(1, round), strict: true, ..Release::default() };
            if random.u32(0..8) == 0 {
                tracker.refused(caller, tracker.begin_release(caller, &release).unwrap());
            }
            let pending = tracker.begin_release(caller, &release).unwrap();
            free.lock().unwrap().push(release.handle.value);
            if random.u32(0..64) == 0 {
                thread::yield_now();
            }
            assert_eq!(tracker.accepted(caller, pending, true, 0), Ok(None));
        }
        create(1000, ROUNDS);
    });
    let recording = read(tracker);
    let [(slot, site)] = Vec::from_iter(recording.sites.slots())[..] else { panic!("{:?}", recording.sites) };
    let handles = recording.handles.records().map(|record| (record.bytes, record.site));
    assert_eq!(Vec::from_iter(handles), [(1000, slot); THREADS as usize]);
    assert_eq!(
        (site.created, site.live),
        (THREADS * (ROUNDS + 1), Amount { count: THREADS, bytes: 1000 * THREADS })
    );
    assert_eq!(
        (recording.device(0).unwrap().live_bytes, recording.misuses.records().count()),
        (1000 * THREADS, 0)
    );
}

#[test]
fn the_peak_and_its_holders_are_exact() {
    let (tracker, together, turn) = (&new_tracker(), Barrier::new(THREADS as usize), Mutex::new(()));
    on_all_threads(tracker, |worker| {
        let churn = |stack| {
            for _ in 0..100 {
                worker.create(worker.address(0), 100, stack, 0);
                worker.end(worker.address(0));
            }
        };
        churn(1);
        worker.create(worker.address(1), 101, 2, 0);
        together.wait();
        worker.end(worker.address(1));
        together.wait();
        churn(3);
        together.wait();
        // Each shard has its own most, which together are far above the peak.
        let _alone = turn.lock().unwrap();
        worker.create(worker.address(2), 101 * THREADS, 4, 0);
        worker.end(worker.address(2));
    });
    let recording = read(tracker);
    let device = recording.device(0).unwrap();
    assert_eq!((device.peak_bytes, device.live_bytes), (101 * THREADS, 0));
    let holders = recording.sites.records().map(|site| (site.place, site.at_peak(device)));
    assert_eq!(
        Vec::from_iter(holders.filter(|(_, held)| held.count > 0)),
        [(place(2), Amount { count: THREADS, bytes: 101 * THREADS })]
    );
}

#[test]
fn a_mark_divides_the_handles_of_every_shard() {
    let (tracker, together, ids) = (&new_tracker(), Barrier::new(THREADS as usize), Mutex::new(Vec::new()));
    on_all_threads(tracker, |worker| {
        let earlier = worker.create(worker.address(0), 1, 1, 0);
        together.wait();
        let mark = tracker.mark();
        let later = worker.create(worker.address(1), 1, 1, 0);
        assert!(earlier <= mark && mark < later);
        ids.lock().unwrap().extend([earlier, later]);
    });
    let ids = std::collections::BTreeSet::from_iter(ids.into_inner().unwrap());
    assert_eq!(ids.len() as u64, 2 * THREADS);
}

#[test]
fn a_thread_leaves_only_a_shard_in_which_it_keeps_waiting_for_another() {
    let (tracker, caller, other) = (&new_tracker(), Caller::new(), Caller::new());
    let mut waits = 0;
    while tracker.shards.is_single() {
        drop(tracker.shards.for_creation(&other));
        drop(tracker.shards.wait_or_move_on(&caller));
        waits += 1;
        assert!(waits < 10);
    }
    assert!(waits > 1);
    drop(tracker.shards.for_creation(&caller));
    let shard = caller.shard.get();
    (0..100).for_each(|_| drop(tracker.shards.wait_or_move_on(&caller)));
    assert_eq!(caller.shard.get(), shard);
}

#[test]
fn one_value_is_a_handle_of_each_issuer_and_counts_once_in_each_layer() {
    let worker = Worker { tracker: &new_tracker(), caller: Caller::new(), number: 0 };
    let (pool, other) =
        (Issuer { layer: Layer(1), ..Issuer::runtime(RuntimeId(0)) }, Issuer::runtime(RuntimeId(1)));
    let nvidia = Device { vendor: Vendor::Nvidia, ordinal: 0 };
    for (issuer, bytes, device) in [
        (Issuer::runtime(RuntimeId(0)), 100, Device::default()),
        (pool, 10, Device::default()),
        (other, 7, nvidia),
    ] {
        let creation =
            Creation { handle: Handle { issuer, ..block(4096) }, bytes, device, ..Creation::default() };
        worker.tracker.acquire(&worker.caller, &creation).unwrap();
    }
    worker.end(Handle { issuer: pool, ..block(4096) });
    let recording = read(worker.tracker);
    let devices = recording
        .devices
        .records()
        .map(|device| (device.vendor, device.layer.0, device.live_bytes, device.peak_bytes));
    assert_eq!(Vec::from_iter(devices), [(0, 0, 100, 100), (0, 1, 0, 10), (1, 0, 7, 7)]);
}
