//! The shapes of bugs that real projects have shipped: every row of `test-apps/field/expected.tsv`.

use hipleak_e2e::{Program, Row, Runtime, finding, table};

/// A row's command is `[env NAME=VALUE] ./APP [ARGUMENT]`.
fn program(hip: Runtime, command: &str) -> Program {
    let (settings, invocation) = command.split_once("./").expect("an app");
    let mut words = invocation.split(' ');
    let app = hip.app(&format!("field/{}", words.next().expect("an app's name"))).args(words);
    let settings = settings.split(' ').filter_map(|word| word.split_once('='));
    settings.fold(app, |app, (name, value)| app.env(name, value))
}

fn check(row: &Row, hip: Runtime) {
    let outcome = program(hip, &row["command"]).run();
    let report = outcome.report();
    let number = |column: &str| row[column].parse::<u64>().expect("a number");
    let expected = finding(&row["finding"], &row["kind"]).site(&row["site"]);
    let status = match row["finding"].as_str() {
        "none" => {
            report.assert_clean();
            0
        }
        "retained" => {
            let bytes = report.assert_findings(&[expected]).findings()[0].bytes();
            assert!(bytes.abs_diff(number("bytes")) <= number("bytes") / 10, "{report}");
            23
        }
        _ => {
            report.assert_findings(&[expected.count(number("count")).bytes(number("bytes"))]);
            23
        }
    };
    outcome.assert_code(status);
}

#[test]
fn each_case_gives_its_stated_answer() {
    for row in &table("field") {
        let runtimes = match row["needs"].as_str() {
            "5.2" => Runtime::all(),
            "6.3" => Runtime::since_hip6().into_iter().collect(),
            _ => Runtime::hip6().into_iter().collect(),
        };
        runtimes.into_iter().for_each(|hip| check(row, hip));
    }
}
