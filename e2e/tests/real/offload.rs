//! LLVM's runtime for OpenMP offload, which calls HSA and never HIP.

use hipleak_e2e::{MIB, Runtime, leak};

#[test]
fn a_forgotten_exit_is_a_leak_and_the_runtimes_own_memory_is_not() {
    for app in ["hsa/offload", "hsa/offload_with_hip"] {
        let program = Runtime::hip7().app(app);
        let report = program.run().assert_code(23).report();
        let failing = report.findings().into_iter().filter(|finding| finding["fails"] == true);
        let [finding] = Vec::from_iter(failing)[..] else { panic!("{report}") };
        assert!(finding.functions().contains(&"step"), "{report}");
        report.find(&leak("device").count(5).bytes(320 * MIB));
        let report = program.arg("fixed").run().assert_code(0).report();
        assert!(report.findings().iter().all(|finding| finding["suppressed"] == true), "{report}");
    }
}
