//! The recipes of `docs/ci.md`, under the real test runners and Open MPI.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hipleak_e2e::{Folder, Outcome, Program, Report, Runtime, hipleak, hipleak_path, leak, repository, tool};
use serde_json::Value;

fn suite(name: &str) -> PathBuf {
    repository().join("test-apps/suites").join(name)
}

fn runner(name: &str) -> Option<Program> {
    let hip = Runtime::any();
    let programs =
        ["dense_reshape", "sparse_reshape", "assemble_once"].map(|app| hip.build(&format!("tensor/{app}")));
    Some(hip.command(tool(name)?).env("TENSOR", programs[0].parent().unwrap()))
}

/// A field of each process in which something was found.
fn culprits(report: &Report, field: &str) -> BTreeSet<String> {
    let findings = report.findings();
    let occurrences = findings.iter().flat_map(|finding| finding.0["occurrences"].as_array().unwrap());
    let process = |occurrence: &Value| &report["processes"][occurrence["process"].as_u64().unwrap() as usize];
    occurrences.map(|occurrence| process(occurrence)[field].to_string()).collect()
}

#[track_caller]
fn assert_names_the_leaky_tests(outcome: &Outcome) {
    let report = outcome.assert_code(23).report();
    assert_eq!(report["processes"].as_array().unwrap().len(), 3, "{report}");
    let tests = Vec::from_iter(culprits(&report, "test"));
    assert!(
        tests.len() == 2 && tests[0].contains("assembles") && tests[1].contains("reshapes_sparse"),
        "{tests:?}"
    );
    outcome.assert_stderr_has("assembles").assert_stderr_has("reshapes_sparse");
    assert!(!outcome.stderr.contains("keeps_dense"), "{outcome}");
}

#[test]
fn ctest() {
    let (Some(cmake), Some(ctest)) = (runner("cmake"), runner("ctest")) else { return };
    let folder = Folder::default();
    cmake.arg(suite("ctest")).in_folder(&folder).bare().assert_code(0);
    assert_names_the_leaky_tests(&ctest.arg("-j2").in_folder(&folder).run());
}

#[test]
fn pytest() {
    let Some(pytest) = runner("venv/bin/pytest") else { return };
    let pytest = pytest.args(["-p", "no:cacheprovider"]).env("PYTHONDONTWRITEBYTECODE", "1");
    assert_names_the_leaky_tests(&pytest.arg(suite("pytest")).run());
}

#[test]
fn lit() {
    let Some(lit) = runner("venv/bin/lit") else { return };
    assert_names_the_leaky_tests(&lit.arg("-j2").arg(suite("lit")).run());
}

/// Four ranks on this machine, which talk through shared memory alone.
fn mpirun(folder: &Folder) -> Option<Program> {
    let local = "--mca plm isolated --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo";
    let mpirun = Runtime::any().command(tool("mpirun.openmpi")?).args(local.split(' '));
    // A launch that ends removes the user's session folder, from under one that is starting.
    let mpirun = mpirun.in_folder(folder).env("TMPDIR", &**folder);
    Some(mpirun.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "4"]))
}

/// Ranks 1 and 3 leak 77 bytes each, and the others nothing.
fn job(script: &str) -> Vec<PathBuf> {
    let app = Runtime::any().build("suites/ranks");
    let script = format!(r#"{script}; exec "$0""#);
    vec!["sh".into(), "-c".into(), script.into(), app]
}

#[track_caller]
fn assert_names_the_leaky_ranks(report: &Report) {
    report.assert_findings(&[leak("device").count(2).bytes(154)]);
    assert_eq!(Vec::from_iter(culprits(report, "rank")), ["1", "3"]);
}

#[test]
fn run_around_mpirun() {
    let Some(mpirun) = mpirun(&Folder::default()) else { return };
    let outcome = mpirun.args(job(":")).run();
    assert_names_the_leaky_ranks(&outcome.assert_code(23).assert_stderr_has("4 ranks").report());
}

fn printed_check(outcome: &Outcome) -> Program {
    let hints: Vec<_> =
        outcome.stderr.lines().filter_map(|line| line.split_once("run: hipleak check ")).collect();
    assert_eq!(hints.len(), 1, "{outcome}");
    hipleak(["check", hints[0].1, "--report", "report.json"]).in_folder(&outcome.folder)
}

fn checked(outcome: &Outcome, status: i32) -> Report {
    let check = printed_check(outcome).bare();
    Report::parse(&check.assert_code(status).folder.read("report.json"), check.to_string())
}

#[test]
fn run_as_each_rank_records_into_one_folder_a_launch() {
    let folder = Folder::default();
    let Some(mpirun) = mpirun(&folder) else { return };
    let launch = mpirun.arg(hipleak_path()).args(["run", "--output", "shared", "--"]).args(job(":"));
    for launches in 1..=2 {
        let outcome = launch.bare();
        assert_eq!(outcome.assert_code(0).stderr.lines().count(), 2, "{outcome}");
        assert_eq!(std::fs::read_dir(folder.join("shared")).unwrap().count(), launches);
        assert_names_the_leaky_ranks(&checked(&outcome, 23));
    }
}

#[test]
fn ranks_that_lost_the_library_are_named() {
    let Some(mpirun) = mpirun(&Folder::default()) else { return };
    // As on another node, to which the launcher does not forward the variable.
    let lose =
        r#"[ $((OMPI_COMM_WORLD_RANK % 2)) = 0 ] || HIPLEAK_RUN= LD_PRELOAD=${LD_PRELOAD#*libhipleak.so}"#;
    let outcome = mpirun.args(job(lose)).run();
    outcome.assert_code(24).assert_stderr_has("2 of the 4 ranks").assert_stderr_has("missing: 1, 3");
}

#[test]
fn a_slurm_step_is_a_job_and_a_batch_script_is_not() {
    let batch = Runtime::Mock.app("hostile/ending").args(["exit", "77"]).env("SLURM_JOB_ID", "7");
    let batch = batch.env("SLURM_NTASKS", "2").env("SLURM_PROCID", "0");
    let gaps = batch.run().report().assert_only(&[leak("device")])["incomplete"].to_string();
    assert!(!gaps.contains("rank"), "{gaps}");

    let folder = Folder::default();
    let step = batch.env("SLURM_STEP_NUM_TASKS", "2").env("SLURM_STEP_ID", "0").in_folder(&folder);
    let first = step.run();
    assert!(checked(first.assert_code(3), 23)["incomplete"].to_string().contains("missing: 1"));
    assert_eq!(step.env("SLURM_PROCID", "1").run().assert_code(3).stderr, "");
    assert_eq!(Vec::from_iter(culprits(&checked(&first, 23), "rank")), ["0", "1"]);
    assert!(folder.join("hipleak-out/job-7.0").is_dir());
}
