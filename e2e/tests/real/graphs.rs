//! What the runtime retains under a framework's graphs.

use hipleak_e2e::Runtime;

#[test]
fn the_advice_for_jax_ends_the_pile() {
    let program = Runtime::hip7().script("frameworks/jax_graphs.py").arg("800");
    let outcome = program.run();
    let report = outcome.assert_code(23).report();
    let finding = report.only_open();
    assert_eq!([&finding["type"], &finding["call"]], ["retained", "hipGraphExecKernelNodeSetParams"]);

    let mut advice = finding["advice"].as_str().expect("advice").split(' ');
    let flags = advice.find_map(|word| word.strip_prefix("XLA_FLAGS=")).expect("a setting");
    let advised = program.env("XLA_FLAGS", flags).run();
    let lost = outcome.ledger().peak_vram() - advised.assert_code(0).ledger().peak_vram();
    assert!(lost.abs_diff(finding.bytes()) <= 2 << 20, "{lost} bytes: {outcome}");
}
