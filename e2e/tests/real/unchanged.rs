//! Frameworks give the same results watched as bare.

use hipleak_e2e::Runtime;

fn check(framework: &str) {
    let program = Runtime::hip7().script("libraries/results.py").arg(framework);
    let (bare, watched) = (program.bare(), program.run());
    bare.assert_code(0).assert_stdout_has("came back True");
    assert_eq!(watched.stdout, bare.stdout, "{watched}");
    let report = watched.assert_code(0).report();
    assert!(report.created("device") > 0, "{report}");
}

#[test]
fn cupy() {
    check("cupy");
}

#[test]
fn jax() {
    check("jax");
}
