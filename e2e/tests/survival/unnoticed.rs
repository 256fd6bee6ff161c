//! Neither the program nor its profiler can tell that hipleak is there.

use hipleak_e2e::{Program, Runtime, leak, misuse};

#[test]
fn a_library_keeps_the_names_of_hsas_tools() {
    let program = Program::new("true").preload(Runtime::any().build("survival/own_names.so"));
    assert_eq!(program.preloaded().assert_code(0).stdout, "loaded itself with 7\n");
}

#[test]
fn the_runtime_is_known_without_a_call_that_shows() {
    for hip in Runtime::on_null_gpu() {
        let [asked, traced] = ["errors", "tracer"].map(|scenario| {
            let program = hip.app("survival/observant").arg(scenario).env("ROCR_VISIBLE_DEVICES", "1");
            let (bare, watched) = (program.bare(), program.run());
            assert_eq!(watched.stdout, bare.assert_code(0).stdout, "{scenario} on {hip}");
            let report = watched.report();
            // The reset of 5.2 forgets the block without freeing it.
            let expected = if hip == Runtime::Hip5 { leak("pinned") } else { misuse("pinned") };
            assert_ne!(bare.figure("status"), 0);
            report.assert_findings(&[expected]).assert_verdict("findings");
            (
                report.process()["runtimes"][0]["version"].clone(),
                report.process()["devices"][0]["total_bytes"].clone(),
            )
        });
        assert!(!asked.0.to_string().contains("or later") && asked.1.is_u64(), "{asked:?} on {hip}");
        assert_eq!(traced, asked, "on {hip}");
    }
}
