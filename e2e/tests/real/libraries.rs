//! AMD's libraries, each used three times: with its destroying call, and without.

use hipleak_e2e::{Report, Runtime};

fn driver_bytes_at_end(report: &Report) -> u64 {
    let mut processes = report["processes"].as_array().expect("processes").iter();
    let end =
        processes.find_map(|process| process["devices"][0]["accounting"]["end"]["driver_bytes"].as_u64());
    end.expect("an accounting")
}

/// The app's function `site` makes three objects, each of which needs `destroy`.
fn check(library: &str, site: &str, destroy: &str) {
    let app = Runtime::hip7().app(&format!("libraries/{library}"));
    let healthy = app.clone().arg("fixed").run();
    healthy.assert_code(0).report().assert_verdict("clean");

    let leaky = app.run();
    let report = leaky.assert_code(23).report();
    let failing = Vec::from_iter(report.findings().into_iter().filter(|finding| finding["fails"] == true));
    let [finding] = failing[..] else { panic!("{report}") };
    assert_eq!((finding.culprit(), finding.count()), (site, 3), "{report}");
    assert!(finding["type"] == "leak" && finding["object"]["destroy"] == destroy, "{report}");
    leaky.assert_stderr_has(&format!("Fix: Call {destroy} on each"));
    let lost = leaky.ledger().final_vram().saturating_sub(healthy.ledger().final_vram());
    assert_eq!(
        driver_bytes_at_end(&report).saturating_sub(driver_bytes_at_end(&healthy.report())),
        lost,
        "{report}"
    );
}

/// Through ctypes, which needs no headers, and leaves no machine code to tell which function it called.
#[test]
fn the_pairs_of_other_libraries_are_known() {
    let script = Runtime::hip7().script("libraries/pairs.py");
    script.clone().arg("fixed").run().assert_code(0);
    let report = script.run().assert_code(23).report();
    let failing = report.findings().into_iter().filter(|finding| finding["fails"] == true);
    let mut destroys =
        Vec::from_iter(failing.map(|finding| finding["object"]["destroy"].to_string().replace('"', "")));
    destroys.sort();
    assert_eq!(
        destroys.join(" "),
        "hipblasDestroy hipfftDestroy rocrand_destroy_generator rocsparse_destroy_handle"
    );
}

#[test]
fn rocblas() {
    check("rocblas", "multiply", "rocblas_destroy_handle");
}

#[test]
fn hipblaslt() {
    check("hipblaslt", "multiply", "hipblasLtDestroy");
}

#[test]
fn rocfft() {
    check("rocfft", "transform", "rocfft_plan_destroy");
}

#[test]
fn hiprand() {
    check("hiprand", "sample", "hiprandDestroyGenerator");
}

#[test]
fn miopen() {
    check("miopen", "activate", "miopenDestroy");
}

#[test]
fn rccl() {
    check("rccl", "reduce", "ncclCommDestroy");
}
