//! The gate: which findings count, which of them fail, and the verdict.

mod outcome;

use std::collections::BTreeSet;

pub use outcome::*;

use crate::report::{FindingType, Report, Verdict};

const NO_HIP: &str = "No HIP call was seen. Likely causes: the tests were skipped or found no GPU; the \
    launcher dropped LD_PRELOAD or HIPLEAK_OPTIONS (lit, tox, sudo, env -i, a container, another host); \
    HIP is linked statically. Pass --allow-no-hip if this is expected.";

const HELD: &str = "Some handles are held by a process that did not run its exit handlers (a signal, \
    _exit or exec, or it is still running), so they may or may not be leaks. Pass --allow-held to accept \
    them, or add held to --fail-on.";

#[derive(Clone, Debug)]
pub struct Gate {
    pub fail_on: BTreeSet<FindingType>,
    pub allow_no_hip: bool,
    pub allow_held: bool,
}

impl Default for Gate {
    fn default() -> Gate {
        use FindingType::{Dangling, Leak, Misuse, Retained};
        Gate { fail_on: [Leak, Dangling, Misuse, Retained].into(), allow_no_hip: false, allow_held: false }
    }
}

impl Gate {
    /// Replaces whatever an earlier gate decided about the report.
    pub fn judge(&self, report: &mut Report) {
        let earlier = std::mem::take(&mut report.gate);
        report.incomplete.retain(|reason| !earlier.incomplete.contains(reason));
        for finding in &mut report.findings {
            finding.suppressed = false;
            finding.fails = self.fail_on.contains(&finding.finding_type);
        }
        if report.processes.is_empty() && !self.allow_no_hip {
            report.gate.incomplete.push(NO_HIP.into());
        }
        let held = report.findings.iter().any(|f| f.finding_type == FindingType::Held && !f.suppressed);
        if held && !self.allow_held {
            report.gate.incomplete.push(HELD.into());
        }
        report.incomplete.extend_from_slice(&report.gate.incomplete);
        report.verdict = if report.findings.iter().any(|finding| finding.fails) {
            Verdict::Findings
        } else if report.incomplete.is_empty() {
            Verdict::Clean
        } else {
            Verdict::Incomplete
        };
    }
}

impl Verdict {
    /// The exit status of `run` and `check`.
    pub fn exit_status(self) -> u8 {
        match self {
            Verdict::Clean => 0,
            Verdict::Findings => 23,
            Verdict::Incomplete => 24,
        }
    }
}
