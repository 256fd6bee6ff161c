//! hipRAND's own tests, as Debian packages them. Kernels do not run, so their numerical checks fail.

use std::collections::BTreeMap;

use hipleak_e2e::{Outcome, Report, Runtime};

/// Each test's result, without its time.
fn results(outcome: &Outcome) -> Vec<&str> {
    let ends = outcome
        .stdout
        .lines()
        .filter(|line| line.starts_with("[       OK ]") || line.starts_with("[  FAILED  ]"));
    ends.map(|line| line.rsplit_once(" (").map_or(line, |(result, _)| result)).collect()
}

/// Watching changes no result.
fn watch(suite: &str) -> Report {
    let program =
        Runtime::hip7().command(format!("/usr/libexec/rocm/libhiprand1-tests/test_hiprand_{suite}"));
    let (bare, watched) = (program.bare(), program.run());
    assert!(results(&bare).iter().any(|result| result.contains("OK")), "{bare}");
    assert_eq!(results(&watched), results(&bare));
    let report = watched.report();
    assert_eq!(report.process()["exit_code"].as_i64(), bare.status.code().map(i64::from), "{report}");
    report
}

#[test]
fn the_kernel_tests_lose_what_their_source_forgets() {
    let report = watch("kernel");
    let mut blocks = BTreeMap::<u64, u64>::new();
    for finding in report.findings() {
        assert_eq!(finding["type"], "leak", "{report}");
        *blocks.entry(finding.bytes() / finding.count()).or_default() += finding.count();
    }
    // Each of these engines has 17 tests, whose set-up forgets Sobol's vectors or MTGP's parameters.
    assert_eq!(blocks, [(1024, 17), (4096, 17), (13_369_856, 17)].into(), "{report}");
}

#[test]
fn the_other_tests_lose_nothing() {
    for suite in ["api", "cpp_wrapper"] {
        watch(suite).assert_only(&[]);
    }
}
