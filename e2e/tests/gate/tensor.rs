//! The gate on a whole suite: the tensor library's twenty programs.

use hipleak_e2e::{Outcome, Runtime, repository, table};

fn run_suite(arguments: &str) -> Outcome {
    let hip = Runtime::any();
    let stamp = hip.build("tensor/suite");
    let programs = table("tensor").into_iter().map(|row| stamp.with_file_name(&row["program"]));
    let script = format!("for test; do \"$test\" {arguments} || exit; done");
    hip.command("sh").args(["-c", &script, "sh"]).args(programs).flags(["--report", "all.xml"]).run()
}

#[test]
fn the_gate_names_each_leaky_test_and_its_line() {
    for mode in ["copy", "borrow"] {
        let outcome = run_suite(mode);
        let report = outcome.assert_code(23).report();
        let junit = outcome.folder.read("all.xml");
        assert_eq!(report["processes"].as_array().unwrap().len(), 20);
        for row in table("tensor") {
            let test = &row["program"];
            let mut findings = report.findings();
            findings.retain(|finding| finding.functions().contains(&test.as_str()));
            let count: u64 = findings.iter().map(|finding| finding.count()).sum();
            let bytes: u64 = findings.iter().map(|finding| finding.bytes()).sum();
            assert_eq!(count.to_string(), row[&format!("{mode}_count")], "{test}: {report}");
            assert_eq!(bytes.to_string(), row[&format!("{mode}_bytes")], "{test}: {report}");

            let source = repository().join(format!("test-apps/tensor/{test}.cpp"));
            let source = std::fs::read_to_string(source).unwrap();
            for finding in findings {
                let line = 1 + source.lines().position(|line| line.ends_with("// forgotten")).unwrap();
                let depth = finding.functions().iter().position(|name| name == test).unwrap();
                assert_eq!(finding["stack"][depth]["line"], line, "{test}");
                let place = format!("{test}.cpp:{line}");
                assert!(junit.contains(&place), "{place}: {junit}");
                outcome.assert_stderr_has(&place);
            }
        }
    }
}

#[test]
fn the_fixed_suite_passes_in_both_modes() {
    for arguments in ["copy fixed", "borrow fixed"] {
        let report = run_suite(arguments).assert_code(0).report();
        assert_eq!(report.assert_clean()["processes"].as_array().unwrap().len(), 20);
    }
}

#[test]
fn freeing_a_borrowed_buffer_is_misuse() {
    for hip in Runtime::all() {
        let program = hip.app("tensor/free_borrowed");
        program.clone().arg("copy").run().assert_code(0);
        let report = program.arg("borrow").run().assert_code(23).report();
        assert_eq!(report.findings().len(), 2, "{report}");
        for finding in report.findings() {
            assert_eq!(finding["type"], "misuse");
            assert_eq!(finding.functions()[..2], ["tensor::release", "free_borrowed"]);
        }
    }
}
