//! What `hipleak run` knows to be missing reaches a later `hipleak check`, and stays private.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use hipleak_e2e::{Folder, Outcome, Program, Runtime, hipleak_path, library_path, unshare};

/// `step STEP RANK COMMAND…` is one of two ranks under `srun --mpi=pmi2`, recording into `disk/job`.
const STEP: &str = r#"step() { step=$1 rank=$2; shift 2
    SLURM_JOB_ID=7 SLURM_STEP_ID=$step SLURM_PROCID=$rank SLURM_STEP_NUM_TASKS=2 PMI_RANK=$rank PMI_SIZE=2 \
    "$hipleak" run --output disk/job -- "$@"; }
    clean="$bench hip 20 hot 1 9""#;

fn with_programs(shell: Program, script: &str) -> Program {
    let shell = shell.args(["-c", &format!("{STEP}\n{script}")]).env("hipleak", hipleak_path());
    shell
        .env("bench", Runtime::Mock.build("hostile/bench"))
        .env("leaky", Runtime::Mock.build("hostile/linked"))
}

fn shell(script: &str) -> Program {
    with_programs(Program::new("sh"), script)
}

#[test]
fn a_folder_that_is_removed_between_tests_is_a_gap() {
    for second_clean_up in ["rm -r hipleak-out", "rm hipleak-out/*/*"] {
        let outcome = shell(&format!("rm -r hipleak-out; $leaky 77; {second_clean_up}; $clean")).run();
        outcome.assert_code(24).assert_stderr_has("hipleak.linked.").assert_stderr_has("was removed");
        outcome.folder.hipleak(["check", "hipleak-out"]).assert_code(24);
    }
}

#[test]
fn slurm_steps_with_pmi_are_kept_apart() {
    let outcome = shell("step 0 0 $clean; step 0 1 $clean; step 1 0 $clean; $hipleak check disk/job").bare();
    outcome.assert_code(24).assert_stdout_has("ranks of job 7.1").assert_stdout_has("missing: 1");
}

#[test]
fn a_step_in_which_no_rank_recorded_is_not_overlooked() {
    let steps = "step 0 0 $clean; step 0 1 $clean; step 1 0 true; step 1 1 true; $hipleak check disk/job";
    shell(steps).bare().assert_code(24).assert_stdout_has("job-7.1");
    // The first rank to end finds the folder empty.
    shell("step 0 0 true; step 0 0 $clean; step 0 1 $clean; $hipleak check disk/job").bare().assert_code(0);
}

/// Runs two clean ranks, uses the disk up, runs `second`, and checks the job.
fn after_filling(limit: &str, fill: &str, second: &str) -> Option<Outcome> {
    let script = format!(
        "mkdir disk && mount -t tmpfs -o {limit} none disk && export TMPDIR=$PWD || exit
         step 0 0 $clean; step 0 1 $clean; $hipleak check disk/job || exit 99
         {fill} 2>&-; {second}; $hipleak check disk/job"
    );
    Some(with_programs(unshare(&["--mount"])?.arg("sh"), &script).bare())
}

#[test]
fn a_disk_that_fills_between_two_steps_fails_the_later_check() {
    let no_bytes = ("size=4m", "cat /dev/zero >disk/ballast");
    let no_files = ("nr_inodes=20", "(cd disk && touch $(seq 20))");
    for (limit, fill) in [no_bytes, no_files] {
        for second in
            ["step 1 0 $leaky 77; step 1 1 $leaky 77", "$hipleak run --output disk/job -- $leaky 77"]
        {
            let Some(outcome) = after_filling(limit, fill, second) else { return };
            outcome.assert_code(24).assert_stdout_has("could not record");
        }
    }
}

#[test]
fn what_is_made_in_a_shared_folder_is_private() {
    let folder = Folder::default();
    fs::set_permissions(&*folder, Permissions::from_mode(0o1777)).unwrap();
    let script =
        "umask 0; $hipleak run -- $leaky 77; step 0 0 $leaky 77; $hipleak run --output . -- $leaky 77
        export LD_PRELOAD=$library; $leaky 77; HIPLEAK_OPTIONS=output=deep/er/ $leaky 77";
    shell(script).env("library", library_path()).in_folder(&folder).bare().assert_code(0);
    let made: Vec<_> = fs::read_dir(&*folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(made.len(), 5, "{made:?}");
    for path in made {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
    }
}
