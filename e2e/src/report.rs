//! The JSON report as a script would read it, and assertions on it.

use std::fmt;
use std::ops::Deref;

use serde_json::{Map, Value};

/// Index it like any JSON value: `report["processes"][0]["pid"]`.
pub struct Report {
    json: Value,
    /// Shown when an assertion fails.
    context: String,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Report {
    #[track_caller]
    pub fn parse(json: &str, context: String) -> Self {
        match serde_json::from_str(json) {
            Ok(json) => Self { json, context },
            Err(error) => panic!("the report is not JSON ({error}): {context}"),
        }
    }

    pub fn findings(&self) -> Vec<Finding<'_>> {
        items(&self["findings"]).iter().map(Finding).collect()
    }

    /// The one process of the report.
    #[track_caller]
    pub fn process(&self) -> &Value {
        match items(&self["processes"]) {
            [process] => process,
            all => panic!("{} processes instead of one: {self}", all.len()),
        }
    }

    /// How many resources of a kind the one process made.
    #[track_caller]
    pub fn created(&self, kind: &str) -> u64 {
        self.process()["created"][kind].as_u64().unwrap_or(0)
    }

    /// The one finding that fits.
    #[track_caller]
    pub fn find(&self, expected: &Expected) -> Finding<'_> {
        let mut fitting = self.findings();
        fitting.retain(|finding| expected.fits(*finding));
        match fitting[..] {
            [finding] => finding,
            _ => panic!("{} findings fit {expected:?}: {self}", fitting.len()),
        }
    }

    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str) -> &Self {
        assert_eq!(self["verdict"], verdict, "{self}");
        self
    }

    /// No finding of any type, no gap, and every process succeeded.
    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        self.assert_findings(&[]).assert_verdict("clean")
    }

    /// Exactly these findings, in any order, with no gap, and every process succeeded.
    #[track_caller]
    pub fn assert_findings(&self, expected: &[Expected]) -> &Self {
        for process in items(&self["processes"]) {
            let code = process["exit_code"].as_i64().unwrap_or(0);
            let succeeded = code == 0 && process["signal"].is_null();
            assert!(succeeded, "the program failed: {self}");
        }
        assert!(items(&self["incomplete"]).is_empty(), "a gap: {self}");
        self.assert_only(expected)
    }

    /// Exactly these findings, in any order, however the run ended.
    #[track_caller]
    pub fn assert_only(&self, expected: &[Expected]) -> &Self {
        for one in expected {
            self.find(one);
        }
        let findings = self.findings();
        let foreseen = |finding: &Finding| expected.iter().any(|one| one.fits(*finding));
        assert!(
            findings.len() == expected.len() && findings.iter().all(foreseen),
            "expected only {expected:?}: {self}"
        );
        self
    }
}

impl Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}--- findings", self.context)?;
        for finding in self.findings().iter().take(20) {
            writeln!(out, "{finding}")?;
        }
        write!(out, "--- gaps\n{}", self["incomplete"])
    }
}

#[derive(Clone, Copy)]
pub struct Finding<'a>(pub &'a Value);

/// The function of each frame, without its parameters; empty where it has no name.
fn functions(stack: &Value) -> Vec<&str> {
    let names = items(stack).iter().map(|frame| frame["function"].as_str());
    names.map(|name| name.and_then(|name| name.split('(').next()).unwrap_or("")).collect()
}

impl<'a> Finding<'a> {
    pub fn count(self) -> u64 {
        self.0["count"].as_u64().expect("a count")
    }

    pub fn bytes(self) -> u64 {
        self.0["bytes"].as_u64().expect("a number of bytes")
    }

    /// The functions of the stack, innermost first, without their parameters.
    pub fn functions(self) -> Vec<&'a str> {
        functions(&self.0["stack"])
    }

    /// The innermost function that is not a wrapper from HIP's headers.
    pub fn site(self) -> &'a str {
        site(&self.0["stack"])
    }

    /// The function of the frame to open first.
    pub fn culprit(self) -> &'a str {
        self.functions()[self.0["culprit"].as_u64().expect("a culprit") as usize]
    }

    /// The role and site of each related stack.
    pub fn related(self) -> Vec<(&'a str, &'a str)> {
        let related = items(&self.0["related"]).iter();
        related.map(|one| (one["role"].as_str().unwrap_or(""), site(&one["stack"]))).collect()
    }
}

fn site(stack: &Value) -> &str {
    let in_header = |frame: &Value| {
        let file = frame["file"].as_str();
        file.is_some_and(|file| file.contains("/include/hip/"))
    };
    let wrappers = items(stack).iter().take_while(|frame| in_header(frame));
    functions(stack).get(wrappers.count()).unwrap_or(&"")
}

impl Deref for Finding<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.0
    }
}

impl fmt::Display for Finding<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for field in ["type", "kind", "count", "bytes", "call"] {
            write!(out, "{field}={} ", self[field])?;
        }
        write!(out, "site={} related={:?}", self.site(), self.related())
    }
}

/// A description of a finding. What it leaves unsaid may be anything.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expected {
    fields: Map<String, Value>,
    site: Option<String>,
    related: Vec<(String, String)>,
}

pub fn finding(of_type: &str, kind: &str) -> Expected {
    let anything = Expected { fields: Map::new(), site: None, related: Vec::new() };
    anything.field("type", of_type).field("kind", kind)
}

pub fn leak(kind: &str) -> Expected {
    finding("leak", kind)
}

pub fn dangling(kind: &str) -> Expected {
    finding("dangling", kind)
}

pub fn misuse(kind: &str) -> Expected {
    finding("misuse", kind)
}

impl Expected {
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.to_owned(), value.into());
        self
    }

    pub fn count(self, count: u64) -> Self {
        self.field("count", count)
    }

    pub fn bytes(self, bytes: u64) -> Self {
        self.field("bytes", bytes)
    }

    pub fn call(self, call: &str) -> Self {
        self.field("call", call)
    }

    /// See [`Finding::site`].
    pub fn site(mut self, function: &str) -> Self {
        self.site = Some(function.to_owned());
        self
    }

    /// A related stack with this role, whose site is this function.
    pub fn related(mut self, role: &str, function: &str) -> Self {
        self.related.push((role.to_owned(), function.to_owned()));
        self
    }

    fn fits(&self, finding: Finding) -> bool {
        let related = finding.related();
        let has = |(role, site): &(String, String)| related.contains(&(role, site));
        let mut fields = self.fields.iter();
        fields.all(|(name, value)| finding[name] == *value)
            && self.site.as_ref().is_none_or(|site| site == finding.site())
            && self.related.iter().all(has)
    }
}
