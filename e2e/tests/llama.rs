//! llama.cpp as Debian builds it, which brings HIP 6.4. Only `scripts/test-real llama.cpp` runs these.

use hipleak_e2e::{Folder, Program, Runtime, repository};

/// A folder with `model.gguf`.
fn with_model() -> Folder {
    let folder = Folder::default();
    Runtime::hip7().script("llama/make_model.py").arg("model.gguf").in_folder(&folder).bare().assert_code(0);
    folder
}

fn contexts() -> Program {
    Runtime::hip7().script("llama/contexts.py").in_folder(&with_model())
}

#[test]
fn a_completion_is_unchanged_and_clean() {
    let arguments =
        "--model model.gguf --gpu-layers 99 --ctx-size 256 --predict 8 --seed 1 --temp 0 --prompt hello";
    let program =
        Runtime::hip7().command("llama-completion").args(arguments.split(' ')).in_folder(&with_model());
    let (bare, watched) = (program.bare(), program.run());
    assert_eq!(watched.assert_code(0).stdout, bare.assert_code(0).assert_stdout_has("hello").stdout);
    let report = watched.report();
    assert!(report.assert_verdict("clean").created("device") > 0 && report.created("block") > 0, "{watched}");
    // ggml asserts, as it destroys a pool, that every buffer has come back.
    let pool = &report.process()["allocators"][0];
    assert!(
        pool["name"] == "ggml" && pool["blocks"] == 0 && pool["peak_reserved_bytes"].as_u64() > Some(0),
        "{pool}"
    );
}

#[test]
fn a_build_that_hides_its_pool_is_judged_from_outside() {
    let script = Runtime::hip7().script("llama/unknown.py").env("PYTHONPATH", repository().join("python"));
    let outcome = script.in_folder(&with_model()).run();
    outcome
        .assert_code(0)
        .assert_stdout_has("check INCOMPLETE")
        .assert_stderr_has("only the outside of ggml");
    assert_eq!(outcome.report().created("block"), 0);
}

#[test]
fn contexts_that_are_never_freed_are_one_finding() {
    contexts().arg("fixed").run().assert_code(0);
    let report = contexts().run().assert_code(23).report();
    let failing = Vec::from_iter(report.findings().into_iter().filter(|finding| finding["fails"] == true));
    let [finding] = failing[..] else { panic!("{report}") };
    assert!(finding.count() == 3 && finding["call"] == "llama_init_from_model", "{report}");
    assert!(finding["advice"].to_string().contains("llama_free"), "{report}");
}
