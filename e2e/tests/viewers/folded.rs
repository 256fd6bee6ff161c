use hipleak_e2e::{Folder, Program, Runtime, tool};
use serde_json::json;

use crate::hipleak;

/// The titles of the boxes that inferno draws, without their percentages and commas.
fn flame_graph(folder: &Folder, arguments: &str) -> Option<Vec<String>> {
    let folded = hipleak(folder, &format!("report --format folded {arguments}"));
    let inferno = Program::new(tool("cargo/bin/inferno-flamegraph")?).args(["--minwidth", "0"]);
    let graph = inferno.stdin(&*folded.assert_code(0).stdout).bare();
    assert_eq!(graph.assert_code(0).stderr, "", "inferno ignores lines of {folded}");
    let titles = graph.stdout.split("<title>").filter_map(|rest| rest.split_once(" samples, "));
    Some(titles.map(|(title, _)| title.replace(',', "")).collect())
}

#[test]
fn each_weight_adds_up_to_the_reports_figure() {
    let outcome = Runtime::any().app("scenarios/leaks").arg("many_sites").flags(["--output", "out"]).run();
    let report = outcome.report();
    let findings = report.findings();
    let totals = [
        ("leaked", findings.iter().map(|finding| finding.bytes()).sum()),
        ("count", findings.iter().map(|finding| finding.count()).sum()),
        ("peak", report.process()["peak_bytes"].as_u64().unwrap()),
    ];
    for (weight, total) in totals {
        let Some(titles) = flame_graph(&outcome.folder, &format!("out --weight {weight}")) else { return };
        assert!(titles.contains(&format!("all ({total}")), "{weight}: {titles:?}");
        assert_eq!(titles.iter().filter(|title| title.starts_with("hipMalloc (")).count(), findings.len());
        assert_eq!(Some(titles), flame_graph(&outcome.folder, &format!("report.json --weight {weight}")));
    }
    let refusal = hipleak(&outcome.folder, "report out --weight peak");
    refusal.assert_code(2).assert_stderr_has("only for --format folded");
}

#[test]
fn names_stay_names_and_only_what_was_lost_counts() {
    let finding = |of_type: &str, function: &str, bytes: u64| {
        json!({"id": function, "type": of_type, "kind": "device", "count": 1, "bytes": bytes, "call": "hipMalloc",
               "suppressed": false, "fails": true, "related": [],
               "stack": [{"function": function, "file": "/src/a;b.cpp", "line": 7}, {"function": "main"}]})
    };
    let findings = [
        finding("leak", "one;two\nthree 4", 10),
        finding("leak", "cache", 200),
        finding("growth", "grew", 3000),
    ];
    let folder = Folder::default();
    let report =
        json!({"schema": 1, "verdict": "findings", "incomplete": [], "processes": [], "findings": findings});
    folder.write("report.json", report.to_string());
    folder.write("rules", "leak:cache");
    let folded = hipleak(&folder, "report report.json --format folded --suppressions rules");
    assert_eq!(folded.stdout, "main;one,two\\nthree 4 (a,b.cpp:7);hipMalloc 10\n");
    let Some(titles) = flame_graph(&folder, "report.json --suppressions rules --all") else { return };
    assert!(titles.contains(&"main (210".to_owned()), "{titles:?}");
}
