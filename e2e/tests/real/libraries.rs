//! AMD's libraries, each used three times: with its destroying call, and without.

use hipleak_e2e::{Report, Runtime};

fn driver_bytes_at_end(report: &Report) -> u64 {
    let mut processes = report["processes"].as_array().expect("processes").iter();
    let end =
        processes.find_map(|process| process["devices"][0]["accounting"]["end"]["driver_bytes"].as_u64());
    end.expect("an accounting")
}

fn check(library: &str) {
    let app = Runtime::hip7().app(&format!("libraries/{library}"));
    let healthy = app.clone().arg("fixed").run();
    healthy.assert_code(0).report().assert_verdict("clean");

    let leaky = app.run();
    let report = leaky.assert_code(23).report();
    assert!(
        report.findings().iter().all(|finding| finding["fails"] == false || finding["type"] == "leak"),
        "{report}"
    );
    let lost = leaky.ledger().final_vram().saturating_sub(healthy.ledger().final_vram());
    assert_eq!(
        driver_bytes_at_end(&report).saturating_sub(driver_bytes_at_end(&healthy.report())),
        lost,
        "{report}"
    );
}

#[test]
fn rocblas() {
    check("rocblas");
}

#[test]
fn hipblaslt() {
    check("hipblaslt");
}

#[test]
fn rocfft() {
    check("rocfft");
}

#[test]
fn hiprand() {
    check("hiprand");
}

#[test]
fn miopen() {
    check("miopen");
}

#[test]
fn rccl() {
    check("rccl");
}
