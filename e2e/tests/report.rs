//! `hipleak report`: its inputs, good and bad, and where its output goes.

use std::fs;

use hipleak_e2e::{Folder, Mode, Outcome, Program, Runtime, hipleak, hipleak_path, leak, tool};

/// A folder with `app.rec`, which has ten leaks, and its report `app.json`.
fn recorded() -> Folder {
    let app = Runtime::any().app("stacks/shapes-gcc-O2-g").env("HIPLEAK_OPTIONS", "output=app.rec");
    let folder = app.preloaded().assert_code(0).folder.clone();
    folder.hipleak(["report", "app.rec", "--output", "app.json"]).assert_code(0);
    folder
}

#[test]
fn a_bad_file_gets_an_error_that_names_it_and_the_cause() {
    let folder = recorded();
    let (recording, json) = (fs::read(folder.join("app.rec")).unwrap(), folder.read("app.json"));
    let mut newer = recording.clone();
    newer[8] = 99;
    let newer_json = r#"{"schema": 99, "findings": "of another shape"}"#;
    let stray_process = json.replace(r#""process": 0"#, r#""process": 7"#);
    let cases: [(&str, &[u8], &str); 11] = [
        ("empty.rec", b"", "the file is empty"),
        ("empty.json", b"", "the file is empty"),
        ("header.rec", &recording[..40], "truncated"),
        ("half.rec", &recording[..recording.len() / 2], "truncated"),
        ("foreign.rec", b"\x7fELF\x02\x01\x01", "not a hipleak recording"),
        ("newer.rec", &newer, "format version 99"),
        ("half.json", &json.as_bytes()[..json.len() / 2], "truncated"),
        ("foreign.json", br#"{"name": "package"}"#, "nor a hipleak JSON report"),
        ("newer.json", newer_json.as_bytes(), "schema version 99"),
        ("damaged.json", br#"{"schema": 1, "verdict": 3}"#, "line 1"),
        ("stray.json", stray_process.as_bytes(), "a process that is not listed"),
    ];
    for (name, contents, cause) in cases {
        folder.write(name, contents);
        let outcome = folder.hipleak(["report", name]);
        outcome.assert_code(2).assert_stderr_has(name).assert_stderr_has(cause);
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("", 1), "{outcome}");
    }
    folder.hipleak(["report", "missing.rec"]).assert_code(2).assert_stderr_has("missing.rec: No such file");
    folder.hipleak(["report", "/dev/zero"]).assert_code(2).assert_stderr_has("not a regular file");
}

#[test]
fn a_stored_report_reads_as_its_recording_does_however_it_was_saved() {
    let folder = recorded();
    let json = folder.read("app.json");
    folder.write("saved.JSON", format!("\u{feff}\r\n{}\r\n", json.replace('\n', "\r\n")));
    assert_eq!(folder.hipleak(["report", "saved.JSON", "--format", "json"]).stdout, json);
    let text = |path| folder.hipleak(["report", path]).stdout.replace(path, "PATH");
    assert_eq!(text("app.json"), text("app.rec"));
}

#[test]
fn a_folder_gives_its_recordings_at_any_depth_each_once() {
    let folder = recorded();
    fs::create_dir_all(folder.join("a/b")).unwrap();
    fs::copy(folder.join("app.rec"), folder.join("a/b/other.rec")).unwrap();
    let report = folder.hipleak(["report", ".", "a", "app.rec", "--format", "json"]).report();
    report.find(&leak("device").count(2).site("worker"));
    folder.hipleak(["report", "."]).assert_stdout_has("in 2 runs and 2 processes.");
}

#[test]
fn a_failure_leaves_the_earlier_output_as_it_was() {
    let folder = recorded();
    let before = folder.read("app.json");
    folder.hipleak(["report", "missing.rec", "--output", "app.json"]).assert_code(2);
    folder.hipleak(["report", "app.rec", "--output", "app.doc"]).assert_code(2).assert_stderr_has(".json");
    let small_disk = r#"trap '' XFSZ; ulimit -f 1; exec "$0" report app.rec --output app.json"#;
    let limited = Program::new("sh").args(["-c", small_disk]).arg(hipleak_path());
    limited.in_folder(&folder).bare().assert_code(2).assert_stderr_has("cannot write app.json");
    assert_eq!((folder.read("app.json"), folder.files().len()), (before, 2));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = recorded();
    for format in ["text", "json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let report = hipleak(["report", "app.rec", "--format", format]).in_folder(&folder);
        let outcome = report.spawn_with(Mode::Bare, |command| _ = command.stdout(writer)).wait();
        assert_eq!(outcome.assert_code(0).stderr, "");
    }
}

#[test]
fn colour_is_for_a_terminal_only() {
    let Some(script) = tool("script") else { return };
    let folder = recorded();
    let command = r#""$HIPLEAK" report app.json"#;
    let on_terminal = Program::new(script).args(["-qec", command, "/dev/null"]).in_folder(&folder);
    let on_terminal = on_terminal.env("HIPLEAK", hipleak_path()).env("TERM", "xterm").env("NO_COLOR", "");
    let is_red = |outcome: Outcome| outcome.assert_stdout_has("1. leak").stdout.contains("\x1b[31m");
    assert!(is_red(on_terminal.bare()));
    assert!(!is_red(on_terminal.env("NO_COLOR", "1").bare()));
    assert!(!is_red(folder.hipleak(["report", "app.json"])));
}

#[test]
fn a_small_clean_run_has_its_tables_only_under_all() {
    let app = Runtime::any().app("growth/shapes").arg("sawtooth");
    let outcome = app.run();
    assert_eq!(
        outcome.assert_code(0).stderr.matches("hipleak: ").count(),
        outcome.stderr.lines().count(),
        "{outcome}"
    );
    let all = outcome.folder.hipleak(["report", "report.json", "--all"]);
    all.assert_stdout_has("Peak on device 0");
    assert!(!all.stdout.contains("0 B         0 B"), "{all}");
}
