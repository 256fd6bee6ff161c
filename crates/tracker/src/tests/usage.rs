//! Peaks, timelines and failed allocations.

use hipleak_report::{Holding, Verdict};

use super::{MIB, Program, SECOND};

fn outline(holders: &[Holding]) -> Vec<(&str, u64, u64)> {
    holders
        .iter()
        .map(|held| (held.stack[1].function.as_deref().unwrap(), held.count, held.bytes / MIB))
        .collect()
}

#[test]
fn the_peak_names_who_held_memory_then_and_not_who_ever_held_most() {
    let program = Program::new();
    program.free(program.mallocs(program.site("early"), 9, MIB));
    let weights = program.mallocs(program.site("load"), 4, 2 * MIB);
    program.wait(SECOND);
    program.free(program.mallocs(program.site("step"), 3, MIB));
    program.wait(SECOND);
    program.free(weights);
    program.free(program.mallocs(program.site("step"), 10, MIB));
    let report = program.report();
    let device = &report.processes[0].devices[0];
    assert_eq!((device.peak_bytes, device.peak_ns), (11 * MIB, SECOND));
    assert_eq!(outline(&device.peak_holders), [("load", 4, 8), ("step", 3, 3)]);

    let timeline = device.timeline.as_ref().unwrap();
    let middle = (SECOND / timeline.bucket_ns) as usize;
    assert_eq!((timeline.bytes[middle], timeline.most_bytes[middle]), (8 * MIB, 11 * MIB));
    assert_eq!((timeline.sites[0].bytes[middle], timeline.bytes.last()), (8 * MIB, Some(&0)));
}

#[test]
fn retries_of_a_failed_allocation_are_one_entry_with_the_latest_holders() {
    let program = Program::new();
    let weights = program.mallocs(program.site("load"), 4, 8 * MIB);
    let mut cache = program.mallocs(program.site("cache"), 1000, MIB);
    for _ in 0..990 {
        program.free(cache.pop());
        program.run_out(program.site("step"));
    }
    program.free(weights.into_iter().chain(cache));
    let report = program.report();
    assert_eq!(report.verdict, Verdict::Clean);
    let [failure] = report.processes[0].out_of_memory.as_slice() else { panic!("{report:?}") };
    assert_eq!((failure.count, failure.requested_bytes, failure.live_bytes), (990, 512 * MIB, 42 * MIB));
    assert_eq!(outline(&failure.holders), [("load", 4, 32), ("cache", 10, 10)]);
}
