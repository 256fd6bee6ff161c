//! Suppression files: LeakSanitizer's, with more selectors than `leak` and with chains of callers.

use std::path::Path;

use crate::libraries::LIBRARIES;
use anyhow::{Context, Result, bail, ensure};
use hipleak_recording::kind::Kind;
use hipleak_report::{Finding, FindingType, Frame, NAMES_IN_ID, culprit, culprit_frame};
use strum::IntoEnumIterator;

use super::file::{read_text, statements};
use super::route::Route;
use super::rule_index::RuleIndex;
use crate::library_entry::Entries;
use crate::pattern;

/// Between a pattern and one for its place, or for any of its callers.
pub(super) const CALLED_BY: &str = " <- ";

/// Between the steps of a route, none of which may be left out.
const CALLED_DIRECTLY_BY: &str = " <= ";

/// What LeakSanitizer matches in place of a module that it cannot find.
const UNKNOWN_MODULE: &str = "<unknown module>";

#[derive(Clone, Debug)]
pub struct Suppressions {
    /// The file's path, or a default set's name.
    pub name: String,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub line: usize,
    pub text: String,
    finding_type: Option<FindingType>,
    kind: Option<Kind>,
    /// Innermost first.
    patterns: Vec<String>,
    /// They stand for the first steps of a route, one each.
    is_route: bool,
    /// A pool's blocks come through the same functions as its cache, and are the user's.
    spares_blocks: bool,
}

/// A finding that many rules are tried on, so that its frames' stable names are worked out once.
struct Candidate<'a> {
    finding: &'a Finding,
    stable_names: Vec<String>,
    /// Empty unless a rule needs them.
    steps: Vec<Step>,
}

/// Its name, and its name with its file or, where it has no function, its offsets.
type Step = [Option<String>; 2];

impl Candidate<'_> {
    fn new<'a>(finding: &'a Finding, entries: Option<&mut Entries>) -> Candidate<'a> {
        let route = entries.map(|entries| Route::of(&finding.stack, entries));
        let steps = route.map(|route| steps(finding, &route)).unwrap_or_default();
        Candidate { finding, stable_names: finding.stack.iter().map(Frame::stable_name).collect(), steps }
    }

    /// All that a pattern is tried against.
    fn texts(&self) -> impl Iterator<Item = &str> {
        let of_frames = self.finding.stack.iter().flat_map(texts).flatten();
        let others = [self.finding.call.as_deref(), Some(UNKNOWN_MODULE)];
        let names = self.stable_names.iter().chain(self.steps.iter().flatten().flatten());
        of_frames.chain(others).flatten().chain(names.map(String::as_str))
    }
}

/// Rules in the order in which they are tried.
pub(super) struct RuleList<'a> {
    rules: Vec<&'a Rule>,
    index: RuleIndex,
    /// None where no rule is a route.
    entries: Option<Entries>,
}

impl<'a> RuleList<'a> {
    pub(super) fn new(rules: impl Iterator<Item = &'a Rule>) -> RuleList<'a> {
        let rules: Vec<_> = rules.collect();
        let index = RuleIndex::new(&rules.iter().map(|rule| rule.needed_texts()).collect::<Vec<_>>());
        let entries = rules.iter().any(|rule| rule.is_route).then(Entries::default);
        RuleList { rules, index, entries }
    }

    /// The position of the first rule that matches.
    pub(super) fn first_for(&mut self, finding: &Finding) -> Option<usize> {
        let candidate = Candidate::new(finding, self.entries.as_mut());
        self.index.candidates(candidate.texts()).into_iter().find(|&rule| self.rules[rule].takes(&candidate))
    }
}

impl Suppressions {
    pub fn read(path: &Path) -> Result<Suppressions> {
        Suppressions::parse(&path.display().to_string(), &read_text(path)?)
    }

    pub fn parse(name: &str, text: &str) -> Result<Suppressions> {
        let rule = |(line, text)| Rule::parse(line, text).with_context(|| format!("{name}:{line}"));
        Ok(Suppressions { name: name.into(), rules: statements(text).map(rule).collect::<Result<_>>()? })
    }

    /// The process-lifetime caches of well-known libraries.
    pub fn default_sets() -> Vec<Suppressions> {
        Suppressions::of_libraries(true)
    }

    /// Without `at_exit`, for a check of some part of the run.
    pub fn of_libraries(at_exit: bool) -> Vec<Suppressions> {
        let with_caches = LIBRARIES.iter().filter(|library| !library.caches.is_empty());
        with_caches
            .map(|library| {
                let lasting = library.blocks().filter(|blocks| at_exit && !blocks.handles_end_with_python);
                let tensors = lasting.filter_map(|blocks| blocks.as_handles.as_ref());
                let rules =
                    library.caches.iter().cloned().chain(tensors.map(|function| format!("leak:{function}")));
                let mut set = Suppressions::parse(&library.name, &Vec::from_iter(rules).join("\n"))
                    .expect("valid rules");
                set.rules.iter_mut().for_each(|rule| rule.spares_blocks = true);
                set
            })
            .collect()
    }
}

impl Rule {
    fn parse(line: usize, text: &str) -> Result<Rule> {
        let (selector, patterns) = text
            .split_once(':')
            .with_context(|| format!("expected a rule like leak:PATTERN, not {text:.80?}"))?;
        let (finding_type, kind) = parse_selector(selector.trim())?;
        let is_route = patterns.contains(CALLED_DIRECTLY_BY);
        ensure!(!(is_route && patterns.contains(CALLED_BY)), "a rule takes either <- or <=, not both");
        let patterns = patterns.split(if is_route { CALLED_DIRECTLY_BY } else { CALLED_BY });
        let patterns: Vec<String> = patterns.map(|pattern| pattern.trim().into()).collect();
        ensure!(
            !patterns.iter().any(String::is_empty),
            "the pattern is empty; write * if it should match everything"
        );
        Ok(Rule { line, text: text.into(), finding_type, kind, patterns, is_route, spares_blocks: false })
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        self.takes(&Candidate::new(finding, self.is_route.then(Entries::default).as_mut()))
    }

    fn needed_texts(&self) -> Vec<&str> {
        self.patterns.iter().flat_map(|pattern| pattern::literal_parts(pattern)).collect()
    }

    fn takes(&self, candidate: &Candidate) -> bool {
        let finding = candidate.finding;
        let type_fits = match self.finding_type {
            Some(wanted) => family(wanted) == family(finding.finding_type),
            // Only a rule that names growth may hide a climb.
            None => finding.finding_type != FindingType::Growth,
        };
        let is_spared = self.spares_blocks && finding.kind == Kind::Block;
        type_fits
            && self.kind.map_or(!is_spared, |kind| kind == finding.kind)
            && self.matches_stack(candidate)
    }

    fn matches_stack(&self, candidate: &Candidate) -> bool {
        if self.is_route {
            let fits = |(pattern, step): (&String, &Step)| {
                pattern == "*" || step.iter().flatten().any(|text| pattern::matches(pattern, text))
            };
            return self.patterns.len() <= candidate.steps.len()
                && self.patterns.iter().zip(&candidate.steps).all(fits);
        }
        let finding = candidate.finding;
        // The HIP call is a frame of its own, as the allocator is to LeakSanitizer.
        let call = [finding.call.as_deref(), finding.stack.is_empty().then_some(UNKNOWN_MODULE)];
        let frames = finding.stack.iter().enumerate();
        let frames = frames.flat_map(|(depth, frame)| texts(frame).into_iter().zip([Some(depth), None]));
        let mut steps = std::iter::once((call, None)).chain(frames);
        self.patterns.iter().all(|pattern| {
            // A lone pattern may be LeakSanitizer's, and must match no more than it does there.
            let is_whole = pattern.starts_with('^') && pattern.ends_with('$') && self.patterns.len() > 1;
            steps.any(|(texts, depth)| {
                texts.into_iter().flatten().any(|text| pattern::matches(pattern, text))
                    || is_whole
                        && depth
                            .is_some_and(|depth| pattern::matches(pattern, &candidate.stable_names[depth]))
            })
        })
    }
}

/// Its names, and then its places, so that `A <- B` can also say where A is.
fn texts(frame: &Frame) -> [[Option<&str>; 2]; 2] {
    let module = frame.module.as_deref().or((!frame.interpreted).then_some(UNKNOWN_MODULE));
    [[frame.function.as_deref(), frame.signature.as_deref()], [frame.file.as_deref(), module]]
}

/// The call, and then the route.
fn steps(finding: &Finding, route: &Route) -> Vec<Step> {
    let own = route.own.iter().map(|(name, frame)| {
        let with_offset = frame.function.is_none().then(|| with_offsets(frame, &finding.stack));
        [
            Some(name.clone()),
            with_offset.or_else(|| frame.file_name().map(|file| format!("{name} in {file}"))),
        ]
    });
    let entry = route.entry.iter().map(|entry| [Some(entry.clone()), None]);
    [[finding.call.clone(), None]].into_iter().chain(entry).chain(own).collect()
}

/// A module's nameless frames in a row are one step, and the innermost may well be a wrapper.
fn with_offsets(first: &Frame, stack: &[Frame]) -> String {
    let frames = stack.iter().skip_while(|&frame| !std::ptr::eq(frame, first));
    let frames = frames.take_while(|frame| frame.function.is_none() && frame.module == first.module);
    let offsets = frames.take(NAMES_IN_ID).filter_map(|frame| Some(format!("+{:#x}", frame.offset?)));
    first.stable_name() + &offsets.collect::<String>()
}

/// A rule for the finding's route as far as its culprit. For a leak, LeakSanitizer can still read the file.
pub fn narrow_rule(finding: &Finding) -> String {
    let route = Route::of(&finding.stack, &mut Entries::default());
    let mut steps = steps(finding, &route);
    steps.truncate(1 + route.names(route.telling_length()).count());
    if route.entry.is_some() {
        // Which calls a library makes is its own affair.
        steps[0][0] = None;
    }
    let (culprit_frame, first_own) = (culprit_frame(&finding.stack), 1 + route.entry.iter().len());
    for ((_, frame), [name, in_full]) in route.own.iter().zip(&mut steps[first_own..]) {
        let is_ambiguous = frame.function.is_none() || route.ends_at_entry_point(culprit);
        if is_ambiguous && culprit_frame == Some(frame) && in_full.is_some() {
            *name = in_full.take();
        }
    }
    let pattern =
        |[name, _]: &Step| name.as_deref().filter(|name| !name.is_empty()).map_or("*".into(), whole_text);
    let patterns: Vec<_> = steps.iter().map(pattern).collect();
    format!("{}:{}", family(finding.finding_type), patterns.join(CALLED_DIRECTLY_BY))
}

/// Patterns have no escapes, so this one stops where the text has something special.
fn whole_text(text: &str) -> String {
    let start = plain_start(text);
    format!("^{start}{}", if start == text { "$" } else { "*" })
}

fn plain_start<'a>(text: &'a str) -> &'a str {
    let before_special = text.split(|c: char| matches!(c, '*' | '$' | '^') || c.is_control()).next();
    let before = |text: &'a str, separator| text.split(separator).next().unwrap_or_default();
    [CALLED_BY, CALLED_DIRECTLY_BY].into_iter().fold(before_special.unwrap_or_default(), before)
}

/// Whether a handle counts as leaked or as held depends only on how its process ended.
pub(super) fn family(finding_type: FindingType) -> FindingType {
    if finding_type == FindingType::Held { FindingType::Leak } else { finding_type }
}

/// `TYPE`, `KIND` or `TYPE.KIND`.
fn parse_selector(selector: &str) -> Result<(Option<FindingType>, Option<Kind>)> {
    let (first, last) = selector.split_once('.').unwrap_or((selector, selector));
    match (first.trim().parse().ok(), last.trim().parse().ok()) {
        (Some(finding_type), Some(kind)) => Ok((Some(finding_type), Some(kind))),
        (finding_type, kind) if first == selector && (finding_type.is_some() || kind.is_some()) => {
            Ok((finding_type, kind))
        }
        _ => bail!(
            "unknown rule {selector:.80?}; before the colon comes a type ({}), a kind ({}) or TYPE.KIND",
            names::<FindingType>(),
            names::<Kind>()
        ),
    }
}

/// Every value's name, for a message.
pub fn names<T: IntoEnumIterator + ToString>() -> String {
    T::iter().map(|value| value.to_string()).collect::<Vec<_>>().join(", ")
}
