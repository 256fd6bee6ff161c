//! JUnit XML: a test case for each `id`, for each test that leaked, for each limit that was passed, and for the gaps.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::text;
use hipleak_report::wording::{bytes, counted, escape, site_name};
use hipleak_report::{Finding, Frame, Report, culprit_frame, from_culprit, id_frames};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Failure,
    Error,
    Passed,
    Skipped,
}

struct TestCase<'a> {
    class: String,
    name: String,
    frame: Option<&'a Frame>,
    status: Status,
    message: String,
    details: String,
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let cases = cases(report);
    let count = |status| cases.iter().filter(|case| case.status == status).count().to_string();
    let totals = [
        ("name", "hipleak".to_owned()),
        ("tests", cases.len().to_string()),
        ("failures", count(Status::Failure)),
        ("errors", count(Status::Error)),
        ("skipped", count(Status::Skipped)),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        xml.create_element("testsuite")
            .with_attributes(totals())
            .write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(case, xml)))
            .map(drop)
    })?;
    writeln!(out)
}

fn cases(report: &Report) -> Vec<TestCase<'_>> {
    let mut findings: Vec<_> = report.findings.iter().collect();
    findings.sort_by_key(|finding| status(finding));
    let groups = findings.chunk_by(|one, other| one.cause() == other.cause() && status(one) == status(other));
    let mut cases: Vec<_> = groups.map(|group| finding_case(group, report)).collect();
    cases.extend(leaking_tests(report));
    for (flag, _) in report.gate.peak_limits() {
        let peaks = report.gate.exceeded_peaks().filter(|excess| excess.flag == flag);
        let peaks = Vec::from_iter(peaks.map(|excess| text::exceeded_peak(excess, report)));
        cases.push(gate_case(&format!("the peak is within --{flag}"), Status::Failure, &peaks));
    }
    // Present even when it passes, since a CI takes a file without cases for a broken one.
    cases.push(gate_case("hipleak saw everything", Status::Error, &report.incomplete));
    cases
}

fn status(finding: &Finding) -> Status {
    match (finding.fails, finding.is_open()) {
        (true, _) => Status::Failure,
        (false, true) => Status::Passed,
        (false, false) => Status::Skipped,
    }
}

fn finding_case<'a>(group: &[&'a Finding], report: &Report) -> TestCase<'a> {
    let first = group[0];
    let (frame, status) = (culprit_frame(&first.stack), status(first));
    // No line number, so that a CI's history of the case outlives edits.
    let names: Vec<_> = id_frames(from_culprit(&first.stack)).into_iter().map(|(name, _)| name).collect();
    let function = if names.is_empty() { "an unknown place".into() } else { names.join(" <- ") };
    let message = match &first.suppressed_by {
        Some(rule) => format!("Suppressed by {rule}"),
        None if status == Status::Skipped => "In the baseline".into(),
        None => format!("{}: {}", site_name(&first.stack), first.summary),
    };
    TestCase {
        class: format!("hipleak.{}", first.finding_type),
        name: format!("{} of {} in {function} [{}]", first.finding_type, first.kind, first.id),
        frame,
        status,
        message,
        details: if status == Status::Skipped {
            String::new()
        } else {
            text::findings_in_full(group, report)
        },
    }
}

/// The tests that made what fails, under their own names.
fn leaking_tests(report: &Report) -> impl Iterator<Item = TestCase<'_>> {
    let mut cases = BTreeMap::new();
    for finding in report.findings.iter().filter(|finding| finding.fails) {
        let site = site_name(&finding.stack);
        for test in &finding.tests {
            let size = if test.bytes > 0 { format!(" ({})", bytes(test.bytes)) } else { String::new() };
            let handles = counted(test.count, "handle");
            let line = format!(
                "{}: {} of {handles}{size} in {site} [{}]\n",
                test.label(),
                finding.finding_type,
                finding.id
            );
            let new = || TestCase {
                class: "hipleak.tests".into(),
                name: test.name.clone(),
                frame: culprit_frame(&finding.stack),
                status: Status::Failure,
                message: line.trim_end().into(),
                details: String::new(),
            };
            cases.entry(&test.name).or_insert_with(new).details += &line;
        }
    }
    cases.into_values()
}

fn gate_case(name: &str, if_any: Status, reasons: &[String]) -> TestCase<'static> {
    TestCase {
        class: "hipleak.gate".into(),
        name: name.into(),
        frame: None,
        status: if reasons.is_empty() { Status::Passed } else { if_any },
        message: reasons.first().cloned().unwrap_or_default(),
        details: reasons.join("\n"),
    }
}

fn write_case(case: &TestCase, xml: &mut Writer<impl Write>) -> io::Result<()> {
    let mut attributes = vec![("classname", legal(&case.class)), ("name", legal(&case.name))];
    if let Some(frame) = case.frame {
        attributes.extend(frame.file.as_deref().map(|file| ("file", legal(file))));
        attributes.extend(frame.line.map(|line| ("line", line.to_string())));
    }
    let attributes = attributes.iter().map(|(name, value)| (*name, value.as_str()));
    let element = xml.create_element("testcase").with_attributes(attributes);
    let tag = match case.status {
        Status::Passed if case.details.is_empty() => return element.write_empty().map(drop),
        Status::Passed => "system-out",
        Status::Failure => "failure",
        Status::Error => "error",
        Status::Skipped => "skipped",
    };
    let message = legal(&case.message);
    let details: Vec<_> = case.details.lines().map(legal).collect();
    element.write_inner_content(|xml| {
        xml.create_element(tag)
            .with_attributes((case.status != Status::Passed).then_some(("message", message.as_str())))
            .write_text_content(BytesText::new(&details.join("\n")))
            .map(drop)
    })?;
    Ok(())
}

/// XML 1.0 cannot hold control characters or these two, not even as references.
fn legal(text: &str) -> String {
    escape(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
