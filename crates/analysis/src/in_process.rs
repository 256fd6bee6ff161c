//! The pipeline as the watched process runs it on itself: at exit, and when the program asks.

use hipleak_recording::options::Options;
use hipleak_recording::{Check, Recording, State};
use hipleak_report::Report;
use hipleak_symbols::SymbolOptions;

use crate::Builder;
use crate::gate::{Baseline, Gate, Suppressions};

/// `gaps` are those that the recording does not have yet.
pub fn judge(recording: &Recording, gaps: Vec<String>, options: &Options) -> Report {
    let mut builder =
        Builder::new(SymbolOptions { own_code: options.run_own_code.clone(), ..SymbolOptions::default() });
    builder.always_describe_usage = false;
    builder.add_recording(recording);
    gaps.into_iter().for_each(|gap| builder.add_gap(gap));
    // One process of many may well have made nothing.
    let default_sets = Suppressions::of_libraries(!recording.is_excerpt);
    let mut gate = Gate { allow_no_hip: true, default_sets, ..Gate::default() };
    if !options.run_default_suppressions {
        gate.default_sets.clear();
    }
    let own = options.suppressions.iter().filter(|_| options.run.is_none());
    for path in own.chain(&options.run_suppressions) {
        match Suppressions::read(path) {
            Ok(file) => gate.suppressions.push(file),
            Err(error) => builder.add_gap(format!("The suppressions were not used: {error:#}")),
        }
    }
    let path = if options.run.is_some() { &options.run_baseline } else { &options.baseline };
    match path.as_deref().map(Baseline::read).transpose() {
        Ok(baseline) => gate.baseline = baseline,
        Err(error) => builder.add_gap(format!("The baseline was not used: {error:#}")),
    }
    let mut report = builder.finish();
    gate.judge(&mut report);
    // One process reaches few of a project's known findings.
    report.gate.baseline.iter_mut().for_each(|comparison| comparison.fixed.clear());
    report
}

/// Judges the handles that were made between two marks, as if the process had ended.
pub fn judge_between(recording: Recording, check: &Check, gaps: Vec<String>, options: &Options) -> Report {
    let mut recording = recording.into_handles_only();
    let is_tracked = !recording.stopped_tracking();
    recording.narrow(|handle| is_tracked && check.covers(handle.id));
    crate::replacements::excuse(&mut recording, check);
    // The program says that it has had its chance to release them.
    recording.header.state = State::Exited as u32;
    let report = judge(&recording, gaps, options);
    if let Some(folder) = &options.run_checks {
        Baseline::of(&report).leave_in(folder);
    }
    report
}
