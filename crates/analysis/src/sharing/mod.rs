//! Joins the processes' recordings, to find mappings that keep a block which its exporter has freed.

mod rule;

use std::collections::BTreeMap;

use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, Header, Pace, Place, ShareRecord, SiteRecord};
use hipleak_report::wording::duration;
use hipleak_report::{Finding, FindingType, Occurrence, ProcessSummary, Role, site_key};
use rustc_hash::{FxHashMap, FxHashSet};

use self::rule::{Mapping, Work};
use crate::classify::Case;

/// Processes whose clocks say that their machine was started this far apart share no memory.
const SAME_BOOT_NS: u64 = 60_000_000_000;

/// A recording's latest time is from a coarse clock, which is up to this far behind that of its shares.
const COARSE_TICK_NS: u64 = 10_000_000;

/// Times are on `CLOCK_BOOTTIME`, which a machine's processes have in common.
#[derive(Default)]
pub struct Sharing {
    exports: FxHashMap<u64, Vec<ExportedBlock>>,
    /// Each as a finding with nothing but the exporter's part in it.
    export_stories: Vec<Finding>,
    import_sites: Vec<ImportSite>,
    paces: FxHashMap<usize, Pace>,
    /// What was found of mappings in each process alone. It may turn out to be the same cause.
    set_aside: FxHashMap<usize, Vec<Finding>>,
}

struct ExportedBlock {
    process: usize,
    booted_unix_ns: u64,
    block: HandleId,
    bytes: u64,
    exported_ns: u64,
    freed_ns: Option<u64>,
    story: usize,
}

struct ImportSite {
    process: usize,
    booted_unix_ns: u64,
    finding: Finding,
    closing_call: String,
    imports: Vec<Import>,
}

struct Import {
    name: u64,
    opened_ns: u64,
    /// Or else when its process was last seen.
    closed_ns: u64,
    is_closed: bool,
}

impl Sharing {
    pub fn add(&mut self, case: &mut Case, process: usize) {
        let recording = case.recording;
        let Header { started_boot_ns, started_unix_ns, updated_ns, .. } = recording.header;
        let booted_unix_ns = started_unix_ns.wrapping_sub(started_boot_ns);
        let instant = |ns: u64| started_boot_ns.saturating_add(ns);
        let last_shared_ns = recording.shares.records().map(|share| share.shared_ns).max().unwrap_or(0);
        let last_seen_ns = instant(updated_ns.max(last_shared_ns).saturating_add(COARSE_TICK_NS));
        if last_shared_ns > 0 {
            self.paces.insert(process, recording.pace.shifted(started_boot_ns));
        }
        let (mut stories, mut sites) = (FxHashMap::default(), FxHashMap::default());
        for &ShareRecord { handle, name, bytes, shared_ns, ended_ns, ended, site, is_import } in
            recording.shares.records()
        {
            let Some(record) = recording.sites.follow(site) else { continue };
            let (shared_ns, ended_ns) = (instant(shared_ns), (ended_ns != 0).then(|| instant(ended_ns)));
            if record.kind() != Some(Kind::Ipc) && is_import == 0 {
                let story = *stories.entry((site.get(), ended)).or_insert_with(|| {
                    self.export_stories.push(export_story(case, record, ended));
                    self.export_stories.len() - 1
                });
                let (block, exported_ns, freed_ns) = (handle, shared_ns, ended_ns);
                let export =
                    ExportedBlock { process, booted_unix_ns, block, bytes, exported_ns, freed_ns, story };
                self.exports.entry(name).or_default().push(export);
            } else if !record.is_ignored() && (ended_ns.is_some() || !recording.stopped_tracking()) {
                let position = *sites.entry(site.get()).or_insert_with(|| {
                    self.import_sites.push(ImportSite::new(case, record, process, booted_unix_ns));
                    self.import_sites.len() - 1
                });
                let (closed_ns, is_closed) = (ended_ns.unwrap_or(last_seen_ns), ended_ns.is_some());
                self.import_sites[position].imports.push(Import {
                    name,
                    opened_ns: shared_ns,
                    closed_ns,
                    is_closed,
                });
            }
        }
    }

    /// Returns the finding, unless it has to wait for the other processes.
    pub fn set_aside(&mut self, finding: Finding, process: usize) -> Option<Finding> {
        let mut sites = self.import_sites.iter().rev().take_while(|site| site.process == process);
        if finding.finding_type == FindingType::Misuse || !sites.any(|site| site.finding.call == finding.call)
        {
            return Some(finding);
        }
        self.set_aside.entry(process).or_default().push(finding);
        None
    }

    pub fn into_findings(mut self, processes: &[ProcessSummary]) -> Vec<Finding> {
        self.exports.values_mut().for_each(|exports| exports.sort_by_key(|export| export.exported_ns));
        let (mut findings, mut counted) = (Vec::new(), FxHashSet::default());
        for site in std::mem::take(&mut self.import_sites) {
            if let Some((mut dangling, unclosed)) = self.judge(&site, processes, &mut counted) {
                take_over(&mut dangling, unclosed, self.set_aside.entry(site.process).or_default());
                findings.push(dangling);
            }
        }
        findings.extend(BTreeMap::from_iter(self.set_aside).into_values().flatten());
        findings.sort_by_key(|finding| finding.occurrences[0].process);
        findings
    }

    /// The latest before the import, since a name can come again.
    fn export_of(&self, import: &Import, site: &ImportSite) -> Option<&ExportedBlock> {
        let exports = self.exports.get(&import.name)?;
        let earlier = &exports[..exports.partition_point(|export| export.exported_ns <= import.opened_ns)];
        earlier.last().filter(|export| export.booted_unix_ns.abs_diff(site.booted_unix_ns) < SAME_BOOT_NS)
    }

    /// Also returns how many of its mappings were never closed. Several processes may pin one block,
    /// and `counted` gives its bytes to the first.
    fn judge(
        &self,
        site: &ImportSite,
        processes: &[ProcessSummary],
        counted: &mut FxHashSet<(usize, HandleId)>,
    ) -> Option<(Finding, u64)> {
        let pairs = site.imports.iter().filter_map(|import| Some((import, self.export_of(import, site)?)));
        let (pairs, mappings): (Vec<_>, Vec<_>) = pairs
            .filter_map(|(import, export)| {
                let (&Import { opened_ns, closed_ns, .. }, &ExportedBlock { process, bytes, .. }) =
                    (import, export);
                let (freed_ns, calls) = (export.freed_ns?, |process, from_ns, until_ns| {
                    self.paces.get(&process).map_or(0, |pace| pace.calls_between(from_ns, until_ns))
                });
                let work = Work {
                    importers_before: calls(site.process, opened_ns, freed_ns),
                    importers_after: calls(site.process, freed_ns, closed_ns),
                    exporters_after: calls(process, freed_ns, closed_ns),
                };
                let mapping = Mapping { exporter: process, bytes, opened_ns, freed_ns, closed_ns, work };
                Some(((import, export), mapping))
            })
            .unzip();
        let dangling = rule::dangling(&mappings);
        let longest =
            &mappings[*dangling.iter().max_by_key(|&&position| mappings[position].outlived_ns())?];
        let (mut finding, mut stories, mut unclosed) = (site.finding.clone(), FxHashSet::default(), 0);
        for (import, export) in dangling.iter().map(|&position| pairs[position]) {
            finding.count += 1;
            unclosed += u64::from(!import.is_closed);
            if counted.insert((export.process, export.block)) {
                finding.bytes = finding.bytes.saturating_add(export.bytes);
            }
            if stories.insert(export.story) {
                finding.absorb(Finding {
                    stack: finding.stack.clone(),
                    ..self.export_stories[export.story].clone()
                });
            }
        }
        finding.occurrences =
            vec![Occurrence { process: site.process, count: finding.count, bytes: finding.bytes }];
        finding.advice = Some(format!(
            "Call {} on each {} when its exporter frees the block, and take it out of any cache. Until then the \
             VRAM stays allocated: here for up to {} after {} had freed it.",
            site.closing_call,
            if finding.kind == Kind::Ipc { "mapping" } else { "imported handle, and unmap it," },
            duration(longest.outlived_ns()),
            processes[longest.exporter].label()
        ));
        Some((finding, unclosed))
    }
}

impl ImportSite {
    fn new(case: &mut Case, site: &SiteRecord, process: usize, booted_unix_ns: u64) -> ImportSite {
        let kind = site.kind().unwrap_or(Kind::Ipc);
        let mut finding = case.finding(FindingType::Dangling, kind, site.place);
        finding.scopes.extend(case.recording.scopes.get(&site.scope).cloned());
        let closing_call = case.recording.api(site.runtime).releaser(kind, finding.call.as_deref());
        let closing_call = closing_call.unwrap_or("the closing call").to_owned();
        ImportSite { process, booted_unix_ns, finding, closing_call, imports: Vec::new() }
    }
}

fn export_story(case: &mut Case, site: &SiteRecord, freed: Place) -> Finding {
    let mut story = Finding { parent_kind: site.kind(), ..Finding::default() };
    story.devices.extend(site.device());
    case.relate(&mut story, Role::ParentCreated, site.place);
    case.relate(&mut story, Role::ParentReleased, freed);
    story
}

/// One cause is one finding: the site's climb, and its mappings that were never closed, are this one.
fn take_over(dangling: &mut Finding, unclosed: u64, others: &mut Vec<Finding>) {
    others.retain_mut(|other| {
        if other.call != dangling.call || site_key(&other.stack) != site_key(&dangling.stack) {
            return true;
        }
        dangling.growth = dangling.growth.take().or(other.growth.take());
        let left = if other.is_lost() { other.count.saturating_sub(unclosed) } else { 0 };
        (other.bytes, other.count) = (other.bytes / other.count.max(1) * left, left);
        (other.occurrences[0].bytes, other.occurrences[0].count) = (other.bytes, left);
        left > 0
    });
}
