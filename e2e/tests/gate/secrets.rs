//! What a CI uploads holds no secret.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use hipleak_e2e::Runtime;

use crate::{check, hipleak, record, report};

const SECRET: &str = "swordfish7Q2mW9xLp4Rt8vBn3c";

#[test]
fn no_file_and_no_output_has_a_secret_of_the_command() {
    let script = format!(
        r#"DB_PASSWORD={SECRET} HIPLEAK_TEST='pulls[https://me:{SECRET}@hub]' "$0" bias \
            --api-key {SECRET} --hf-token={SECRET} redis://:{SECRET}@cache ghp_{SECRET} --port 8080; exit 1"#
    );
    let hip = Runtime::any();
    let reports = ["txt", "html", "xml", "sarif", "pftrace", "db", "folded", "supp"]
        .map(|end| format!("--report=r.{end}"));
    let command = hip.command("sh").args(["-c", &script]).arg(hip.build("gate/findings"));
    let outcome = command.flags(reports).flags(["--trace", "--write-baseline=known"]).run();
    assert!(!outcome.assert_code(1).stderr.contains(SECRET), "{outcome}");
    let files = outcome.folder.files();
    assert!(files.len() >= 12, "{files:?}");
    for file in files {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(SECRET), "{}", file.display());
    }
    let words = outcome.report().process()["command"].to_string();
    assert!(words.ends_with(r#""redis://REDACTED@cache","REDACTED","--port","8080"]"#), "{words}");
}

#[test]
fn a_secret_that_an_earlier_release_stored_is_not_passed_on() {
    let folder = record(&["bias"]);
    let mut stored = (*report(&folder, "")).clone();
    stored["processes"][0]["command"] = serde_json::json!(["server", "--api-key", SECRET]);
    folder.write("old.json", stored.to_string());
    let again = hipleak(&folder, "report old.json --format json");
    assert!(!again.assert_stdout_has("--api-key").stdout.contains(SECRET));
}

#[test]
fn rewriting_a_report_or_a_baseline_keeps_its_mode() {
    let folder = record(&["bias"]);
    for mode in [0o600, 0o664] {
        for name in ["r.json", "known"] {
            fs::set_permissions(folder.write(name, ""), Permissions::from_mode(mode)).unwrap();
        }
        check(&folder, "--report r.json --write-baseline known").assert_code(23);
        for name in ["r.json", "known"] {
            let file = folder.join(name).metadata().unwrap();
            assert_eq!((file.mode() & 0o777, file.len() > 0), (mode, true), "{name}");
        }
    }
}
