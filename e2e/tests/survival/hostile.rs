//! Every row of `test-apps/hostile/expected.tsv`, under a bare preload on each real runtime.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use hipleak_e2e::{Finding, Folder, Outcome, Report, Row, Runtime, leak, table};

/// The cases that end without running their exit handlers, beside those that a signal ends.
const CUT_SHORT: [&str; 4] = ["end-_exit", "end-quick_exit", "end-close-all", "_exit-racing"];
/// The cases whose stderr is gone by the time of the report.
const UNHEARD: [&str; 3] = ["end-close-stderr", "end-reuse-stderr", "end-close-all-late"];

/// Each row belongs to the first group that names a start of its name.
macro_rules! groups {
    ($($group:ident: $starts:expr;)*) => {
        const GROUPS: &[(&str, &[&str])] = &[$((stringify!($group), &$starts)),*];
        $(#[test] fn $group() { check_group(stringify!($group)) })*
    };
}

groups! {
    probes: ["probe-"];
    late_frees: ["free-in-"];
    endings: ["end-", "exit-", "_exit-"];
    children: ["fork-", "spawn"];
    threads_and_stacks: ["handoff", "small-", "deep-", "error-"];
    sizes: ["many-", "bench-"];
    routes: [""];
}

fn check_group(group: &str) {
    let group_of = |row: &Row| {
        let fitting =
            GROUPS.iter().find(|(_, starts)| starts.iter().any(|start| row["case"].starts_with(start)));
        fitting.map(|(name, _)| *name)
    };
    let rows: Vec<_> = table("hostile").into_iter().filter(|row| group_of(row) == Some(group)).collect();
    assert!(!rows.is_empty());
    let mut failed = Vec::new();
    for hip in Runtime::all() {
        let apps = hip.build("hostile/all").with_file_name("");
        for row in &rows {
            if catch_unwind(AssertUnwindSafe(|| check(hip, &apps, row))).is_err() {
                failed.push(format!("{} on {hip}", row["case"]));
            }
        }
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

fn check(hip: Runtime, apps: &Path, row: &Row) {
    let case = row["case"].as_str();
    let outcome = start(hip, apps, &row["command"]);
    if case == "proc-address" && hip == Runtime::Hip5 {
        outcome.assert_code(77);
        return;
    }
    assert_eq!(ending(&outcome), row["ends"], "{outcome}");
    if case.starts_with("probe-") || case == "bench-malloc" {
        assert_eq!((outcome.recordings().len(), outcome.stderr.as_str()), (0, ""));
        return;
    }

    let report = outcome.report();
    let gaps = report["incomplete"].as_array().unwrap();
    assert!(gaps.iter().all(|gap| gap.to_string().contains("--allow-held")), "{report}");
    let mut blocks = report.findings();
    blocks.retain(|finding| finding["kind"] == "device" && finding["type"] != "misuse");
    let sum = |of: fn(&Finding) -> u64| blocks.iter().map(of).sum::<u64>().to_string();
    let found = (sum(|finding| finding.count()), sum(|finding| finding.bytes()));
    assert_eq!(found, (row["leaks"].clone(), row["bytes"].clone()), "{report}");

    let is_cut_short = CUT_SHORT.contains(&case) || row["ends"].starts_with("SIG");
    for finding in report.findings() {
        let is_held = is_cut_short || case == "end-exec" && finding["bytes"] == 1218;
        let is_misuse = case == "error-state" && finding["call"] == "hipFree";
        let expected = if is_held {
            "held"
        } else if is_misuse {
            "misuse"
        } else {
            "leak"
        };
        assert_eq!(finding["type"], expected, "{report}");
    }
    let is_printed = !is_cut_short && !UNHEARD.contains(&case) && !report.findings().is_empty();
    assert_eq!(outcome.stderr.contains("hipleak report"), is_printed, "{outcome}");
    check_particulars(case, &outcome, &report);
}

fn check_particulars(case: &str, outcome: &Outcome, report: &Report) {
    match case {
        "plugin-replaced" => {
            let [alpha, omega] = [(1123, "leak_in_alpha"), (1124, "leak_in_omega")];
            report
                .assert_findings(&[alpha, omega].map(|(bytes, site)| leak("device").bytes(bytes).site(site)));
        }
        "end-reuse-stderr" => assert_eq!(outcome.folder.read("reuse_stderr.out"), "data\n"),
        "fork-exit" | "fork-_exit" | "fork-exec" => assert_eq!(outcome.recordings().len(), 1),
        "many-events" => assert_eq!(report.find(&leak("event")).count(), 100_000),
        "many-stacks" => assert_eq!(report.findings().len(), 4096),
        _ => {}
    }
}

/// The cases find each other in the working folder, so a fresh one gets a link to each.
fn start(hip: Runtime, apps: &Path, command: &str) -> Outcome {
    let folder = Folder::default();
    for app in fs::read_dir(apps).unwrap().flatten() {
        symlink(app.path().read_link().unwrap_or(app.path()), folder.join(app.file_name())).unwrap();
    }
    let shell = hip.command("sh").args(["-c", &format!("exec {command}")]);
    shell.env("HIPLEAK_OPTIONS", "output=out/").in_folder(&folder).preloaded()
}

fn ending(outcome: &Outcome) -> String {
    match (outcome.status.code(), outcome.status.signal()) {
        (Some(code), _) => format!("exit {code}"),
        (_, Some(libc::SIGABRT)) => "SIGABRT".into(),
        (_, Some(libc::SIGSEGV)) => "SIGSEGV".into(),
        (_, Some(libc::SIGTERM)) => "SIGTERM".into(),
        (_, Some(libc::SIGKILL)) => "SIGKILL".into(),
        _ => outcome.status.to_string(),
    }
}
