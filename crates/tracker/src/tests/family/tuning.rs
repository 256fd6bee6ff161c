//! The shapes on which the rule's thresholds are chosen.

use std::collections::VecDeque;

use super::{Run, Shape};
use crate::tests::MIB;

pub const GROWING: [Shape; 9] = [
    ("A block kept at each step", |run| run.each_step(|run, _| run.keep(1))),
    ("A block kept at random, at one step in eight", random_leak),
    ("A block kept every hundred steps, under churn from the same site", slow_leak_under_churn),
    ("A slow leak after a large load from the same site", leak_after_a_load),
    ("A leak beside a varying number of requests in flight", leak_beside_requests_in_flight),
    ("One block, replaced by ever larger ones", ever_larger_block),
    ("A leak spread over 200 sites with one native caller", leak_over_200_sites),
    ("A leak in the last tenth of the loop", leak_in_the_last_tenth),
    ("One block kept in each of five epochs", leak_in_five_epochs),
];

pub const HEALTHY: [Shape; 11] = [
    ("A load from one site, then a loop that churns there", load_then_steady_loop),
    ("A cache that reaches its limit by 75% of the loop", cache_with_a_limit),
    ("A cache of random keys, which fills ever more slowly", cache_of_random_keys),
    ("A ring of blocks of random sizes", ring),
    ("A sawtooth of two or more teeth", sawtooth),
    ("Two to six phases with different working sets", phases),
    ("A burst, a long computation, and the frees", burst_then_compute),
    ("Rising bursts on a flat floor", rising_bursts_on_a_flat_floor),
    ("A working set that wanders at random", wandering_working_set),
    ("A second model, loaded in mid-run", second_model),
    ("A long load that converts each tensor, and a short loop", converting_load),
];

fn random_leak(run: &mut Run) {
    run.each_step(|run, _| {
        let leaks = run.one_in(8);
        run.keep(leaks.into());
    });
}

fn slow_leak_under_churn(run: &mut Run) {
    run.steps *= 4;
    run.each_step(|run, step| {
        run.churn(3);
        run.keep((step % 100 == 0).into());
    });
}

fn leak_after_a_load(run: &mut Run) {
    let load = run.share_of_steps(5..=30);
    run.each_step(|run, step| run.keep(if step < load { 5 } else { (step % 4 == 0).into() }));
}

fn leak_beside_requests_in_flight(run: &mut Run) {
    let mut requests = VecDeque::new();
    run.each_step(|run, step| {
        requests.extend(run.program.mallocs(run.site, run.random.u64(0..=2), MIB));
        let done = requests.len().saturating_sub(run.random.usize(5..25));
        run.program.free(requests.drain(..done.min(3)));
        run.keep((step % 5 == 0).into());
    });
    run.kept.extend(requests);
}

fn ever_larger_block(run: &mut Run) {
    let frees_first = run.random.bool();
    run.each_step(|run, step| {
        run.resize((!frees_first && step > 0).into());
        run.kept.push_back(run.program.malloc(run.site, MIB + step * MIB / 64));
        run.resize(1);
    });
}

fn leak_over_200_sites(run: &mut Run) {
    run.each_step(|run, _| {
        run.site = run.program.site_through(0x2000, &format!("handler_{}", run.random.u32(0..200)));
        run.keep(1);
    });
}

fn leak_in_the_last_tenth(run: &mut Run) {
    run.each_step(|run, step| if step < run.steps * 9 / 10 { run.churn(2) } else { run.keep(1) });
}

fn leak_in_five_epochs(run: &mut Run) {
    let epoch = run.steps / 5;
    run.each_step(|run, step| run.keep((step % epoch == epoch - 1).into()));
}

fn load_then_steady_loop(run: &mut Run) {
    let load = run.share_of_steps(5..=60);
    run.each_step(|run, step| if step < load { run.keep(2) } else { run.churn(3) });
}

fn cache_with_a_limit(run: &mut Run) {
    let (limit, evicts) = (run.share_of_steps(10..=75), run.random.bool());
    run.each_step(|run, step| {
        run.keep(evicts.into());
        run.resize(limit.min(step + 1));
    });
}

fn cache_of_random_keys(run: &mut Run) {
    let keys = run.share_of_steps(10..=30);
    run.each_step(|run, _| {
        let misses = run.random.u64(0..keys) >= run.kept.len() as u64;
        run.keep(misses.into());
    });
}

fn ring(run: &mut Run) {
    let size = run.random.u64(2..=64);
    run.each_step(|run, _| {
        run.keep_of_any_size();
        run.resize(size);
    });
}

fn sawtooth(run: &mut Run) {
    let period = run.share_of_steps(3..=50);
    run.each_step(|run, step| run.resize(step % period));
}

fn phases(run: &mut Run) {
    let length = run.share_of_steps(17..=50);
    run.each_step(|run, step| {
        if step % length == 0 {
            let working_set = run.random.u64(1..100);
            run.resize(working_set);
        }
    });
}

fn burst_then_compute(run: &mut Run) {
    let burst = run.share_of_steps(1..=30);
    run.each_step(|run, step| run.keep(if step < burst { 3 } else { 0 }));
}

fn rising_bursts_on_a_flat_floor(run: &mut Run) {
    run.each_step(|run, step| {
        run.resize(if step % 20 == 0 { step / 4 } else { 8 });
        run.resize(8);
    });
}

fn wandering_working_set(run: &mut Run) {
    let mut size = 30u64;
    run.each_step(|run, _| {
        size = (size + run.random.u64(0..=4)).saturating_sub(2).min(60);
        run.resize(size);
    });
}

fn second_model(run: &mut Run) {
    let (when, tensors) = (run.share_of_steps(20..=90), run.random.u64(50..=300));
    let (function, converts) =
        (if run.random.bool() { "load_weights" } else { "load_second" }, run.random.bool());
    run.each_step(|run, step| run.load(function, if step == when { tensors } else { 0 }, converts));
}

fn converting_load(run: &mut Run) {
    let tensors = run.random.u64(100..=500);
    run.load("convert_weights", tensors, true);
    run.steps /= 8;
    run.each_step(|_, _| {});
}
