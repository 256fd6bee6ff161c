//! Baselines: the findings that a project has accepted, and how much of each.

mod checks;
mod claims;
mod file;

use std::collections::{BTreeMap, BTreeSet};

use hipleak_report::{Comparison, Entry, Finding, FindingType, Grown, ProcessSummary, Report, Standing};

use self::claims::{Claim, Claims};

/// Sizes vary a little with inputs and libraries, so bytes may grow by a quarter and a page.
const SLACK_DIVISOR: u64 = 4;
const SLACK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    /// A count for each finding's `id`.
    First = 1,
    /// A count and a size for the start of each route.
    Second = 2,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    version: Version,
    id: String,
    place: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    name: String,
    entries: BTreeMap<Key, Entry>,
}

/// What a report has under each key, and the keys of each of its findings.
struct AmountsByKey {
    entries: BTreeMap<Key, Entry>,
    keys: Vec<BTreeSet<Key>>,
}

impl Baseline {
    /// What a judged report would have the project accept. A `held` handle may be no leak at all.
    pub fn of(report: &Report) -> Baseline {
        let accepted = |finding: &&Finding| {
            !finding.suppressed && (finding.finding_type != FindingType::Held || finding.is_sustained())
        };
        let tally_under = |keys: Baseline| {
            let findings = report.findings.iter().filter(accepted);
            let entries = keys.tally(Version::Second, findings, &report.processes).entries;
            Baseline { name: String::new(), entries }
        };
        // One key may start another, so the figures go where a later comparison will look for them.
        tally_under(tally_under(Baseline::default()))
    }

    /// Of two entries for one thing, the larger figures stand.
    pub fn extend(&mut self, other: Baseline) {
        other.entries.into_iter().for_each(|(key, entry)| raise(&mut self.entries, key, entry));
    }

    /// Its file's path.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values()
    }

    /// Also sets the standing of each finding that is not suppressed.
    pub(super) fn compare(&self, findings: &mut [Finding], processes: &[ProcessSummary]) -> Comparison {
        let has = |version| self.entries.keys().any(|key| key.version == version);
        let outdated = has(Version::First);
        let versions = [(Version::Second, has(Version::Second) || !outdated), (Version::First, outdated)];
        let versions = || versions.iter().filter(|(_, is_used)| *is_used).map(|&(version, _)| version);
        let tally = |suppressed: bool| -> Vec<_> {
            let findings = || findings.iter().filter(|finding| finding.suppressed == suppressed);
            versions().map(|version| self.tally(version, findings(), processes)).collect()
        };
        let (open, hidden) = (tally(false), tally(true));

        let mut shown = BTreeMap::new();
        for (number, finding) in findings.iter_mut().filter(|finding| !finding.suppressed).enumerate() {
            let standing = |tallied: &AmountsByKey| {
                let standings =
                    tallied.keys[number].iter().map(|key| self.standing(key, &tallied.entries[key]));
                standings.max_by_key(|&standing| severity(standing)).unwrap_or(Standing::New)
            };
            let Some(best) = open.iter().min_by_key(|tallied| severity(standing(tallied))) else { continue };
            finding.baseline = Some(standing(best));
            finding.parts.iter_mut().for_each(|part| part.baseline = finding.baseline);
            shown.extend(best.keys[number].iter().map(|key| (key, &best.entries[key])));
        }

        let mut comparison = Comparison { file: self.name.clone(), outdated, ..Comparison::default() };
        for (key, now) in shown.into_iter().map(|(key, now)| (key, now.clone())) {
            match self.standing(key, &now) {
                Standing::New => comparison.new.push(now),
                Standing::Known => comparison.known.push(now),
                Standing::Grown => comparison.grown.push(Grown {
                    now,
                    baseline_count: self.entries[key].count,
                    baseline_bytes: (key.version != Version::First).then_some(self.entries[key].bytes),
                }),
            }
        }
        let is_seen = |key| open.iter().chain(&hidden).any(|tallied| tallied.entries.contains_key(key));
        comparison
            .fixed
            .extend(self.entries.iter().filter(|(key, _)| !is_seen(*key)).map(|(_, entry)| entry.clone()));
        comparison
    }

    /// A new test raises only its process's figure, and another shard or order of tests only a test's.
    fn standing(&self, key: &Key, now: &Entry) -> Standing {
        let Some(known) = self.entries.get(key) else { return Standing::New };
        let is_larger = |now: u64, known: u64| {
            now > known.saturating_add(known / SLACK_DIVISOR).saturating_add(SLACK_BYTES)
        };
        let has_grown = match key.version {
            Version::First => now.count > known.count,
            Version::Second => {
                now.count > known.count && now.count_in_test > known.count_in_test
                    || is_larger(now.bytes, known.bytes) && is_larger(now.bytes_in_test, known.bytes_in_test)
            }
        };
        if has_grown { Standing::Grown } else { Standing::Known }
    }

    /// What shares a key is summed, since another build may split or join its sites.
    fn tally<'a>(
        &self,
        version: Version,
        findings: impl Iterator<Item = &'a Finding>,
        processes: &[ProcessSummary],
    ) -> AmountsByKey {
        let mut tallied = AmountsByKey { entries: BTreeMap::new(), keys: Vec::new() };
        let mut claims = Claims::new(version, processes);
        let mut sums = BTreeMap::<_, (Amount, BTreeMap<_, Amount>)>::new();
        for finding in findings {
            let mut keys = BTreeSet::new();
            for claim in claims.of(finding) {
                let key = self.key_for(&claim).unwrap_or(&claim.key);
                let (total, tests) = sums.entry((key.clone(), claim.process)).or_default();
                let mut entry = Entry { id: key.id.clone(), place: key.place.clone(), ..Entry::default() };
                for (test, amount) in claim.shares {
                    let in_test = tests.entry(test).or_default();
                    in_test.add(amount);
                    entry.count_in_test = entry.count_in_test.max(in_test.count);
                    entry.bytes_in_test = entry.bytes_in_test.max(in_test.bytes);
                }
                total.add(claim.total);
                (entry.count, entry.bytes, entry.description) = (total.count, total.bytes, claim.description);
                raise(&mut tallied.entries, key.clone(), entry);
                keys.insert(key.clone());
            }
            tallied.keys.push(keys);
        }
        tallied
    }

    /// The entry with the longest start of the claim's route. A program may have been renamed, or its
    /// source file, but not both.
    fn key_for(&self, claim: &Claim) -> Option<&Key> {
        let likeness = |key: &Key| match &key.place {
            Some(place) if *place == claim.place => 3,
            Some(place) => {
                let mut pairs = place.split(':').zip(claim.place.split(':'));
                u8::from(pairs.any(|(one, other)| one == other && !one.is_empty()))
            }
            None => 2,
        };
        claim.ids.iter().rev().find_map(|id| {
            let first = Key { version: claim.key.version, id: id.clone(), place: None };
            let entries = self.entries.range(&first..);
            let entries = entries.take_while(|(key, _)| (key.version, &key.id) == (first.version, id));
            let fitting = entries.filter(|(key, _)| likeness(key) > 0);
            fitting.max_by_key(|(key, entry)| (likeness(key), entry.bytes)).map(|(key, _)| key)
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Amount {
    count: u64,
    bytes: u64,
}

impl Amount {
    fn add(&mut self, other: Amount) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

fn raise(entries: &mut BTreeMap<Key, Entry>, key: Key, entry: Entry) {
    let Some(known) = entries.get_mut(&key) else { return drop(entries.insert(key, entry)) };
    (known.count, known.bytes) = (known.count.max(entry.count), known.bytes.max(entry.bytes));
    known.count_in_test = known.count_in_test.max(entry.count_in_test);
    known.bytes_in_test = known.bytes_in_test.max(entry.bytes_in_test);
}

fn severity(standing: Standing) -> u8 {
    match standing {
        Standing::Known => 0,
        Standing::Grown => 1,
        Standing::New => 2,
    }
}
