//! What a bare preload prints when the program exits.

use std::path::Path;

use hipleak_analysis::Builder;
use hipleak_analysis::gate::{Gate, Suppressions};
use hipleak_recording::Recording;
use hipleak_recording::options::Options;
use hipleak_report::Verdict;
use hipleak_symbols::SymbolOptions;

use crate::text::{self, TextOptions};

pub struct ExitReport {
    /// Empty when there is no finding and no gap.
    pub text: String,
    pub verdict: Verdict,
    /// Whether the recording shows a finding of any type, suppressed or not, or a gap.
    pub worth_keeping: bool,
}

/// `path` is None where the recording has no file that the user could report on later.
pub fn report(recording: &Recording, path: Option<&Path>, options: &Options, color: bool) -> ExitReport {
    let mut builder = Builder::new(SymbolOptions::default());
    builder.always_describe_usage = false;
    builder.add_recording(recording);
    let mut gate = Gate::default();
    match options.suppressions.as_deref().map(Suppressions::read).transpose() {
        Ok(file) => gate.suppressions.extend(file),
        Err(error) => builder.add_gap(format!("The suppressions were not used: {error:#}")),
    }
    let mut report = builder.finish();
    gate.judge(&mut report);
    let mut text = Vec::new();
    let ran_out = report.processes.iter().any(|process| !process.out_of_memory.is_empty());
    let has_news = ran_out || !report.findings.is_empty() || !report.incomplete.is_empty();
    if has_news {
        let command = path.map(|path| {
            hipleak_report::wording::command_line(&["hipleak", "report", &path.to_string_lossy()])
        });
        let options = TextOptions { all: false, color: text::wants_color(color), report_command: command };
        text::render(&report, &options, &mut text).expect("writing to memory cannot fail");
    }
    ExitReport {
        text: String::from_utf8_lossy(&text).into_owned(),
        verdict: report.verdict,
        worth_keeping: has_news,
    }
}
