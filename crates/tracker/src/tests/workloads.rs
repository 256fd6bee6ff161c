//! A seeded family of workloads that do and do not grow. `docs/growth.md` has this test's table.

use std::collections::VecDeque;
use std::fmt::Write;

use hipleak_recording::Place;

use super::{Handle, MIB, MILLISECOND, Program};

const SEEDS: u64 = 100;

struct Run {
    program: Program,
    random: fastrand::Rng,
    site: Place,
    steps: u64,
    step_ns: u64,
    kept: VecDeque<Handle>,
}

impl Run {
    /// From a second to a week, in 200 to 400 steps.
    fn new(seed: u64) -> Run {
        let (program, mut random) = (Program::new(), fastrand::Rng::with_seed(seed));
        let (steps, step_ns) = (random.u64(200..=400), (5 * MILLISECOND) << random.u32(0..19));
        Run { site: program.site("step"), program, random, steps, step_ns, kept: VecDeque::new() }
    }

    /// Steps take from half to one and a half times the usual, and one in a hundred stalls.
    fn each_step(&mut self, mut work: impl FnMut(&mut Run, u64)) {
        for step in 0..self.steps {
            work(self, step);
            let stall = if self.random.u32(0..100) == 0 { 10 } else { 1 };
            self.program.wait(stall * self.random.u64(self.step_ns / 2..self.step_ns * 3 / 2));
        }
    }

    fn keep(&mut self, count: u64) {
        for _ in 0..count {
            self.kept.push_back(self.program.malloc(self.site, self.random.u64(1..=8) * MIB));
        }
    }

    /// Frees the oldest blocks, or makes more, until it keeps so many.
    fn resize(&mut self, count: u64) {
        self.program.free(self.kept.drain(..self.kept.len().saturating_sub(count as usize)));
        self.keep(count - self.kept.len() as u64);
    }

    /// Temporaries from the same site, which last for the step's work.
    fn churn(&mut self, most: u64) {
        let temporaries = self.program.mallocs(self.site, self.random.u64(1..=most), MIB);
        self.program.wait(self.step_ns);
        self.program.free(temporaries);
    }

    fn share_of_steps(&mut self, percent: std::ops::RangeInclusive<u64>) -> u64 {
        self.steps * self.random.u64(percent) / 100
    }

    fn grew(mut self) -> bool {
        self.resize(0);
        self.program.wait(self.step_ns * self.random.u64(0..20));
        !self.program.report().findings.is_empty()
    }
}

fn steady_leak(run: &mut Run) {
    run.each_step(|run, _| run.keep(1));
}

fn random_leak(run: &mut Run) {
    run.each_step(|run, _| {
        let leaks = run.random.u32(0..8) == 0;
        run.keep(leaks.into());
    });
}

fn slow_leak_under_churn(run: &mut Run) {
    run.steps *= 6;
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
        run.site = run.program.site(&format!("handler_{}", run.random.u32(0..200)));
        run.keep(1);
    });
}

fn load_then_steady_loop(run: &mut Run) {
    let load = run.share_of_steps(5..=60);
    run.each_step(|run, step| if step < load { run.keep(2) } else { run.churn(3) });
}

fn cache_with_a_limit(run: &mut Run) {
    let limit = run.share_of_steps(10..=75);
    run.each_step(|run, step| {
        run.keep(1);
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
        run.keep(1);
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

type Workload = (&'static str, fn(&mut Run));

const GROWING: [Workload; 7] = [
    ("A block kept at each step", steady_leak),
    ("A block kept at random, at one step in eight", random_leak),
    ("A block kept every hundred steps, under churn from the same site", slow_leak_under_churn),
    ("A slow leak after a large load from the same site", leak_after_a_load),
    ("A leak beside a varying number of requests in flight", leak_beside_requests_in_flight),
    ("One block, replaced by ever larger ones", ever_larger_block),
    ("A leak spread over 200 sites with one native caller", leak_over_200_sites),
];

const HEALTHY: [Workload; 9] = [
    ("A load for up to 60% of the run, then a steady loop", load_then_steady_loop),
    ("A cache that reaches its limit by 75% of the run", cache_with_a_limit),
    ("A cache of random keys, which fills ever more slowly", cache_of_random_keys),
    ("A ring of blocks of random sizes", ring),
    ("A sawtooth of two or more teeth", sawtooth),
    ("Two to six phases with different working sets", phases),
    ("A burst, a long computation, and the frees", burst_then_compute),
    ("Rising bursts on a flat floor", rising_bursts_on_a_flat_floor),
    ("A working set that wanders at random", wandering_working_set),
];

/// Returns how many runs gave a finding, and the rows of the manual's table.
fn measure(workloads: &[Workload]) -> (Vec<u64>, String) {
    let mut rows = String::new();
    let found = workloads.iter().map(|(name, workload)| {
        let grows = |&seed: &u64| {
            let mut run = Run::new(seed);
            workload(&mut run);
            run.grew()
        };
        let found = (0..SEEDS).filter(grows).count() as u64;
        writeln!(rows, "| {name} | {found} |").unwrap();
        found
    });
    (found.collect(), rows)
}

fn assert_documented(rows: &str) {
    assert!(include_str!("../../../../docs/growth.md").contains(rows), "docs/growth.md should have:\n{rows}");
}

#[test]
fn growing_workloads_are_found() {
    let (found, rows) = measure(&GROWING);
    assert!(found.iter().all(|&found| 10 * found >= 9 * SEEDS), "{rows}");
    assert_documented(&rows);
}

#[test]
fn healthy_workloads_stay_silent() {
    let (found, rows) = measure(&HEALTHY);
    assert!(found.iter().all(|&found| 20 * found <= SEEDS), "{rows}");
    assert_documented(&rows);
}
