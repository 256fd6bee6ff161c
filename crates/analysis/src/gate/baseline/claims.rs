//! What a finding asks of a baseline.

use std::collections::BTreeMap;
use std::rc::Rc;

use hipleak_recording::kind::Kind;
use hipleak_report::wording::escape;
use hipleak_report::{Finding, FindingType, Frame, ProcessSummary, id_frames, id_of_names, named_culprit};

use super::{Amount, Key, Version};
use crate::gate::route::Route;
use crate::gate::suppressions::{CALLED_BY, family};
use crate::library_entry::Entries;
use crate::objects::objects_among;

/// One site's handles, or one library's objects, in one process.
pub(super) struct Claim<'a> {
    /// As it would be written today. Another run may show other wrappers, so any of `ids` can match.
    pub key: Key,
    /// The id of each start of its route, the shortest first.
    pub ids: Rc<[String]>,
    pub place: String,
    pub description: String,
    pub process: Option<usize>,
    pub total: Amount,
    pub shares: Shares<'a>,
}

/// None for what was made outside any test.
type Test<'a> = Option<&'a str>;
type Shares<'a> = Vec<(Test<'a>, Amount)>;

pub(super) struct Claims<'a> {
    version: Version,
    processes: &'a [ProcessSummary],
    entries: Entries,
}

impl Claims<'_> {
    pub fn new(version: Version, processes: &[ProcessSummary]) -> Claims<'_> {
        Claims { version, processes, entries: Entries::default() }
    }

    pub fn of<'a>(&mut self, finding: &'a Finding) -> Vec<Claim<'a>> {
        // Another build of its library may make an object of other parts.
        let is_object = finding.object.as_ref().is_some_and(|object| object.noun.is_some());
        match self.version {
            Version::First => finding.leaves().iter().flat_map(by_id).collect(),
            Version::Second if is_object => self.by_route(finding, true),
            Version::Second => finding.leaves().iter().flat_map(|leaf| self.by_route(leaf, false)).collect(),
        }
    }

    fn by_route<'a>(&mut self, finding: &'a Finding, is_object: bool) -> Vec<Claim<'a>> {
        let mut route = Route::of(&finding.stack, &mut self.entries);
        // Its call is the entry.
        route.entry.take_if(|_| is_object);
        let (kind, call) = (if is_object { Kind::Device } else { finding.kind }, finding.call.as_deref());
        let id = |length| id_of_names(finding.finding_type, kind, call, route.names(length));
        let (ids, length): (Rc<[_]>, _) = ((0..=route.own.len()).map(id).collect(), route.accepted_length());
        let what = if is_object { "object".to_owned() } else { kind.to_string() };
        let (description, has_place) =
            (describe(finding, &what, route.names(length)), route.ends_at_entry_point(named_culprit));
        let claims = shares(finding).into_iter().map(|(process, (total, shares))| {
            let program =
                process.and_then(|process| self.processes.get(process)).map(ProcessSummary::program);
            let place = route.own.last().map(|(_, frame)| place(program, frame)).unwrap_or_default();
            let key = Key {
                version: self.version,
                id: ids[length].clone(),
                place: has_place.then(|| place.clone()),
            };
            // A route without the user's functions is not the start of every other.
            let ids = if route.own.is_empty() { ids.clone() } else { ids[1..].into() };
            Claim { key, ids, place, description: description.clone(), process, total, shares }
        });
        claims.collect()
    }
}

fn by_id(finding: &Finding) -> Vec<Claim<'_>> {
    let names = id_frames(&finding.stack);
    let description =
        describe(finding, &finding.kind.to_string(), names.iter().map(|(name, _)| name.as_str()));
    let claims = shares(finding).into_iter().map(|(process, (total, shares))| Claim {
        key: Key { version: Version::First, id: finding.id.clone(), place: None },
        ids: Rc::default(),
        place: String::new(),
        description: description.clone(),
        process,
        total,
        shares,
    });
    claims.collect()
}

/// For each process, its total and each test's share.
fn shares(finding: &Finding) -> BTreeMap<Option<usize>, (Amount, Shares<'_>)> {
    let mut parts = BTreeMap::<_, (Vec<Amount>, BTreeMap<Test, Vec<Amount>>)>::new();
    for part in finding.leaves() {
        let mut totals = BTreeMap::<_, Amount>::new();
        let whole = part.occurrences.is_empty().then_some((None, part.count, part.bytes));
        let occurrences =
            part.occurrences.iter().map(|share| (Some(share.process), share.count, share.bytes));
        for (process, count, bytes) in occurrences.chain(whole) {
            totals.entry(process).or_default().add(Amount { count, bytes });
        }
        totals.iter().for_each(|(&process, &total)| parts.entry(process).or_default().0.push(total));
        let mut in_tests = BTreeMap::<_, Amount>::new();
        for test in &part.tests {
            let Some(rest) = totals.get_mut(&Some(test.process)) else { continue };
            (rest.count, rest.bytes) =
                (rest.count.saturating_sub(test.count), rest.bytes.saturating_sub(test.bytes));
            let key = (Some(test.process), Some(without_parameters(&test.name)));
            in_tests.entry(key).or_default().add(Amount { count: test.count, bytes: test.bytes });
        }
        in_tests.extend(totals.into_iter().map(|(process, rest)| ((process, None), rest)));
        for ((process, test), amount) in in_tests {
            parts.entry(process).or_default().1.entry(test).or_default().push(amount);
        }
    }
    // A misuse is the same whatever the size of its block.
    let has_size = finding.finding_type != FindingType::Misuse;
    let join = |amounts: Vec<Amount>| {
        let counts: Vec<_> = amounts.iter().map(|amount| amount.count).filter(|&count| count > 0).collect();
        let bytes =
            amounts.iter().filter(|_| has_size).map(|amount| amount.bytes).fold(0, u64::saturating_add);
        Amount { count: if counts.is_empty() { 0 } else { objects_among(counts) }, bytes }
    };
    let joined = parts.into_iter().map(|(process, (totals, tests))| {
        (process, (join(totals), tests.into_iter().map(|(test, amounts)| (test, join(amounts))).collect()))
    });
    joined.collect()
}

/// A leak that spreads to more of one test's parameters has grown. pytest puts them in brackets, and
/// GoogleTest after a slash.
fn without_parameters(test: &str) -> &str {
    let end = match test.contains("::") {
        true => test.find('['),
        false => test.find('.').and_then(|dot| Some(dot + test[dot..].find('/')?)),
    };
    &test[..end.unwrap_or(test.len())]
}

/// One word. A script is its own program.
fn place(program: Option<&str>, frame: &Frame) -> String {
    let word = |name: Option<&str>| {
        name.unwrap_or_default().replace(|c: char| !c.is_ascii_graphic() || c == ':', "_")
    };
    let program = if frame.interpreted { frame.file_name() } else { program };
    format!("{}:{}", word(program), word(frame.file_name())).to_ascii_lowercase()
}

/// What the id stands for, and so as stable as the id.
fn describe<'a>(finding: &'a Finding, what: &str, names: impl Iterator<Item = &'a str>) -> String {
    let chain: Vec<_> = finding.call.as_deref().into_iter().chain(names).collect();
    let text = format!("{} {what} {}", family(finding.finding_type), chain.join(CALLED_BY));
    escape(text.trim_end()).into_owned()
}
