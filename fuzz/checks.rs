//! What each fuzz target does with its input. `crates/render/tests/fuzzed.rs` runs the same code in every test run.

use std::io::sink;
use std::path::Path;

use hipleak_analysis::Builder;
use hipleak_analysis::diff::{self, SameRun};
use hipleak_analysis::gate::suppressions::narrow_rule;
use hipleak_analysis::gate::{Baseline, Gate, Suppressions, parse_size};
use hipleak_recording::kind::Kind;
use hipleak_recording::options::{self, Options, OutputNames};
use hipleak_recording::ranks::RanksSeen;
use hipleak_recording::{Recording, read_trace};
use hipleak_render::text::{self, TextOptions};
use hipleak_report::{Finding, FindingType, Frame, Report};
use hipleak_symbols::SymbolOptions;

pub fn recording(input: &[u8]) {
    let _ = read_trace(&input);
    let Some(recording) = read_apart_from_this_machine(input) else { return };
    let mut ranks = RanksSeen::default();
    ranks.add(&recording.process);
    let mut builder = Builder::new(SymbolOptions::default());
    ranks.gaps().for_each(|gap| builder.add_gap(gap));
    // Twice, so that totals are merged too.
    builder.add_recording(&recording);
    builder.add_recording(&recording);
    judge_and_render(builder.finish());

    let mut run = SameRun::new(SymbolOptions::default());
    run.add_old(recording);
    if run.add_new(read_apart_from_this_machine(input).unwrap()).is_ok() {
        hipleak_render::diff::render(&run.finish(), true, false, &mut sink()).unwrap();
    }
}

/// A recording names modules and a perf map, and no input should lead to a real file.
fn read_apart_from_this_machine(input: &[u8]) -> Option<Recording> {
    let mut recording = Recording::read(&input, false).ok()?;
    recording.process.pid = u32::MAX;
    for module in recording.modules.values_mut() {
        module.path = Path::new("/dev/null").join(module.path.strip_prefix("/").unwrap_or(&module.path));
        module.build_id = None;
    }
    Some(recording)
}

pub fn report(input: &[u8]) {
    let Ok(report) = Report::from_json(input) else { return };
    let merged = |copies| {
        let mut builder = Builder::new(SymbolOptions::default());
        (0..copies).for_each(|_| builder.add_report(report.clone()));
        builder.finish()
    };
    judge_and_render(merged(2));
    hipleak_render::diff::render(&diff::by_id(merged(1), merged(2)), true, false, &mut sink()).unwrap();
}

/// Whatever hipleak writes about a report, it can read again, and nothing in it drives a terminal.
fn judge_and_render(mut report: Report) {
    let baseline = Baseline::parse("written", &Baseline::of(&report).to_string()).unwrap();
    for finding in &report.findings {
        let rules = Suppressions::parse("written", &narrow_rule(finding)).unwrap().rules;
        assert!(rules[0].matches(finding), "{rules:?}");
    }
    let strict = Gate { max_bytes: Some(1), max_peak: Some(1), ..Gate::default() };
    let suppressions = vec![Suppressions::parse("some", "leak.device:*").unwrap()];
    let lenient = Gate { suppressions, baseline: Some(baseline), ..Gate::default() };
    for (gate, all) in [(&strict, false), (&strict, true), (&lenient, true)] {
        gate.judge(&mut report);
        let text = text::to_string(&report, &TextOptions { all, ..TextOptions::default() });
        assert!(!text.bytes().any(|byte| byte.is_ascii_control() && byte != b'\n'));
    }
    let mut json = Vec::new();
    report.write_json(&mut json).unwrap();
    Report::from_json(&json).unwrap();
}

pub fn options(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let names = OutputNames { pid: 1, host: "host", program: "app", variable: &|_| Some("%".into()) };
    Options::parse(&text).0.recording_path(&names).unwrap();

    let path = format!("{text}.rec");
    let (quoted, errors) =
        Options::parse(&format!("output={}", options::quote(&options::literal_pattern(&path))));
    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(quoted.recording_path(&names).unwrap(), Path::new(&path));
}

/// The first line is a stack of function names for the rules to match.
pub fn suppressions(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (stack, rules) = text.split_once('\n').unwrap_or((&text, ""));
    let frame = |name: &str| Frame { function: Some(name.into()), ..Frame::default() };
    let finding = Finding::new(FindingType::Leak, Kind::Device, None, stack.split('|').map(frame).collect());
    for rule in Suppressions::parse("input", rules).into_iter().flat_map(|file| file.rules) {
        rule.matches(&finding);
    }
    judge_and_render(Report { findings: vec![finding], ..Report::default() });
}

pub fn baseline(input: &[u8]) {
    let Ok(baseline) = Baseline::parse("input", &String::from_utf8_lossy(input)) else { return };
    assert_eq!(Baseline::parse("input", &baseline.to_string()).unwrap(), baseline);
}

pub fn size(input: &[u8]) {
    let Ok(bytes) = parse_size(&String::from_utf8_lossy(input)) else { return };
    assert_eq!(parse_size(&bytes.to_string()).unwrap(), bytes);
}
