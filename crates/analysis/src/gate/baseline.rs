//! Baselines: the findings that a project has accepted, one id a line.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hipleak_report::wording::escape;
use hipleak_report::{Comparison, Entry, Finding, FindingType, Grown, Report, Standing, id_frames, is_id};

use super::file::{read_text, statements};
use super::suppressions::{CALLED_BY, family};

const MAGIC: &str = "hipleak-baseline";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    name: String,
    entries: BTreeMap<String, Entry>,
}

impl Baseline {
    /// What a judged report would have the project accept. A `held` handle may be no leak at all,
    /// and an id from an edited JSON report may be any text.
    pub fn of(report: &Report) -> Baseline {
        let accepted = |finding: &&Finding| {
            let is_certain = finding.finding_type != FindingType::Held || finding.is_sustained();
            !finding.suppressed && is_certain && is_id(&finding.id)
        };
        Baseline {
            name: String::new(),
            entries: entries_of(report.findings.iter().flat_map(Finding::leaves).filter(accepted)),
        }
    }

    pub fn read(path: &Path) -> Result<Baseline> {
        Baseline::parse(&path.display().to_string(), &read_text(path)?)
    }

    /// The baselines of several shards may simply be concatenated.
    pub fn parse(name: &str, text: &str) -> Result<Baseline> {
        let mut baseline = Baseline { name: name.into(), ..Baseline::default() };
        let mut has_header = false;
        for (number, line) in statements(text) {
            let place = || format!("{name}:{number}");
            let (first, rest) = split_word(line);
            if first.eq_ignore_ascii_case(MAGIC) {
                check_version(rest).with_context(place)?;
                has_header = true;
                continue;
            }
            ensure!(has_header, "{}: not a baseline, which starts with \"{MAGIC} {VERSION}\"", place());
            baseline.extend([parse_entry(first, rest).with_context(place)?]);
        }
        ensure!(has_header, "{name} is empty; make a baseline with --write-baseline");
        Ok(baseline)
    }

    /// An id's largest count stands.
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            if self.entries.get(&entry.id).is_none_or(|earlier| earlier.count < entry.count) {
                self.entries.insert(entry.id.clone(), entry);
            }
        }
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values()
    }

    /// Also sets the standing of each finding that is not suppressed.
    pub(super) fn compare(&self, findings: &mut [Finding]) -> Comparison {
        let mut comparison = Comparison { file: self.name.clone(), ..Comparison::default() };
        let mut standings = BTreeMap::new();
        for (id, now) in entries_of(findings.iter().filter(|finding| !finding.suppressed)) {
            let standing = match self.entries.get(&id) {
                None => {
                    comparison.new.push(now);
                    Standing::New
                }
                Some(known) if now.count > known.count => {
                    comparison.grown.push(Grown { now, baseline_count: known.count });
                    Standing::Grown
                }
                Some(_) => {
                    comparison.known.push(now);
                    Standing::Known
                }
            };
            standings.insert(id, standing);
        }
        let mut unseen = self.entries.clone();
        for finding in findings {
            unseen.remove(&finding.id);
            finding.baseline = standings.get(&finding.id).copied().filter(|_| !finding.suppressed);
        }
        comparison.fixed = unseen.into_values().collect();
        comparison
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{MAGIC} {VERSION}")?;
        writeln!(
            out,
            "# Accepted findings: the id, the largest count in any one process, and a description."
        )?;
        self.entries()
            .try_for_each(|entry| writeln!(out, "{} {} {}", entry.id, entry.count, entry.description))
    }
}

/// Findings that share an id are summed within each process, since another build may split or
/// join their sites.
fn entries_of<'a>(findings: impl Iterator<Item = &'a Finding>) -> BTreeMap<String, Entry> {
    let mut entries = BTreeMap::new();
    let mut sums = BTreeMap::<(&str, Option<usize>), u64>::new();
    for finding in findings {
        let new = || Entry { id: finding.id.clone(), count: 0, description: describe(finding) };
        let entry = entries.entry(finding.id.clone()).or_insert_with(new);
        let shares = finding.occurrences.iter().map(|share| (Some(share.process), share.count));
        for (process, count) in shares.chain(finding.occurrences.is_empty().then_some((None, finding.count)))
        {
            let sum = sums.entry((&finding.id, process)).or_default();
            *sum = sum.saturating_add(count);
            entry.count = entry.count.max(*sum);
        }
    }
    entries
}

/// What the id stands for, and so as stable as the id.
fn describe(finding: &Finding) -> String {
    let names = id_frames(&finding.stack).into_iter().map(|(name, _)| name);
    let chain: Vec<_> = finding.call.iter().cloned().chain(names).collect();
    let text = format!("{} {} {}", family(finding.finding_type), finding.kind, chain.join(CALLED_BY));
    escape(text.trim_end()).into_owned()
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn check_version(text: &str) -> Result<()> {
    match text.parse::<u32>() {
        Ok(1..=VERSION) => Ok(()),
        Ok(newer @ 1..) => bail!("this baseline has version {newer} and needs a newer hipleak"),
        _ => bail!("expected a version number after {MAGIC}"),
    }
}

fn parse_entry(id: &str, rest: &str) -> Result<Entry> {
    let id = id.to_ascii_lowercase();
    ensure!(is_id(&id), "expected an id of 12 hexadecimal digits, not {id:.40?}");
    let (count, description) = split_word(rest);
    let count =
        count.parse().ok().with_context(|| format!("expected a count after the id, not {count:.40?}"))?;
    Ok(Entry { id, count, description: description.into() })
}
