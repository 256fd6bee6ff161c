//! What `check` reads of a folder, and what it says of files that it cannot trust.

use std::fs;
use std::os::unix::fs::symlink;

use hipleak_e2e::{Folder, Program, leak};

use crate::{app, check, hipleak, record, record_into, report};

/// `recordings` is clean, and `elsewhere/leak.rec` is not.
fn clean_beside_a_leak() -> Folder {
    let folder = record(&["peak"]);
    let options = "output=elsewhere/leak.rec:quiet=1";
    app("bias").env("HIPLEAK_OPTIONS", options).in_folder(&folder).preloaded().assert_code(0);
    folder
}

fn shell(folder: &Folder, script: &str) {
    Program::new("sh").args(["-ec", script]).in_folder(folder).bare().assert_code(0);
}

#[test]
fn what_is_hipleaks_is_read_once_under_any_name() {
    let folder = clean_beside_a_leak();
    hipleak(&folder, "check elsewhere --report shard.json").assert_code(23);
    hipleak(&folder, "check elsewhere recordings --report merged.json").assert_code(23);
    let places = [
        "ln -s ../../elsewhere linked; ln -s .. loop",
        "cp ../../elsewhere/leak.rec leak.out",
        "cp ../../elsewhere/leak.rec LEAK.REC.1",
        "cp ../../shard.json .",
        "cp ../../shard.json ../../merged.json ../../elsewhere/leak.rec .",
    ];
    for place in places {
        let others = r#"echo '{"name": "other"}' > package.json; echo log > test.log; mkfifo pipe"#;
        shell(
            &folder,
            &format!("rm -rf recordings/x; mkdir recordings/x; cd recordings/x; {others}; {place}"),
        );
        let found = report(&folder, "");
        found.assert_findings(&[leak("device").count(1)]);
        assert_eq!(found["processes"].as_array().unwrap().len(), 2, "{place}");
    }
}

#[test]
fn the_report_that_is_about_to_be_replaced_is_no_evidence() {
    let folder = clean_beside_a_leak();
    hipleak(&folder, "check . --report all.json").assert_code(23);
    fs::remove_dir_all(folder.join("elsewhere")).unwrap();
    hipleak(&folder, "check . --report all.json").assert_code(0);
}

#[test]
fn what_should_have_been_read_is_named() {
    let folder = clean_beside_a_leak();
    let losses = [
        ("shard-2", "ln -s absent shard-2"),
        ("leak.rec.gz", "gzip < ../elsewhere/leak.rec > leak.rec.gz"),
        ("pipe.rec", "mkfifo pipe.rec"),
        ("a.could-not-record.rec", ": > a.could-not-record.rec"),
    ];
    for (name, loss) in losses {
        shell(&folder, &format!("cd recordings; {loss}"));
        check(&folder, "").assert_code(24).assert_stdout_has(&format!("recordings/{name}"));
        fs::remove_file(folder.join("recordings").join(name)).unwrap();
    }
    hipleak(&folder, "report elsewhere --output shard.json");
    folder.write("recordings/shard.json", &folder.read("shard.json")[..200]);
    check(&folder, "").assert_code(2).assert_stderr_has("recordings/shard.json");
}

#[test]
fn a_finished_recording_with_any_bit_flipped_is_refused() {
    let folder = clean_beside_a_leak();
    let whole = fs::read(folder.join("elsewhere/leak.rec")).unwrap();
    let used = (0..whole.len()).filter(|&at| whole[at] != 0).step_by(37);
    for at in (0..256).step_by(4).chain(used).chain([whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        folder.write("flipped.rec", flipped);
        let outcome = hipleak(&folder, "check flipped.rec");
        // A forked child may still flag a gap, so those bits are outside the checksum.
        let is_gap_flag = (32..40).contains(&at);
        assert!(
            outcome.status.code() == Some(2) || is_gap_flag && !outcome.status.success(),
            "byte {at}: {outcome}"
        );
    }
}

#[test]
fn a_pipe_as_a_settings_file_is_read_or_refused() {
    let folder = record(&["bias"]);
    shell(&folder, "mkfifo pipe");
    for flag in ["suppressions", "baseline", "config"] {
        check(&folder, &format!("--{flag} pipe")).assert_code(2).assert_stderr_has("nothing writes to");
    }
    let slow = Program::new("bash")
        .args(["-c", r#""$0" check recordings --suppressions <(sleep 1.5; echo leak:bias)"#]);
    slow.arg(hipleak_e2e::hipleak_path()).in_folder(&folder).bare().assert_code(0);
}

#[test]
fn a_suggested_command_works_for_any_path() {
    let folder = Folder::default();
    record_into(&folder, "recordings", app("bias stream"));
    symlink("recordings", folder.join("-it's $here")).unwrap();
    folder.write("-a b.supp", "stream:*");
    let outcome = folder.hipleak(["check", "--suppressions=-a b.supp", "--own-code=-x", "--", "-it's $here"]);
    let next = outcome.assert_code(23).stdout.lines().find_map(|line| line.strip_prefix("Next: hipleak"));
    let typed = Program::new("sh").args(["-c", &format!("\"$0\"{}", next.unwrap())]);
    typed.arg(hipleak_e2e::hipleak_path()).in_folder(&folder).bare().assert_code(0);
    assert!(folder.join("hipleak.html").exists());
}
