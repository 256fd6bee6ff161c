//! The program around a shape: a start-up, a loop with pauses, epochs and evaluation, and a teardown.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use hipleak_recording::{Effort, Place};
use hipleak_report::Report;

use crate::Handle;
use crate::tests::{MIB, MILLISECOND, Program};

pub(super) struct Run {
    pub(super) program: Program,
    pub random: fastrand::Rng,
    /// Where the shape's blocks are made.
    pub site: Place,
    pub steps: u64,
    pub kept: VecDeque<Handle>,
    weights: Vec<Handle>,
    step_ns: u64,
    /// In each step. There is at least one of either.
    launches: u64,
    temporaries: u64,
    epochs: u64,
    /// In percent of an epoch's steps.
    evaluation: u64,
}

impl Run {
    /// From a second to a week, in 200 to 400 steps, after a start-up that may have been most of it.
    pub fn new(seed: u64) -> Run {
        let (program, mut random) = (Program::new(), fastrand::Rng::with_seed(seed));
        let temporaries = random.u64(0..=3);
        let mut run = Run {
            site: program.site_through(0x2000, "shape"),
            steps: random.u64(200..=400),
            kept: VecDeque::new(),
            weights: Vec::new(),
            step_ns: (5 * MILLISECOND) << random.u32(0..19),
            launches: random.u64(u64::from(temporaries == 0)..=20),
            temporaries,
            epochs: random.u64(1..=8),
            evaluation: random.u64(0..=2) * 10,
            program,
            random,
        };
        let tensors = run.random.u64(1..=80);
        run.load("load_weights", tensors, false);
        if run.random.bool() {
            let trials = run.random.u64(0..3000);
            run.launch(trials);
        }
        run.program.wait(run.step_ns * run.random.u64(0..2000));
        run
    }

    /// Tensors of many sizes, each copied in, or else staged and converted by a kernel.
    pub fn load(&mut self, function: &str, tensors: u64, converts: bool) {
        let (site, staging) =
            (self.program.site(function), self.program.site(&format!("{function}_staging")));
        for _ in 0..tensors {
            let bytes = MIB << self.random.u32(0..4);
            self.weights.push(self.program.malloc(site, bytes));
            let staged = converts.then(|| self.program.malloc(staging, bytes));
            self.program.work(Effort::Copy);
            self.launch(converts.into());
            self.program.free(staged);
            self.program.wait(self.step_ns);
        }
    }

    pub fn launch(&self, count: u64) {
        (0..count).for_each(|_| self.program.work(Effort::Launch));
    }

    /// It takes from half to one and a half times the usual, and one in a hundred pauses for long.
    pub fn step(&mut self, phase: &str) {
        let make = |number| self.program.malloc(self.program.site(&format!("{phase}_{number}")), 64 * MIB);
        let temporaries: Vec<_> = (0..self.temporaries).map(make).collect();
        self.launch(self.launches);
        self.program.free(temporaries);
        let pause = if self.random.u32(0..100) == 0 { 300 } else { 1 };
        self.program.wait(pause * self.random.u64(self.step_ns / 2..self.step_ns * 3 / 2));
    }

    /// The main loop. The shape has its turn in each step, and none in the evaluations.
    pub fn each_step(&mut self, mut shape: impl FnMut(&mut Run, u64)) {
        let epoch = self.steps.div_ceil(self.epochs);
        for step in 0..self.steps {
            self.step("train");
            shape(self, step);
            if (step + 1) % epoch == 0 || step + 1 == self.steps {
                (0..epoch * self.evaluation / 100).for_each(|_| self.step("evaluate"));
            }
        }
    }

    pub fn keep(&mut self, count: u64) {
        self.kept.extend(self.program.mallocs(self.site, count, MIB));
    }

    pub fn keep_of_any_size(&mut self) {
        self.kept.push_back(self.program.malloc(self.site, self.random.u64(1..=8) * MIB));
    }

    /// Frees the oldest blocks, or makes more, until it keeps so many.
    pub fn resize(&mut self, count: u64) {
        self.program.free(self.kept.drain(..self.kept.len().saturating_sub(count as usize)));
        (self.kept.len() as u64..count).for_each(|_| self.keep_of_any_size());
    }

    /// Temporaries from the shape's own site.
    pub fn churn(&mut self, most: u64) {
        let temporaries = self.program.mallocs(self.site, self.random.u64(1..=most), MIB);
        self.launch(1);
        self.program.free(temporaries);
    }

    pub fn one_in(&mut self, cases: u32) -> bool {
        self.random.u32(0..cases) == 0
    }

    pub fn share_of_steps(&mut self, percent: RangeInclusive<u64>) -> u64 {
        self.steps * self.random.u64(percent) / 100
    }

    pub fn finish(mut self) -> Report {
        self.program.wait(self.step_ns * self.random.u64(0..2000));
        self.resize(0);
        self.program.free(self.weights);
        self.program.report()
    }
}
