//! The answer to a program's own question: what has it made since a mark, and not released?

use hipleak_analysis::Builder;
use hipleak_analysis::gate::{Gate, Suppressions};
use hipleak_recording::options::Options;
use hipleak_recording::{Recording, State, Trouble};
use hipleak_symbols::SymbolOptions;

use crate::text::{self, TextOptions};

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Clean,
    Leaked { handles: u64, report: String },
    Incomplete { report: String },
}

/// `gaps` are those that the recording does not have yet.
pub fn check(
    recording: Recording,
    (since, until): (u64, u64),
    gaps: Vec<String>,
    options: &Options,
) -> Answer {
    let mut recording = recording.into_handles_only();
    // Once tracking has stopped, what looks live may have been released.
    recording.narrow(since, if recording.troubles().any(Trouble::stops_tracking) { 0 } else { until });
    // The program says that it has had its chance to release them.
    recording.header.state = State::Exited as u32;

    let mut builder = Builder::new(SymbolOptions::default());
    builder.always_describe_usage = false;
    builder.add_recording(&recording);
    gaps.into_iter().for_each(|gap| builder.add_gap(gap));
    let mut gate = Gate::default();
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
    let mut report = builder.finish();
    gate.judge(&mut report);

    let failing = report.findings.iter().filter(|finding| finding.fails);
    let handles = failing.map(|finding| finding.count + finding.children.values().sum::<u64>()).sum();
    if handles == 0 && report.incomplete.is_empty() {
        return Answer::Clean;
    }
    let mut text = Vec::new();
    text::render(&report, &TextOptions::default(), &mut text).expect("writing to memory cannot fail");
    let report = String::from_utf8_lossy(&text).into_owned();
    if handles == 0 { Answer::Incomplete { report } } else { Answer::Leaked { handles, report } }
}
