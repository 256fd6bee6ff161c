//! JUnit and SARIF, through readers that owe nothing to hipleak.

use hipleak_e2e::{Folder, Program, Runtime, python, repository};
use serde_json::{Value, json};

use crate::{check, hipleak, record, report};

const HOSTILE: &str = "<b a=\"'\">&amp;]]></failure>\u{1b}[2J\0\u{ffff}\nleak:*\n{0} [x](y) %2e #?*$";

pub fn read(folder: &Folder, format: &str, file: &str) -> Option<Value> {
    let script = repository().join(format!("e2e/tests/gate/read_{format}.py"));
    let outcome = Program::new(python()?).arg(script).arg(file).in_folder(folder).bare();
    Some(serde_json::from_str(&outcome.assert_code(0).stdout).unwrap())
}

fn line_of(text: &str) -> usize {
    let source = std::fs::read_to_string(repository().join("test-apps/gate/findings.cpp")).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

/// One finding fails, one does not, one is suppressed, a peak is too high and the run is incomplete.
fn mixed_outcome() -> Folder {
    let folder = record(&["stream weights", "bias _exit"]);
    folder.write("a.supp", "leak:leak_weights");
    let flags = "--suppressions a.supp --max-peak 64K --report out.xml --report out.sarif";
    check(&folder, flags).assert_code(23);
    folder
}

#[test]
fn junit_has_a_case_for_each_finding_limit_and_gap() {
    let Some(junit) = read(&mixed_outcome(), "junit", "out.xml") else { return };
    assert_eq!(junit["totals"], json!([5, 2, 1, 1]));
    let cases = junit["cases"].as_array().unwrap();
    let statuses: Vec<_> = cases.iter().map(|case| &case["status"]).collect();
    assert_eq!(statuses, ["Failure", "", "Skipped", "Failure", "Error"]);
    let text = |field: &str| cases[0][field].as_str().unwrap();
    assert!(text("name").starts_with("leak of stream in leak_stream <- main ["), "{junit}");
    assert!(text("place").ends_with(&format!("findings.cpp:{}", line_of("hipStreamCreate"))), "{junit}");
    assert!(text("text").contains("findings stream weights"), "{junit}");
}

#[test]
fn sarif_has_a_result_for_each_open_finding_and_limit() {
    let folder = mixed_outcome();
    let Some(sarif) = read(&folder, "sarif", "out.sarif") else { return };
    let records = sarif.as_array().unwrap().iter();
    let records: Vec<_> =
        records.map(|record| json!([record["Code"], record["Severity"], record["Line"]])).collect();
    let held = json!(["held", "warning", line_of("void leak_bias")]);
    let leak = json!(["leak", "error", line_of("hipStreamCreate")]);
    assert_eq!(records, [held, leak, json!(["max-peak", "error", 1])]);
    let log: Value = serde_json::from_str(&folder.read("out.sarif")).unwrap();
    assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn sarif_has_what_github_reads() {
    let folder = record(&["twice bias"]);
    check(&folder, "--report out.sarif").assert_code(23);
    let log: Value = serde_json::from_str(&folder.read("out.sarif")).unwrap();
    for rule in log["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap() {
        let texts = ["shortDescription", "fullDescription", "help"].map(|field| rule[field]["text"].as_str());
        assert!(texts.iter().all(|text| text.is_some_and(|text| (1..=1024).contains(&text.len()))), "{rule}");
    }
    let line =
        |location: &Value| location["physicalLocation"]["region"]["startLine"].as_u64().unwrap() as usize;
    let (misuse, leak) = (&log["runs"][0]["results"][0], &log["runs"][0]["results"][1]);
    let steps = leak["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap().iter();
    let lines: Vec<_> = steps.map(|step| line(&step["location"])).collect();
    assert_eq!(lines, ["== \"bias\"", "void leak_bias", "hipMalloc"].map(line_of));
    assert_eq!((line(&leak["locations"][0]), line(&leak["relatedLocations"][0])), (lines[1], lines[2]));

    let related = misuse["relatedLocations"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(related.iter().map(line)),
        ["= allocate(KiB)", "MUST(hipFree(block))"].map(line_of)
    );
    let text = misuse["message"]["text"].as_str().unwrap();
    assert!(related.iter().all(|location| text.contains(&format!("]({})", location["id"]))), "{text}");
    let fingerprint = |result: &Value| result["partialFingerprints"]["primaryLocationLineHash"].clone();
    assert_eq!([misuse, leak].map(fingerprint), ["1de4eb005795:1", "2a7dd73370d4:1"]);
}

#[test]
fn many_paths_to_one_line_are_one_entry() {
    let app = Runtime::any().app("hostile/many_stacks").arg("64");
    let outcome = app.flags(["--report", "out.xml", "--report", "out.sarif"]).run();
    let Some(junit) = read(&outcome.assert_code(23).folder, "junit", "out.xml") else { return };
    assert!(junit["cases"][0]["text"].as_str().unwrap().contains("and 44 more sites"), "{junit}");
    let results = read(&outcome.folder, "sarif", "out.sarif").unwrap();
    assert_eq!(results.as_array().unwrap().len(), 1);
    assert!(results[0]["Description"].as_str().unwrap().contains("by 63 other paths"), "{results}");
}

#[test]
fn a_clean_run_gives_files_that_read_as_clean() {
    let folder = record(&["peak"]);
    check(&folder, "--report out.xml --report out.sarif").assert_code(0);
    let Some(junit) = read(&folder, "junit", "out.xml") else { return };
    assert_eq!(junit["totals"], json!([1, 0, 0, 0]));
    assert_eq!(read(&folder, "sarif", "out.sarif"), Some(json!([])));
}

#[test]
fn the_place_is_the_users_first_frame_and_hostile_text_stays_text() {
    let folder = record(&["bias", "bias"]);
    let mut stored = (*report(&folder, "")).clone();
    let file = folder.canonicalize().unwrap().join("build/../src/a b#<c>.cpp");
    stored["findings"][0]["stack"] = json!([
        {"function": "rocblas_create_handle", "file": "/opt/rocm/handle.cpp", "line": 7, "library": true},
        {"function": HOSTILE, "file": file, "line": 41},
    ]);
    stored["processes"][0]["test"] = json!(HOSTILE);
    folder.write("stored.json", stored.to_string());
    let outputs = "--report out.xml --report out.sarif --report out.supp --write-baseline known";
    hipleak(&folder, &format!("check stored.json {outputs}")).assert_code(23);

    hipleak(&folder, "check stored.json --suppressions out.supp").assert_code(0);
    hipleak(&folder, "check stored.json --baseline known").assert_code(0);
    check(&folder, "--suppressions out.supp").assert_code(23);

    let Some(junit) = read(&folder, "junit", "out.xml") else { return };
    assert_eq!(junit["cases"][0]["place"], format!("{}:41", file.display()));
    let text = junit["cases"][0]["text"].as_str().unwrap();
    assert!(text.contains("<b a=\"'\">&amp;]]></failure>\\u{1b}[2J"), "{text}");
    let record = &read(&folder, "sarif", "out.sarif").unwrap()[0];
    assert_eq!(json!([record["Location"], record["Line"]]), json!(["src/a%20b%23%3Cc%3E.cpp", 41]));
    let text = record["Description"].as_str().unwrap();
    assert!(text.contains("{{0}} [x\\] (y)"), "{text}");
}
