//! `hipleak.toml`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use hipleak_e2e::Program;

use crate::{app, check, record};

#[test]
fn the_file_holds_the_flags_and_flags_win() {
    let folder = record(&["weights stream twice peak", "bias _exit"]);
    folder.write("a.supp", "stream:*");
    folder.write("empty.supp", "");
    let clean = "suppressions = [\"a.supp\"]\nfail-on = [\"leak\"]\nmax-bytes = \"1MiB\"\nmax-peak = 9437184\n\
        allow-held = true\n";
    let typed = "\u{feff}Suppressions='a.supp'\r\n\r\n  fail_on = \"Leak, growth\" \r\nMAX_BYTES = \"1 m\"\r\n\
        max-peak = '9M'\r\nallow_held = true";
    for text in [clean, typed] {
        folder.write("hipleak.toml", text);
        check(&folder, "").assert_code(0).assert_stdout_has("hipleak.toml");
        for flag in ["--suppressions empty.supp", "--fail-on misuse", "--max-bytes 1K", "--max-peak 1M"] {
            check(&folder, flag).assert_code(23);
        }
        check(&folder, "--allow-held=false").assert_code(24);
        check(&folder, "--config /dev/null").assert_code(23);
    }
}

#[test]
fn it_is_found_from_a_build_folder_and_its_paths_are_its_own() {
    let folder = record(&["bias"]);
    fs::create_dir(folder.join("build")).unwrap();
    folder.write("hipleak.toml", "write-baseline = 'known'");
    let from_build = Program::new("env")
        .args(["-C", "build"])
        .arg(hipleak_e2e::hipleak_path())
        .args(["check", "../recordings"])
        .in_folder(&folder);
    from_build.bare().assert_code(23);
    folder.write("hipleak.toml", "baseline = 'known'\nallow-no-hip = true\nno-default-suppressions = true");
    from_build.bare().assert_code(0);
    app("bias").in_folder(&folder).run().assert_code(0);
    Program::new("true").in_folder(&folder).run().assert_code(0);

    fs::set_permissions(&*folder, Permissions::from_mode(0o1777)).unwrap();
    from_build.bare().assert_code(23);
    fs::set_permissions(&*folder, Permissions::from_mode(0o700)).unwrap();
    fs::create_dir(folder.join("build/.git")).unwrap();
    from_build.bare().assert_code(23);
}

#[test]
fn a_mistake_is_named_by_file_and_line() {
    let folder = record(&["peak"]);
    let mistakes = [
        ("max-byte = 1", "max-byte: unknown key"),
        ("[gate]", "gate: unknown key"),
        ("max-bytes = \"2X\"", "max-bytes: \"2X\" is not a size"),
        ("max-bytes = -1", "max-bytes: expected a number of bytes"),
        ("max-bytes = 2G", ""),
        ("fail-on = [\"leeks\"]", "fail-on: \"leeks\" is not a type"),
        ("allow-no-hip = \"yes\"", "allow-no-hip: expected true or false"),
        ("allow_held = false", "allow_held: duplicate key"),
        ("baseline", ""),
    ];
    for (line, cause) in mistakes {
        folder.write("hipleak.toml", format!("# settings\nallow-held = true\n{line}\n"));
        check(&folder, "").assert_code(2).assert_stderr_has(&format!("hipleak.toml:3: {cause}"));
    }
}

#[test]
fn it_may_name_a_baseline_that_is_about_to_be_written() {
    let folder = record(&["bias"]);
    folder.write("hipleak.toml", "baseline = 'known'");
    check(&folder, "").assert_code(2).assert_stderr_has("cannot read known");
    check(&folder, "--write-baseline known").assert_code(23);
    check(&folder, "").assert_code(0).assert_stdout_has("; 1 in the baseline.");
}
