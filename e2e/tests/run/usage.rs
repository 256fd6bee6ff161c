//! `hipleak run` and `hipleak lib`: statuses, folders and the command's environment.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hipleak_e2e::{Folder, Outcome, Program, Runtime, hipleak, hipleak_path, leak, library_path};

fn shell(script: &str) -> Program {
    Program::new("sh").args(["-c", script])
}

fn leaky() -> Program {
    Runtime::Mock.app("hostile/linked").arg("77")
}

fn clean() -> Program {
    Runtime::Mock.app("hostile/bench").args(["hip", "20", "hot", "1", "10"])
}

fn announced_folder(outcome: &Outcome) -> &str {
    let first = outcome.stderr.lines().next().unwrap_or_default();
    first.strip_prefix("hipleak: recording into ").unwrap_or_else(|| panic!("{outcome}"))
}

#[test]
fn the_commands_own_failure_comes_before_the_verdict() {
    leaky().run().assert_code(23);
    clean().run().assert_code(0);
    shell("true").run().assert_code(24);
    shell("true").flags(["--allow-no-hip"]).run().assert_code(0);
    let failed = Runtime::Mock.app("hostile/ending").args(["exit", "77"]).run();
    failed.assert_code(3).report().assert_verdict("findings");
    shell("exit 5").flags(["--report", "/dev/null/report.txt"]).run().assert_code(5);
    shell("kill -KILL $$").run().assert_code(137);
    shell("kill -40 $$").run().assert_code(168);
}

#[test]
fn a_command_that_cannot_start_gives_a_shells_status_and_leaves_nothing() {
    let missing = Program::new("./missing").run();
    missing.assert_code(127).assert_stderr_has("cannot start ./missing");
    assert_eq!(fs::read_dir(&*missing.folder).unwrap().count(), 0);
    Program::new("/etc/passwd").run().assert_code(126);
}

#[test]
fn bad_usage_is_refused_before_the_command_starts() {
    let command = shell("echo started");
    for (program, complaint) in [
        (command.clone().flags(["--report", "report.pdf"]), "report.pdf"),
        (command.clone().flags(["--suppressions", "none.supp"]), "none.supp"),
        (command.clone().flags(["--output", "/dev/null/out"]), "/dev/null/out"),
        (command.clone().env("HIPLEAK_OPTIONS", "output='unclosed"), "the quote is not closed"),
    ] {
        assert_eq!(program.run().assert_code(2).assert_stderr_has(complaint).stdout, "");
    }
}

#[test]
fn each_run_judges_only_its_own_subfolder() {
    let folder = Folder::default();
    let first = leaky().in_folder(&folder).run();
    let kept = first.recordings();
    assert_eq!(kept.len(), 1);
    assert_eq!(kept[0].parent().unwrap(), folder.join(announced_folder(&first)));
    assert!(announced_folder(&first).starts_with("hipleak-out/"));

    let second = clean().in_folder(&folder).run();
    second.report().assert_clean();
    assert_eq!(second.recordings(), kept);
}

#[test]
fn clean_recordings_are_kept_only_in_a_named_place() {
    assert!(!clean().run().folder.join("hipleak-out").exists());
    let named = clean().flags(["--output", "it's 100%p: here"]).run();
    assert_eq!(named.assert_code(0).recordings().len(), 1);
    assert!(named.recordings()[0].starts_with(named.folder.join("it's 100%p: here")));
}

#[test]
fn the_folder_is_as_open_as_the_umask_says() {
    let script = r#"umask 002; "$0" run --output out -- true"#;
    let outcome = shell(script).arg(hipleak_path()).bare();
    assert_eq!(outcome.folder.join(announced_folder(&outcome)).metadata().unwrap().mode() & 0o777, 0o775);
}

#[test]
fn stdin_and_stdout_are_the_commands_alone() {
    assert_eq!(shell("cat").stdin("through\n").run().stdout, "through\n");
    let outcome = leaky().run();
    assert_eq!(outcome.assert_stderr_has("linked.c").stdout, "");
}

#[test]
fn reports_are_written_though_stderr_takes_nothing() {
    for (redirection, status) in [("2>&-", 23), ("2>/dev/full", 2)] {
        let script = format!(r#""$0" run --report report.txt -- "$1" 77 {redirection}"#);
        let outcome = shell(&script).arg(hipleak_path()).arg(Runtime::Mock.build("hostile/linked")).bare();
        assert!(outcome.assert_code(status).folder.read("report.txt").contains("linked.c"));
    }
}

#[test]
fn the_users_preloads_and_options_stay() {
    let outcome = shell("echo $LD_PRELOAD").env("LD_PRELOAD", "libm.so.6 libdl.so.2").run();
    assert_eq!(outcome.stdout, format!("{}:libm.so.6:libdl.so.2\n", library_path().display()));
    let report = leaky().env("HIPLEAK_OPTIONS", "depth=1").run().report();
    assert_eq!(report.find(&leak("device")).functions(), ["main"]);
}

#[test]
fn suppressions_in_the_librarys_options_count() {
    let folder = Folder::default();
    folder.write("known.supp", "leak:linked.c\n");
    leaky().in_folder(&folder).env("HIPLEAK_OPTIONS", "suppressions=known.supp").run().assert_code(0);
}

#[test]
fn a_library_that_is_preloaded_already_is_not_loaded_twice() {
    let folder = Folder::default();
    let copy = folder.write("libhipleak.so", fs::read(library_path()).unwrap());
    leaky().preload(copy).run().report().assert_findings(&[leak("device").count(1).bytes(77)]);
}

#[test]
fn a_second_copy_that_a_script_preloads_stays_out() {
    let folder = Folder::default();
    let copy = folder.write("other.so", fs::read(library_path()).unwrap());
    for hip in Runtime::all() {
        let script = hip.command("sh").args(["-c", r#"LD_PRELOAD="$0:$LD_PRELOAD" exec "$1" 77"#]);
        let outcome = script.arg(&copy).arg(hip.build("hostile/linked")).run();
        outcome.report().assert_findings(&[leak("device").count(1).bytes(77)]);
    }
}

#[test]
fn a_process_with_options_of_its_own_is_still_judged() {
    let script = shell(r#"HIPLEAK_OPTIONS=depth=1 "$0" 77"#).arg(Runtime::Mock.build("hostile/linked"));
    script.run().assert_code(23).report().assert_findings(&[leak("device").bytes(77)]);
}

#[test]
fn a_signal_is_told_even_where_nothing_was_held() {
    let killed = Runtime::any().app("gate/findings").args(["peak", "kill"]).run();
    killed.assert_code(137).assert_stderr_has("; the command was killed by signal 9.");
}

#[test]
fn ignored_signals_stay_ignored_and_none_is_blocked() {
    let show = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
    let ignoring = |prefix: &str| {
        let script = format!(r#"exec env --ignore-signal=HUP,CHLD,PIPE {prefix} {show}"#);
        shell(&script).arg(hipleak_path()).bare()
    };
    assert_eq!(ignoring(r#""$0" run --allow-no-hip --"#).assert_code(0).stdout, ignoring("").stdout);
}

#[test]
fn a_background_process_that_ends_soon_is_waited_for() {
    let outcome = shell(r#"(sleep 0.1; "$0" 77) &"#).arg(Runtime::Mock.build("hostile/linked")).run();
    outcome.assert_code(23).report().assert_findings(&[leak("device").bytes(77)]);
}

#[test]
fn a_process_that_goes_on_recording_is_named() {
    let script = r#""$0" >log & until grep -q ready log; do sleep 0.01; done; echo pid $!"#;
    let outcome = shell(script).arg(Runtime::Mock.build("survival/signals")).flags(["--allow-held"]).run();
    let pid = outcome.figure("pid");
    shell(&format!("kill {pid}")).bare().assert_code(0);
    let report = outcome.assert_code(24).report();
    let gaps = report["incomplete"].to_string();
    assert!(gaps.contains(&pid.to_string()) && gaps.contains("signals"), "{report}");
}

#[test]
fn a_recording_that_the_command_removes_is_a_gap() {
    let after = |first: &str, clean_up: &str| {
        let script = format!(r#"{first}; {clean_up}; "$1" hip 20 hot 1 10"#);
        shell(&script).args(["hostile/linked", "hostile/bench"].map(|app| Runtime::Mock.build(app))).run()
    };
    for clean_up in ["rm hipleak-out/*/*", "rm -r hipleak-out", "mv hipleak-out away"] {
        let outcome = after(r#""$0" 77"#, clean_up);
        outcome.assert_code(24).assert_stderr_has("hipleak.linked.").assert_stderr_has("was removed");
        outcome.folder.hipleak(["check", "hipleak-out"]).assert_code(24);
    }
    after("true", "rm -r hipleak-out").assert_code(0);
}

fn install_into(prefix: &Path) -> Program {
    for (from, to) in [(hipleak_path(), "bin/hipleak"), (library_path(), "lib/libhipleak.so")] {
        // Not `fs::copy`: a fork on another thread would keep the file open, and so unfit to execute.
        Program::new("install").arg("-D").arg(from).arg(prefix.join(to)).bare().assert_code(0);
    }
    Program::new(prefix.join("bin/hipleak"))
}

#[test]
fn lib_prints_the_library_beside_the_command_or_in_lib() {
    assert_eq!(hipleak(["lib"]).bare().stdout, format!("{}\n", library_path().display()));
    let prefix = Folder::default();
    let printed = install_into(&prefix).arg("lib").bare().stdout;
    assert_eq!(printed, format!("{}\n", prefix.join("lib/libhipleak.so").display()));
}

#[test]
fn a_prefix_that_ld_preload_cannot_hold_works() {
    let folder = Folder::default();
    let installed = install_into(&folder.join("my tools:1")).env("XDG_CACHE_HOME", folder.join("cache"));
    assert!(Path::new(&installed.clone().arg("lib").bare().stdout).starts_with(folder.join("cache")));
    installed.args(["run", "--"]).arg(Runtime::Mock.build("hostile/linked")).arg("77").bare().assert_code(23);
}
