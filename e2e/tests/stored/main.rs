//! What a release has stored must open, whole, in every later one. Never rewrite a sample.
//!
//! Each archive has `recordings`. Version 1's show every type of finding, a pool, marks, a failed
//! allocation, a trace with scratch, and a snapshot of two processes. Version 2's show shards, trails, an
//! arena's blocks, HSA's handles and shared memory. `report.json` is their report, and `unnamed.json` the
//! same without the programs' files.

use hipleak_e2e::{Folder, Program, python, repository};
use serde_json::Value;

const SAMPLES: [&str; 2] = ["version-1.tar.gz", "version-2.tar.gz"];
/// Sentences may be reworded, and `run` is where the recording lies today.
const MAY_DIFFER: [&str; 5] = ["summary", "advice", "remarks", "incomplete", "run"];

fn unpack(sample: &str) -> Folder {
    let archive = repository().join("e2e/tests/stored").join(sample);
    let folder = Program::new("tar").arg("xf").arg(archive).bare().assert_code(0).folder.clone();
    std::fs::create_dir(folder.join("nothing")).unwrap();
    folder
}

/// Fields may have been added since, but none lost or changed.
fn assert_kept(stored: &Value, now: &Value, place: &str) {
    match (stored, now) {
        (Value::Object(stored), Value::Object(now)) => {
            for (name, value) in stored {
                let kept = now.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                if !MAY_DIFFER.contains(&name.as_str()) {
                    assert_kept(value, kept, &format!("{place}.{name}"));
                }
            }
        }
        (Value::Array(stored), Value::Array(now)) => {
            assert_eq!(stored.len(), now.len(), "the length of {place}");
            for (index, (value, kept)) in stored.iter().zip(now).enumerate() {
                assert_kept(value, kept, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(stored, now, "{place}"),
    }
}

/// The order in which to read findings may change.
fn in_fixed_order(mut report: Value) -> Value {
    report["findings"].as_array_mut().expect("findings").sort_by_cached_key(|finding| {
        let frames = finding["stack"].as_array().expect("a stack").iter();
        let places: Vec<_> =
            frames.map(|frame| [&frame["line"], &frame["offset"]].map(Value::as_u64)).collect();
        (finding["id"].to_string(), places)
    });
    report
}

fn assert_gives(folder: &Folder, input: &str, stored: &str) {
    let now = folder.hipleak(["report", input, "--sysroot", "nothing", "--format", "json"]).report();
    let then = serde_json::from_str(&folder.read(stored)).unwrap();
    assert_kept(&in_fixed_order(then), &in_fixed_order((*now).clone()), stored);
    folder.hipleak(["check", input, "--sysroot", "nothing"]).assert_code(23);
}

#[test]
fn stored_recordings_give_the_report_that_they_gave() {
    for sample in SAMPLES {
        assert_gives(&unpack(sample), "recordings", "unnamed.json");
    }
}

#[test]
fn stored_reports_lose_no_field() {
    for sample in SAMPLES {
        assert_gives(&unpack(sample), "report.json", "report.json");
    }
}

#[test]
fn a_stored_trace_keeps_its_events() {
    let Some(python) = python() else { return };
    let folder = unpack("version-1.tar.gz");
    folder.hipleak(["report", "recordings/traced.rec", "--output", "run.db"]).assert_code(0);
    let reader = Program::new(python).arg(repository().join("e2e/tests/viewers/query.py")).arg("run.db");
    let query = "SELECT count(*), sum(size) FROM memory_allocations";
    let rows: Value = serde_json::from_str(&reader.arg(query).in_folder(&folder).bare().stdout).unwrap();
    assert_eq!(rows, serde_json::json!([[[5, 906_493_956]]]));
}
