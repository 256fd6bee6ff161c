//! Builds one report from any number of recordings and stored reports, one at a time.

use std::collections::BTreeSet;

use super::{Findings, Occurrence, ProcessSummary, Report, SCHEMA};
use crate::classify::{self, wording};
use crate::recording::Recording;
use crate::symbolize::{SymbolOptions, Symbolizer};

pub struct Builder {
    symbolizer: Symbolizer,
    processes: Vec<ProcessSummary>,
    findings: Findings,
    gaps: Vec<String>,
    remarks: BTreeSet<String>,
}

impl Builder {
    pub fn new(options: SymbolOptions) -> Builder {
        Builder {
            symbolizer: Symbolizer::new(options),
            processes: Vec::new(),
            findings: Findings::default(),
            gaps: Vec::new(),
            remarks: BTreeSet::new(),
        }
    }

    /// Returns the process's summary, for what only the caller knows.
    pub fn add_recording(&mut self, recording: &Recording) -> &mut ProcessSummary {
        let case = classify::classify(recording, &mut self.symbolizer);
        let process = self.processes.len();
        for mut finding in case.findings.into_unsorted() {
            finding.occurrences = vec![Occurrence { process, count: finding.count, bytes: finding.bytes }];
            self.findings.add(finding);
        }
        self.gaps.extend(case.gaps);
        self.remarks.extend(case.remarks);
        self.processes.push(case.process);
        &mut self.processes[process]
    }

    /// Takes in a stored report's facts. Its verdicts are for the gate to give anew.
    pub fn add_report(&mut self, mut report: Report) {
        crate::gate::forget(&mut report);
        let first_process = self.processes.len();
        for mut finding in report.findings {
            for occurrence in &mut finding.occurrences {
                occurrence.process += first_process;
            }
            self.findings.add(finding);
        }
        self.processes.extend(report.processes);
        self.gaps.extend(report.incomplete);
        self.remarks.extend(report.remarks);
    }

    /// Something that we did not see, as a sentence for the user.
    pub fn add_gap(&mut self, reason: String) {
        self.gaps.push(reason);
    }

    pub fn add_remark(&mut self, text: String) {
        self.remarks.insert(text);
    }

    /// Says how a process ended, which only its parent knows. After an `exec`, several recordings
    /// have one pid, and each gets the ending.
    pub fn set_ending(&mut self, pid: u32, exit_code: Option<i32>, signal: Option<i32>) {
        for process in self.processes.iter_mut().filter(|process| process.pid == pid) {
            (process.exit_code, process.signal) = (exit_code, signal);
        }
    }

    pub fn processes(&self) -> &[ProcessSummary] {
        &self.processes
    }

    /// Leaves `suppressed`, `fails` and `verdict` to the gate.
    pub fn finish(self) -> Report {
        self.finish_keeping_symbols().0
    }

    /// For a format that goes back to the recordings, and should not look their names up again.
    pub fn finish_keeping_symbols(mut self) -> (Report, Symbolizer) {
        let mut findings = self.findings.into_sorted();
        for finding in &mut findings {
            if let Some(summary) = wording::summary(finding) {
                finding.summary = summary;
            }
        }
        self.remarks.extend(self.symbolizer.remarks().iter().cloned());
        let mut seen = BTreeSet::new();
        self.gaps.retain(|gap| seen.insert(gap.clone()));
        let report = Report {
            schema: SCHEMA,
            incomplete: self.gaps,
            remarks: self.remarks.into_iter().collect(),
            processes: self.processes,
            findings,
            ..Report::default()
        };
        (report, self.symbolizer)
    }
}
