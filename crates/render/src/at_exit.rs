//! What a bare preload prints when the program exits.

use std::path::Path;

use hipleak_analysis::in_process;
use hipleak_recording::Recording;
use hipleak_recording::options::Options;
use hipleak_report::Verdict;
use hipleak_report::wording::{command_line, path_word};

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
    let report = in_process::judge(recording, Vec::new(), options);
    let has_news = report.ran_out_of_memory() || !report.findings.is_empty() || !report.incomplete.is_empty();
    let report_command = path.map(report_command);
    let options = TextOptions { all: false, color: text::wants_color(color), report_command };
    let text = if has_news { text::to_string(&report, &options) } else { String::new() };
    ExitReport { text, verdict: report.verdict, worth_keeping: has_news }
}

pub fn report_command(recording: &Path) -> String {
    command_line(&["hipleak", "report", &path_word(recording)])
}
