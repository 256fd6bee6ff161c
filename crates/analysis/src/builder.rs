//! Builds one report from any number of recordings and stored reports, one at a time.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use hipleak_recording::Location;
use hipleak_recording::Recording;
use hipleak_recording::ranks::RanksSeen;
use hipleak_symbols::{SymbolOptions, Symbolizer};

use crate::classify::{self, wording};
use crate::sharing::Sharing;
use hipleak_report::{FailedCommand, Findings, ProcessSummary, Report, SCHEMA};

/// So that memory does not grow with the number of processes, only those with the largest peaks
/// keep their timelines and all their peak's holders.
const DETAILED_PROCESSES: usize = 32;
const HOLDERS_OF_OTHERS: usize = 3;

/// A report, and what a format needs to go back to its recordings.
pub struct Analysis {
    pub report: Report,
    /// For each of the report's processes, its recording, or None if it came from a JSON report.
    pub recordings: Vec<Option<Location>>,
    pub symbolizer: Symbolizer,
}

pub struct Builder {
    symbolizer: Symbolizer,
    processes: Vec<ProcessSummary>,
    recordings: Vec<Option<Location>>,
    ranks: RanksSeen,
    /// The peak and position of each detailed process.
    detailed: BinaryHeap<Reverse<(u64, usize)>>,
    /// Whether to name the holders of memory in a process that has nothing else to show.
    pub always_describe_usage: bool,
    findings: Findings,
    sharing: Sharing,
    gaps: Vec<String>,
    remarks: BTreeSet<String>,
    runs_without_hip: BTreeSet<String>,
    failed_commands: BTreeSet<FailedCommand>,
    commands_without_hip: BTreeSet<Vec<String>>,
    /// The wait statuses of failed commands, as their recordings have them.
    failed_statuses: BTreeSet<i32>,
}

impl Builder {
    pub fn new(options: SymbolOptions) -> Builder {
        Builder {
            symbolizer: Symbolizer::new(options),
            processes: Vec::new(),
            recordings: Vec::new(),
            ranks: RanksSeen::default(),
            detailed: BinaryHeap::new(),
            always_describe_usage: true,
            findings: Findings::default(),
            sharing: Sharing::default(),
            gaps: Vec::new(),
            remarks: BTreeSet::new(),
            runs_without_hip: BTreeSet::new(),
            failed_commands: BTreeSet::new(),
            commands_without_hip: BTreeSet::new(),
            failed_statuses: BTreeSet::new(),
        }
    }

    /// A recording in a file, which may be one rank of a job.
    pub fn add_stored(&mut self, location: Location) -> Result<()> {
        let recording = location.open()?;
        // Each `hipleak run` records into a folder of its own.
        let run =
            std::path::absolute(&location.path)?.parent().map(|folder| folder.to_string_lossy().into_owned());
        let process = self.processes.len();
        self.ranks.add(&recording.process);
        self.failed_statuses.extend(recording.header.failed_command_status());
        self.add_recording(&recording).run = run;
        self.recordings[process] = Some(location);
        Ok(())
    }

    /// Returns the process's summary, for what only the caller knows.
    pub fn add_recording(&mut self, recording: &Recording) -> &mut ProcessSummary {
        let mut case = classify::classify(recording, &mut self.symbolizer);
        if self.always_describe_usage || case.has_news() {
            classify::describe_usage(&mut case);
        }
        let process = self.processes.len();
        self.sharing.add(&mut case, process);
        for mut finding in case.findings.into_unsorted() {
            finding.place_in(process);
            self.sharing
                .set_aside(finding, process)
                .into_iter()
                .for_each(|finding| self.findings.add(finding));
        }
        self.gaps.extend(case.gaps);
        self.remarks.extend(case.remarks);
        let summary = case.process;
        self.add_process(summary);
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
            for test in &mut finding.tests {
                test.process = test.process.saturating_add(first_process);
            }
            self.findings.add(finding);
        }
        report.processes.into_iter().for_each(|process| self.add_process(process));
        self.gaps.extend(report.incomplete);
        self.remarks.extend(report.remarks);
        self.runs_without_hip.extend(report.runs_without_hip);
        self.failed_commands.extend(report.failed_commands);
        self.commands_without_hip.extend(report.commands_without_hip);
    }

    pub fn processes(&self) -> &[ProcessSummary] {
        &self.processes
    }

    pub fn add_failed_command(&mut self, command: FailedCommand) {
        self.failed_commands.insert(command);
    }

    pub fn add_command_without_hip(&mut self, words: Vec<String>) {
        self.commands_without_hip.insert(words);
    }

    pub fn add_run_without_hip(&mut self, name: String) {
        self.runs_without_hip.insert(name);
    }

    fn add_process(&mut self, process: ProcessSummary) {
        self.detailed.push(Reverse((process.peak_bytes, self.processes.len())));
        self.processes.push(process);
        self.recordings.push(None);
        if self.detailed.len() > DETAILED_PROCESSES
            && let Some(Reverse((_, smallest))) = self.detailed.pop()
        {
            for device in &mut self.processes[smallest].devices {
                device.timeline = None;
                device.peak_holders.truncate(HOLDERS_OF_OTHERS);
                device.peak_holders.shrink_to_fit();
                if let Some(accounting) = &mut device.accounting {
                    accounting.holders.truncate(HOLDERS_OF_OTHERS);
                    accounting.holders.shrink_to_fit();
                }
            }
        }
    }

    /// Something that we did not see, as a sentence for the user.
    pub fn add_gap(&mut self, reason: String) {
        self.gaps.push(reason);
    }

    /// Says how a process ended, which only its parent knows. After an `exec`, several recordings
    /// have one pid, and each gets the ending.
    pub fn set_ending(&mut self, pid: u32, exit_code: Option<i32>, signal: Option<i32>) {
        for process in self.processes.iter_mut().filter(|process| process.pid == pid) {
            (process.exit_code, process.signal) = (exit_code, signal);
        }
    }

    /// Leaves `suppressed`, `fails` and `verdict` to the gate.
    pub fn finish(self) -> Report {
        self.into_analysis().report
    }

    pub fn into_analysis(mut self) -> Analysis {
        self.gaps.extend(self.ranks.gaps());
        self.sharing
            .into_findings(&self.processes)
            .into_iter()
            .for_each(|finding| self.findings.add(finding));
        let mut findings = self.findings.into_unsorted();
        hipleak_report::sort(&mut findings);
        for finding in &mut findings {
            finding.join_tests();
            if let Some(summary) = wording::summary(finding) {
                finding.summary = summary;
            }
        }
        self.remarks.extend(self.symbolizer.remarks().iter().cloned());
        let mut seen = BTreeSet::new();
        self.gaps.retain(|gap| seen.insert(gap.clone()));
        self.runs_without_hip.extend(jobs_without_handles(&self.processes));
        for status in self.failed_statuses.into_iter().map(ExitStatus::from_raw) {
            let (exit_code, signal) = (status.code(), status.signal());
            if !self
                .failed_commands
                .iter()
                .any(|named| (named.exit_code, named.signal) == (exit_code, signal))
            {
                self.failed_commands.insert(FailedCommand { exit_code, signal, ..FailedCommand::default() });
            }
        }
        let mut report = Report {
            schema: SCHEMA,
            incomplete: self.gaps,
            remarks: self.remarks.into_iter().collect(),
            runs_without_hip: self.runs_without_hip,
            failed_commands: self.failed_commands,
            commands_without_hip: self.commands_without_hip,
            processes: self.processes,
            findings,
            ..Report::default()
        };
        if !report.made_handles() {
            report.runs_without_hip.clear();
        }
        Analysis { report, recordings: self.recordings, symbolizer: self.symbolizer }
    }
}

/// No rank can tell this of its whole job, so its folder does not say it.
fn jobs_without_handles(processes: &[ProcessSummary]) -> Vec<String> {
    let folders = |wanted: fn(&ProcessSummary) -> bool| -> BTreeSet<_> {
        processes
            .iter()
            .filter(|process| wanted(process))
            .filter_map(|process| process.run.as_ref())
            .collect()
    };
    let (jobs, busy) = (folders(|process| process.rank.is_some()), folders(ProcessSummary::made_handles));
    jobs.difference(&busy).map(|&folder| folder.clone()).collect()
}

/// Takes out of a stored report each process that is not `wanted`, with its share of the findings.
pub fn keep_processes(report: &mut Report, wanted: &[bool]) {
    crate::gate::forget(report);
    let mut numbers = 0..;
    let numbers: Vec<_> =
        wanted.iter().map(|&is_wanted| is_wanted.then(|| numbers.next()).flatten()).collect();
    let renumber =
        |process: &mut usize| numbers.get(*process).copied().flatten().map(|new| *process = new).is_some();
    report.findings.retain_mut(|finding| {
        let had_shares = !finding.occurrences.is_empty();
        for gone in finding.occurrences.extract_if(.., |share| !renumber(&mut share.process)) {
            finding.count = finding.count.saturating_sub(gone.count);
            finding.bytes = finding.bytes.saturating_sub(gone.bytes);
        }
        finding.tests.retain_mut(|test| renumber(&mut test.process));
        !(had_shares && finding.occurrences.is_empty())
    });
    let mut wanted = wanted.iter();
    report.processes.retain(|_| wanted.next() == Some(&true));
}
