//! LLVM's runtime for OpenMP offload and UCX, which call HSA and never HIP.

use hipleak_e2e::{MIB, Runtime, leak};

#[test]
fn a_forgotten_exit_is_a_leak_and_the_runtimes_own_memory_is_not() {
    for app in ["hsa/offload", "hsa/offload_with_hip"] {
        let program = Runtime::hip7().app(app).arg("large");
        let report = program.run().assert_code(23).report();
        let failing = report.findings().into_iter().filter(|finding| finding["fails"] == true);
        let [finding] = Vec::from_iter(failing)[..] else { panic!("{report}") };
        assert!(finding.functions().contains(&"step"), "{report}");
        report.find(&leak("device").count(5).bytes(320 * MIB));
        let report = program.arg("fixed").run().assert_code(0).report();
        assert!(report.findings().iter().all(|finding| finding["suppressed"] == true), "{report}");
    }
}

#[test]
fn small_blocks_are_told_from_the_runtimes_cache_of_them() {
    let program = Runtime::hip7().app("hsa/offload").arg("small").env("OMP_WAIT_POLICY", "passive");
    let lost = |site, count, bytes: u64| leak("block").site(site).count(count).bytes(5 * bytes);
    let report = program.run().assert_code(23).report();
    // A list is its 16 bytes and its items.
    for expected in [lost("take_small", 5, 400), lost("map_small", 5, 401), lost("map_list", 10, 16 + 2800)] {
        report.find(&expected);
    }
    assert_eq!(
        report.findings().iter().filter(|finding| finding["suppressed"] != true).count(),
        3,
        "{report}"
    );
    let report = program.arg("fixed").run().assert_code(0).report();
    assert!(report.findings().iter().all(|finding| finding["suppressed"] == true), "{report}");
}

#[test]
fn what_ucx_keeps_locked_is_no_finding() {
    let program = Runtime::hip7().app("libraries/ucx").env("UCX_TLS", "self,rocm_copy");
    let report = program.run().assert_code(23).report();
    assert!(report.only_open().site() == "exchange" && report.only_open().bytes() == 8 * MIB, "{report}");
    let report = program.arg("fixed").run().assert_code(0).report();
    assert!(report.findings().iter().any(|finding| finding["kind"] == "registered"), "{report}");
}
