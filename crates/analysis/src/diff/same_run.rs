//! Compares two states of one run. Ids count up in each process, so the old state's last id
//! tells exactly which handles are newer, whatever their addresses.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, Header, Recording};
use hipleak_report::{Finding, Findings, ProcessSummary, from_culprit, site_key};
use hipleak_symbols::{SymbolOptions, Symbolizer};
use rustc_hash::FxHashMap;

use super::{Change, Diff, Mode, SCHEMA, Total, sort};
use crate::classify::blocks::is_frameworks;
use crate::classify::classify;

/// Equal for all states of one process. Its id would not do: ids repeat, and survive `exec`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(u64, u64);

impl Identity {
    pub fn of(header: &Header) -> Identity {
        Identity(header.started_unix_ns, header.started_boot_ns)
    }
}

/// Without the finding's type, which changes when the process exits.
type Site = (Kind, Option<String>, u64);

fn site(finding: &Finding) -> Site {
    let stack = if is_frameworks(finding) { from_culprit(&finding.stack) } else { &finding.stack };
    (finding.kind, finding.call.clone(), site_key(stack))
}

/// Give it every old recording, and then every new one.
pub struct SameRun {
    symbolizer: Symbolizer,
    /// Each old state's count of changes, and its handles' ids in order.
    old_states: FxHashMap<Identity, (u64, Vec<HandleId>)>,
    /// When the old and the new state were taken.
    unix_ns: [u64; 2],
    totals: FxHashMap<Site, [Total; 2]>,
    made: Findings,
    processes: Vec<ProcessSummary>,
    gaps: BTreeSet<String>,
    remarks: BTreeSet<String>,
}

const OLD: usize = 0;
const NEW: usize = 1;

impl SameRun {
    pub fn new(options: SymbolOptions) -> SameRun {
        SameRun {
            symbolizer: Symbolizer::new(options),
            old_states: FxHashMap::default(),
            unix_ns: [0; 2],
            totals: FxHashMap::default(),
            made: Findings::default(),
            processes: Vec::new(),
            gaps: BTreeSet::new(),
            remarks: BTreeSet::new(),
        }
    }

    pub fn add_old(&mut self, recording: Recording) {
        let mut ids: Vec<_> = recording.handles.records().map(|handle| handle.id).collect();
        ids.sort_unstable();
        self.old_states.insert(Identity::of(&recording.header), (recording.header.changes, ids));
        self.count(&recording.into_handles_only(), OLD);
    }

    pub fn add_new(&mut self, recording: Recording) -> Result<()> {
        let old = self.old_states.get(&Identity::of(&recording.header)).cloned();
        let is_in_order = old.as_ref().is_none_or(|(changes, _)| *changes <= recording.header.changes);
        ensure!(is_in_order, "OLD is later than NEW; give the earlier one first");
        let then_ns = self.unix_ns[OLD].saturating_sub(recording.header.started_unix_ns);
        let mut recording = recording.into_handles_only();
        let summary = self.count(&recording, NEW);
        recording.narrow(|handle| match &old {
            Some((_, ids)) => ids.binary_search(&handle.id).is_err(),
            // It has started since, or was not part of the old state.
            None => handle.created_ns >= then_ns,
        });
        let process = self.processes.len();
        for mut finding in classify(&recording, &mut self.symbolizer).findings.into_unsorted() {
            finding.place_in(process);
            finding.advice = None;
            self.made.add(finding);
        }
        self.processes.push(summary);
        Ok(())
    }

    fn count(&mut self, recording: &Recording, side: usize) -> ProcessSummary {
        let taken = recording.header.started_unix_ns.saturating_add(recording.header.updated_ns);
        self.unix_ns[side] = self.unix_ns[side].max(taken);
        let case = classify(recording, &mut self.symbolizer);
        for finding in case.findings.into_unsorted() {
            self.totals.entry(site(&finding)).or_default()[side].add(Total::of(&finding));
        }
        self.gaps.extend(case.gaps);
        self.remarks.extend(case.remarks);
        case.process
    }

    pub fn finish(mut self) -> Diff {
        let change = |mut finding: Finding| {
            let [old, new] = self.totals.get(&site(&finding)).copied().unwrap_or_default();
            finding.summary = crate::classify::wording::summary(&finding).unwrap_or_default();
            // New views of an older parent count in the parent's total, and have none of their own.
            let new = if new.count < finding.count { Total::of(&finding) } else { new };
            Change { finding, old, new }
        };
        let mut made = self.made.into_unsorted();
        crate::objects::gather_lines(&mut made);
        let mut findings: Vec<_> = made.into_iter().map(change).collect();
        sort(&mut findings);
        self.remarks.extend(self.symbolizer.remarks().iter().cloned());
        Diff {
            schema: SCHEMA,
            mode: Mode::SameRun,
            elapsed_ns: Some(self.unix_ns[NEW].saturating_sub(self.unix_ns[OLD])),
            incomplete: self.gaps.into_iter().collect(),
            remarks: self.remarks.into_iter().collect(),
            processes: self.processes,
            findings,
            reduced: Vec::new(),
        }
    }
}
