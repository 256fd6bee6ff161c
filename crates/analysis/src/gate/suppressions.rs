//! Suppression files: LeakSanitizer's, with more selectors than `leak` and with chains of callers.

use std::path::Path;

use crate::libraries::LIBRARIES;
use anyhow::{Context, Result, bail, ensure};
use hipleak_recording::kind::Kind;
use hipleak_report::{Finding, FindingType, Frame, id_frames};
use strum::IntoEnumIterator;

use super::file::{read_text, statements};
use super::rule_index::RuleIndex;
use crate::pattern;

/// Between a pattern and one for its place, or for any of its callers.
pub(super) const CALLED_BY: &str = " <- ";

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
}

/// A finding that many rules are tried on, so that its frames' stable names are worked out once.
struct Candidate<'a> {
    finding: &'a Finding,
    stable_names: Vec<String>,
}

impl Candidate<'_> {
    fn new(finding: &Finding) -> Candidate<'_> {
        Candidate { finding, stable_names: finding.stack.iter().map(Frame::stable_name).collect() }
    }

    /// All that a pattern is tried against.
    fn texts(&self) -> impl Iterator<Item = &str> {
        let of_frames = self.finding.stack.iter().flat_map(texts).flatten();
        let others = [self.finding.call.as_deref(), Some(UNKNOWN_MODULE)];
        of_frames.chain(others).flatten().chain(self.stable_names.iter().map(String::as_str))
    }
}

/// Rules in the order in which they are tried.
pub(super) struct RuleList<'a> {
    rules: Vec<&'a Rule>,
    index: RuleIndex,
}

impl<'a> RuleList<'a> {
    pub(super) fn new(rules: impl Iterator<Item = &'a Rule>) -> RuleList<'a> {
        let rules: Vec<_> = rules.collect();
        let index = RuleIndex::new(&rules.iter().map(|rule| rule.needed_texts()).collect::<Vec<_>>());
        RuleList { rules, index }
    }

    /// The position of the first rule that matches.
    pub(super) fn first_for(&mut self, finding: &Finding) -> Option<usize> {
        let candidate = Candidate::new(finding);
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
        let with_caches = LIBRARIES.iter().filter(|library| !library.caches.is_empty());
        with_caches
            .map(|library| {
                Suppressions::parse(&library.name, &library.caches.join("\n")).expect("valid rules")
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
        let patterns: Vec<String> = patterns.split(CALLED_BY).map(|pattern| pattern.trim().into()).collect();
        ensure!(
            !patterns.iter().any(String::is_empty),
            "the pattern is empty; write * if it should match everything"
        );
        Ok(Rule { line, text: text.into(), finding_type, kind, patterns })
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        self.takes(&Candidate::new(finding))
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
        type_fits && self.kind.is_none_or(|kind| kind == finding.kind) && self.matches_stack(candidate)
    }

    fn matches_stack(&self, candidate: &Candidate) -> bool {
        let finding = candidate.finding;
        // The HIP call is a frame of its own, as the allocator is to LeakSanitizer.
        let call = [finding.call.as_deref(), finding.stack.is_empty().then_some(UNKNOWN_MODULE)];
        let frames = finding.stack.iter().enumerate();
        let frames = frames.flat_map(|(depth, frame)| texts(frame).into_iter().zip([Some(depth), None]));
        let mut steps = std::iter::once((call, None)).chain(frames);
        self.patterns.iter().all(|pattern| {
            // A lone pattern may be LeakSanitizer's, and must match no more than it does there.
            let whole = pattern.strip_prefix('^').and_then(|rest| rest.strip_suffix('$'));
            let whole = whole.filter(|_| self.patterns.len() > 1);
            steps.any(|(texts, depth)| {
                texts.into_iter().flatten().any(|text| pattern::matches(pattern, text))
                    || whole.zip(depth).is_some_and(|(whole, depth)| candidate.stable_names[depth] == whole)
            })
        })
    }
}

/// Its names, and then its places, so that `A <- B` can also say where A is.
fn texts(frame: &Frame) -> [[Option<&str>; 2]; 2] {
    let module = frame.module.as_deref().or((!frame.interpreted).then_some(UNKNOWN_MODULE));
    [[frame.function.as_deref(), frame.signature.as_deref()], [frame.file.as_deref(), module]]
}

/// A rule for the finding's call and the frames of its `id`. For a leak, LeakSanitizer can still
/// read the file.
pub fn narrow_rule(finding: &Finding) -> String {
    let call = finding.call.as_deref().filter(|call| !call.is_empty()).map(whole_text);
    let frames = id_frames(&finding.stack);
    let patterns = |in_chain| -> Vec<_> {
        let of_frames = frames.iter().flat_map(|(name, frame)| frame_patterns(name, frame, in_chain));
        call.iter().cloned().chain(of_frames.flatten()).collect()
    };
    let patterns = Some(patterns(true)).filter(|chain| chain.len() > 1).unwrap_or_else(|| patterns(false));
    let chain = if patterns.is_empty() { "*".into() } else { patterns.join(CALLED_BY) };
    format!("{}:{chain}", family(finding.finding_type))
}

/// One for its name, if any can match that, and one for its file, where the id has that too.
fn frame_patterns(name_in_id: &str, frame: &Frame, in_chain: bool) -> [Option<String>; 2] {
    let is_plain = |text: &&str| !text.is_empty() && plain_start(text) == *text;
    let stable = frame.stable_name();
    let [[function, _], [path, module]] = texts(frame);
    let name = Some(stable.as_str()).filter(|name| in_chain && is_plain(name)).or(function).or(module);
    let file = frame.file_name().filter(|file| name_in_id != stable && is_plain(file));
    let ending = file.map(|file| format!("{}$", file.trim_start()));
    [
        name.filter(|name| !name.is_empty()).map(whole_text),
        ending.filter(|ending| path.is_some_and(|path| pattern::matches(ending, path))),
    ]
}

/// Patterns have no escapes, so this one stops where the text has something special.
fn whole_text(text: &str) -> String {
    let start = plain_start(text);
    format!("^{start}{}", if start == text { "$" } else { "*" })
}

fn plain_start(text: &str) -> &str {
    let before_special = text.split(|c: char| matches!(c, '*' | '$' | '^') || c.is_control()).next();
    before_special.unwrap_or_default().split(CALLED_BY).next().unwrap_or_default()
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
