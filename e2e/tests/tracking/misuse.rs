//! Calls that break the runtime's rules. Many of them crash it, and the recording must then say why.

use std::os::unix::process::ExitStatusExt;

use hipleak_e2e::{Expected, Outcome, Runtime, misuse};

use crate::{scenario, with_mipmaps};

/// The scenario gives this one misuse. A crash may leave other handles held.
#[track_caller]
fn assert_misuse(hip: Runtime, name: &str, expected: Expected) -> Outcome {
    let outcome = with_mipmaps(scenario(hip, "misuse").arg(name)).run();
    let report = outcome.report();
    report.assert_verdict("findings").find(&expected.count(1));
    assert_eq!(report.findings().iter().filter(|finding| finding["type"] != "held").count(), 1, "{report}");
    outcome
}

/// With the stacks of `make_RESOURCE` and `release_RESOURCE`.
fn after_release(how: &str, kind: &str, resource: &str, call: &str) -> Expected {
    misuse(kind)
        .field("misuse", how)
        .call(call)
        .related("created", &format!("make_{resource}"))
        .related("released", &format!("release_{resource}"))
}

#[test]
fn a_second_release() {
    for hip in Runtime::all() {
        for (resource, kind, call) in [
            ("block", "device", "hipFree"),
            ("pinned", "pinned", "hipHostFree"),
            ("array", "array", "hipFreeArray"),
            ("stream", "stream", "hipStreamDestroy"),
            ("event", "event", "hipEventDestroy"),
            ("graph", "graph", "hipGraphDestroy"),
        ] {
            let name = format!("{resource}_twice");
            assert_misuse(hip, &name, after_release("second_release", kind, resource, call).site(&name));
        }
    }
}

#[test]
fn a_query_that_stores_nothing_does_not_bring_a_graph_back() {
    for hip in Runtime::all() {
        let expected = after_release("second_release", "graph", "graph", "hipGraphDestroy");
        assert_misuse(hip, "graph_twice_after_query", expected);
    }
}

#[test]
fn a_second_release_that_the_runtime_does_not_notice() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let expected = after_release("second_release", "device", "pooled", "hipFree").site("pooled_twice");
    assert_eq!(assert_misuse(hip, "pooled_twice", expected).figure("status"), 0);
}

#[test]
fn a_release_of_what_was_never_created() {
    for hip in Runtime::all() {
        for (name, kind) in [("block_never_created", "device"), ("stream_never_created", "stream")] {
            let outcome = assert_misuse(hip, name, misuse(kind).field("misuse", "never_created").site(name));
            if hip == Runtime::Hip7 && kind == "stream" {
                outcome.assert_code(128 + libc::SIGSEGV);
            } else {
                assert_ne!(outcome.assert_code(23).figure("status"), 0);
            }
        }
    }
}

#[test]
fn a_release_through_the_wrong_call() {
    for hip in Runtime::all() {
        for (name, kind, call) in
            [("registered_to_host_free", "registered", "hipHostFree"), ("array_to_free", "array", "hipFree")]
        {
            let expected = misuse(kind).field("misuse", "wrong_call").call(call).site(name);
            assert_misuse(hip, name, expected.related("created", &format!("make_{kind}")));
        }
    }
}

#[test]
fn a_use_after_release() {
    for hip in Runtime::all() {
        for (name, kind, call) in [
            ("copy_to_array", "array", "hipMemcpy2DToArray"),
            ("copy_3d", "array", "hipMemcpy3D"),
            ("driver_copy_2d", "array", "hipMemcpyParam2D"),
            ("driver_copy_3d", "array", "hipDrvMemcpy3D"),
            ("texture_of_array", "array", "hipCreateTextureObject"),
            ("surface_of_array", "array", "hipCreateSurfaceObject"),
            ("copy_on_stream", "stream", "hipMemcpyAsync"),
            ("launch_on_stream", "stream", "hipLaunchKernel"),
            ("synchronize_stream", "stream", "hipStreamSynchronize"),
            ("write_on_stream", "stream", "hipStreamWriteValue32"),
            ("record_event", "event", "hipEventRecord"),
            ("clone_graph", "graph", "hipGraphClone"),
        ] {
            let report =
                assert_misuse(hip, name, after_release("use_after_release", kind, kind, call)).report();
            assert!(report.findings()[0].functions().contains(&name), "{report}");
        }
    }
    let Some(hip) = Runtime::hip6() else { return };
    let expected = after_release("use_after_release", "view", "view", "hipMemcpy2DFromArray");
    assert_misuse(hip, "copy_from_view", expected.site("copy_from_view"));
}

#[test]
fn the_recording_explains_a_crash_of_the_runtime() {
    let Some(hip) = Runtime::hip6() else { return };
    let program = scenario(hip, "misuse launch_on_stream");
    let (bare, watched) = (program.bare(), program.preloaded());
    assert!(bare.status.signal().is_some() && watched.status == bare.status, "{bare}\n{watched}");
    watched.report().assert_only(&[after_release(
        "use_after_release",
        "stream",
        "stream",
        "hipLaunchKernel",
    )]);
}

#[test]
fn destroying_a_texture_after_its_array_is_wrong_only_on_5_2() {
    if let Some(hip) = Runtime::hip5() {
        let expected = misuse("texture")
            .field("misuse", "wrong_order")
            .site("texture_after_array")
            .related("created", "make_texture")
            .related("parent_released", "release_array");
        assert_misuse(hip, "texture_after_array", expected);
        // The right order is no finding, though a defect of this runtime may still crash it.
        scenario(hip, "misuse texture_after_array fixed").run().report().assert_only(&[]);
    }
    if let Some(hip) = Runtime::since_hip6() {
        let outcome = scenario(hip, "misuse texture_after_array").run();
        outcome.report().assert_clean();
        assert_eq!(outcome.ledger().final_vram(), 0);
    }
}
