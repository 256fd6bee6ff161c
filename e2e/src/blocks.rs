//! For tests of the programs in `test-apps/frameworks`.

use std::fs;

use serde_json::Value;

use crate::{Finding, Outcome, Report, repository};

/// The number of the line of that program which ends in the comment.
#[track_caller]
pub fn marked_line(file: &str, comment: &str) -> u64 {
    let text = fs::read_to_string(repository().join("test-apps/frameworks").join(file)).expect("the program");
    text.lines().position(|line| line.ends_with(comment)).expect("a line with that comment") as u64 + 1
}

/// Of a finding, a holder or a failure.
#[track_caller]
pub fn culprit_line(site: &Value) -> u64 {
    let frame = &site["stack"][site["culprit"].as_u64().expect("a culprit") as usize];
    frame["line"].as_u64().unwrap_or_else(|| panic!("no line in {frame}"))
}

impl Report {
    /// The one finding that is not suppressed.
    #[track_caller]
    pub fn only_open(&self) -> Finding<'_> {
        let mut open = self.findings();
        open.retain(|finding| finding["suppressed"] == false);
        assert_eq!(open.len(), 1, "{self}");
        open[0]
    }
}

impl Outcome {
    /// At each point that `points.py` kept, the report has the framework's own figures.
    #[track_caller]
    pub fn assert_counted_alike(&self, points: &[&str]) -> &Self {
        for point in points {
            let expected: Value = self.folder.read(&format!("points/{point}.json")).parse().expect("JSON");
            let report =
                self.folder.hipleak(["report", "--format", "json", &format!("points/{point}.copy")]).report();
            let mut pools = report.process()["allocators"].as_array().expect("allocators").iter();
            let pool = pools.find(|pool| pool["device"] == 0).expect("a pool on device 0");
            for (figure, value) in expected.as_object().expect("figures") {
                assert_eq!(pool[figure], *value, "{figure} at {point}: {self}");
            }
        }
        self
    }
}
