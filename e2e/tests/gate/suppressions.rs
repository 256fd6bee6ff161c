//! Suppression files and the default sets.

use hipleak_e2e::{Folder, MIB, Program, Runtime, finding, leak};
use serde_json::json;

use crate::{app, check, hipleak, marked, record, record_into, report};

#[test]
fn rules_select_by_frame_type_and_kind() {
    let folder = record(&["weights bias stream twice"]);
    let leaks = ["leak_bias", "leak_stream", "leak_weights"];
    let cases: [(&str, &[&str]); 18] = [
        ("leak:weights", &["leak_weights"]),
        ("leak:^leak_*t$", &[]),
        ("leak:^leak_b*s$", &["leak_bias"]),
        ("leak:^main$", &leaks),
        ("leak:gate/findings.cpp", &leaks),
        ("leak:gate/findings$", &leaks),
        ("leak:^findings.cpp\nleak:Weights\nleak:findings.cpp:15", &[]),
        ("leak:hipStreamCreate", &["leak_stream"]),
        ("misuse:main", &["free_twice"]),
        ("stream:*", &["leak_stream"]),
        ("leak.device:main", &["leak_bias", "leak_weights"]),
        ("held:bias\ndangling:*", &["leak_bias"]),
        ("leak:allocate <- bias <- main", &["leak_bias"]),
        ("leak:bias <- allocate\nleak:bias <- bias", &[]),
        ("leak:^leak_stream$ <- findings.cpp <- ^main$", &["leak_stream"]),
        ("leak:hipMalloc <= allocate <= bias", &["leak_bias"]),
        ("leak:hipMalloc <= bias\nleak:allocate <= bias\nleak:* <= allocate <= main", &[]),
        ("leak:* <= * <= ^main in findings.cpp$", &["leak_stream"]),
    ];
    for (rules, suppressed) in cases {
        folder.write("rules.supp", rules);
        let judged = report(&folder, "--suppressions rules.supp");
        assert_eq!(marked(&judged, "suppressed"), suppressed, "{rules}");
        assert_eq!(marked(&judged, "fails").len(), 4 - suppressed.len(), "{rules}");
    }
}

#[test]
fn each_line_is_counted_however_the_file_was_saved() {
    let folder = record(&["weights bias bias"]);
    let clean = "# known\nleak:allocate\n\nleak:absent\n";
    let typed = "\u{feff}# known\r\n  LEAK : allocate \r\n\t\r\nLeak:absent";
    for text in [clean, typed] {
        folder.write("a.supp", text);
        let outcome = check(&folder, "--suppressions a.supp");
        outcome
            .assert_code(0)
            .assert_stdout_has("a.supp:2 hid 2 findings")
            .assert_stdout_has("a.supp:4 matched nothing");
        assert!(!outcome.stdout.contains("[id "), "{outcome}");
        let judged = report(&folder, "--suppressions a.supp");
        let uses = judged["gate"]["suppressions"].as_array().unwrap().iter();
        let uses: Vec<_> = uses.map(|rule| json!([rule["line"], rule["count"], rule["bytes"]])).collect();
        assert_eq!(uses, [json!([2, 3, MIB + 8192]), json!([4, 0, 0])]);
    }
}

#[test]
fn a_bad_rule_is_named_by_file_and_line() {
    let folder = record(&["peak"]);
    let mistakes = [
        ("race:main", "unknown rule \"race\""),
        ("leak.devise:main", "unknown rule \"leak.devise\""),
        ("main", "expected a rule like leak:PATTERN"),
        ("leak:a <- b <= c", "a rule takes either"),
        ("leak: ", "the pattern is empty"),
    ];
    for (line, cause) in mistakes {
        folder.write("a.supp", format!("leak:fine\n\n{line}\n"));
        check(&folder, "--suppressions a.supp")
            .assert_code(2)
            .assert_stderr_has(&format!("a.supp:3: {cause}"));
    }
    check(&folder, "--suppressions /dev/zero").assert_code(2).assert_stderr_has("over the limit");
}

#[test]
fn generated_rules_cover_todays_findings_and_no_others() {
    let folder = record(&["weights stream twice"]);
    hipleak(&folder, "report recordings --format suppressions --output today.supp").assert_code(0);
    let outcome = check(&folder, "--suppressions today.supp");
    assert!(!outcome.assert_code(0).stdout.contains("matched nothing"), "{outcome}");

    record_into(&folder, "recordings", app("bias"));
    assert_eq!(marked(&report(&folder, "--suppressions today.supp"), "fails"), ["leak_bias"]);
}

#[test]
fn a_rule_for_a_stripped_program_hides_one_site() {
    let (hip, folder) = (Runtime::any(), Folder::default());
    let stripped = folder.join("stripped");
    Program::new("strip").arg("-o").arg(&stripped).arg(hip.build("gate/findings")).bare().assert_code(0);
    let run =
        |word: &str, flag: &str| hip.command(&stripped).arg(word).in_folder(&folder).flags([flag]).run();
    run("weights", "--report=a.supp").assert_code(23);
    run("weights", "--suppressions=a.supp").assert_code(0);
    run("bias", "--suppressions=a.supp").assert_code(23);
}

#[test]
fn the_library_honours_the_same_file_at_exit() {
    let folder = Folder::default();
    folder.write("a.supp", "leak:leak_weights\r\n");
    let options = "suppressions=a.supp:exitcode=9";
    let run = |words| app(words).env("HIPLEAK_OPTIONS", options).in_folder(&folder).preloaded();
    run("weights chdir").assert_code(0).assert_stderr_has("a.supp:1");
    run("weights bias").assert_code(9).assert_stderr_has("leak_bias");

    folder.write("a.supp", "leek:leak_weights");
    run("weights")
        .assert_code(9)
        .assert_stderr_has("a.supp:1: unknown rule")
        .assert_stderr_has("leak_weights");
}

#[test]
fn suppressing_a_cache_does_not_hide_its_growth() {
    let folder = record(&["cache"]);
    folder.write("cache.supp", "leak:fill_cache\ndevice:fill_cache");
    folder.write("growth.supp", "growth:fill_cache");
    report(&folder, "").assert_only(&[leak("device").count(400)]);
    check(&folder, "--fail-on growth").assert_code(23);

    let judged = report(&folder, "--suppressions cache.supp");
    let growth = finding("growth", "device").field("suppressed", false);
    judged.assert_only(&[leak("device").field("suppressed", true), growth]);
    check(&folder, "--suppressions cache.supp --fail-on leak")
        .assert_code(0)
        .assert_stdout_has("findings.cpp");
    check(&folder, "--suppressions cache.supp --fail-on growth").assert_code(23);
    check(&folder, "--suppressions cache.supp --suppressions growth.supp --fail-on growth").assert_code(0);

    folder.write("stored.json", (*judged).to_string());
    assert_eq!(*hipleak(&folder, "report stored.json --format json").report(), *report(&folder, ""));
}

#[test]
fn a_default_set_hides_a_cache_and_not_a_forgotten_handle() {
    for hip in Runtime::all() {
        let user = hip.app("gate/blas_user").arg(hip.build("gate/librocblas.so"));
        let cache = leak("module").field("suppressed", true);
        let handle = leak("device").bytes(32 * MIB).site("rocblas_create_handle").field("fails", true);
        user.run().assert_code(23).report().assert_findings(&[cache.clone(), handle]);

        let fixed = user.arg("fixed");
        let outcome = fixed.run();
        outcome.assert_code(0).report().assert_findings(&[cache]);
        assert_eq!(outcome.stderr.lines().filter(|line| line.contains("rocBLAS")).count(), 1, "{outcome}");
        outcome.assert_stderr_has("hipleak: clean: no findings among");
        fixed.flags(["--no-default-suppressions"]).run().assert_code(23);
    }
}

#[test]
fn what_an_installed_library_made_is_the_users_to_release_through_it() {
    let (hip, folder) = (Runtime::any(), Folder::default());
    let installed = folder.join("site-packages/librocblas.so");
    std::fs::create_dir(folder.join("site-packages")).unwrap();
    std::fs::copy(hip.build("gate/librocblas.so"), &installed).unwrap();
    let outcome = hip.app("gate/blas_user").arg(installed).run();
    outcome.assert_code(23).assert_stderr_has("1. leak in main at blas_user.cpp");
    outcome.assert_stderr_has("Fix: Call rocblas_destroy_handle on each handle");
}
