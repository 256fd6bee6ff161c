//! Exit statuses, `--fail-on`, the limits and the allowances.

use hipleak_e2e::{Folder, Program};

use crate::{app, check, hipleak, marked, record, report};

#[test]
fn the_status_follows_the_verdict() {
    check(&record(&["peak"]), "").assert_code(0);
    check(&record(&["peak", "bias"]), "").assert_code(23).assert_stdout_has("leak_bias");
    check(&Folder::default(), "").assert_code(2).assert_stderr_has("recordings");
}

#[test]
fn a_run_without_hip_is_incomplete_unless_allowed() {
    let program = Program::new("true");
    program.run().assert_code(24).assert_stderr_has("No HIP call was seen").assert_stderr_has("LD_PRELOAD");
    program.flags(["--allow-no-hip"]).run().assert_code(0);

    let folder = Folder::default();
    hipleak(&folder, "check .").assert_code(24).assert_stdout_has("No HIP call was seen");
    hipleak(&folder, "check . --allow-no-hip").assert_code(0);
}

#[test]
fn held_handles_are_incomplete_unless_allowed_suppressed_or_failing() {
    let folder = record(&["bias _exit"]);
    folder.write("bias.supp", "leak:leak_bias");
    check(&folder, "").assert_code(24).assert_stdout_has("--allow-held");
    check(&folder, "--allow-held").assert_code(0);
    check(&folder, "--suppressions bias.supp").assert_code(0);
    check(&folder, "--fail-on held").assert_code(23);
}

#[test]
fn fail_on_replaces_the_default_types() {
    let folder = record(&["bias twice"]);
    assert_eq!(marked(&report(&folder, ""), "fails"), ["free_twice", "leak_bias"]);
    assert_eq!(marked(&report(&folder, "--fail-on Misuse,growth"), "fails"), ["free_twice"]);
    check(&folder, "--fail-on dangling").assert_code(0);
    check(&folder, "--fail-on none").assert_code(0);
    check(&folder, "--fail-on dangling --fail-on leak").assert_code(23);
    check(&folder, "--fail-on leeks").assert_code(2).assert_stderr_has("\"leeks\" is not a type");
}

#[test]
fn max_bytes_covers_a_sum_of_bytes_and_nothing_else() {
    let folder = record(&["weights", "bias"]);
    check(&folder, "--max-bytes 1028KiB").assert_code(0).assert_stdout_has("within --max-bytes");
    check(&folder, "--max-bytes 1052671").assert_code(23).assert_stdout_has("over --max-bytes");
    check(&folder, "--max-bytes lots").assert_code(2).assert_stderr_has("not a size");
    let judged = report(&record(&["weights stream twice"]), "--max-bytes 2G");
    assert_eq!(marked(&judged, "fails"), ["free_twice", "leak_stream"]);
}

#[test]
fn max_peak_is_for_each_process_and_needs_no_finding() {
    let folder = record(&["peak", "peak"]);
    check(&folder, "--max-peak 8M").assert_code(0);
    check(&folder, "--max-peak 8388607").assert_code(23).assert_stdout_has("over --max-peak");
    app("peak").flags(["--max-peak", "7M"]).run().assert_code(23).report().assert_verdict("findings");
}

#[test]
fn a_stored_report_is_judged_as_its_recordings_are() {
    let folder = record(&["weights stream", "bias _exit", "twice peak"]);
    folder.write("some.supp", "leak:leak_bias\nstream:*\nleak:absent");
    check(&folder, "--write-baseline known").assert_code(23);
    let settings = [
        "",
        "--suppressions some.supp --max-bytes 2M",
        "--baseline known --max-peak 1M",
        "--fail-on none --allow-held",
    ];
    let expected = settings.map(|flags| report(&folder, flags));
    for stored in &expected {
        folder.write("stored.json", (**stored).to_string());
        for (flags, expected) in settings.iter().zip(&expected) {
            let again = hipleak(&folder, &format!("report stored.json --format json {flags}")).report();
            assert_eq!(*again, **expected, "{flags}");
        }
    }
}

#[test]
fn a_mistake_in_the_settings_stops_run_before_the_command() {
    let mistakes = ["--suppressions=absent", "--baseline=absent", "--config=absent"];
    for flag in mistakes {
        let outcome = Program::new("touch").arg("started").flags([flag]).run();
        outcome.assert_code(2).assert_stderr_has("absent");
        assert!(!outcome.folder.join("started").exists(), "{flag}");
    }
}
