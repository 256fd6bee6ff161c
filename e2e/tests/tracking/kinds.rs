//! Every creating call, leaky and fixed, with its kind and size.

use hipleak_e2e::{Expected, KIB, MIB, Runtime, dangling, leak};
use serde_json::json;

use crate::{Pair, scenario, with_mipmaps};

/// The finding for the one handle that the site `via_CALL` makes.
fn via(call: &str, finding: Expected, bytes: u64) -> Expected {
    finding.count(1).bytes(bytes).call(call).site(&format!("via_{call}"))
}

fn leaks(rows: &[(&str, &str, u64)]) -> Vec<Expected> {
    rows.iter().map(|&(call, kind, bytes)| via(call, leak(kind), bytes)).collect()
}

/// HIP 5.2 also calls `hipMallocPitch` and `hipHostMalloc` itself, on behalf of two of these.
#[test]
fn pointers() {
    for hip in Runtime::on_null_gpu() {
        let pair = Pair::run(scenario(hip, "kinds memory"));
        let pitch = pair.leaky.figure("pitch").unsigned_abs();
        assert!(pitch > 1000, "the rows are not padded");
        let mut expected = leaks(&[
            ("hipMalloc", "device", 1001),
            ("hipExtMallocWithFlags", "device", 1002),
            ("hipMallocPitch", "device", 3 * pitch),
            ("hipMemAllocPitch", "device", 5 * pitch),
            ("hipMalloc3D", "device", 14 * pitch),
            ("hipMallocManaged", "managed", 1003),
            ("hipHostMalloc", "pinned", 1004),
            ("hipHostAlloc", if hip == Runtime::Hip5 { "device" } else { "pinned" }, 1005),
            ("hipMallocHost", "pinned", 1006),
            ("hipMemAllocHost", "pinned", 1007),
            ("hipHostRegister", "registered", 12 * KIB),
        ]);
        expected.push(leak("pinned").count(1).bytes(8).site("via_signal"));
        pair.leaky.report().assert_findings(&expected);

        let fixed = pair.fixed.report();
        assert_eq!(
            fixed.created("device") + fixed.created("pinned"),
            10,
            "a call was counted twice: {fixed}"
        );
    }
}

#[test]
fn arrays() {
    let expected = leaks(&[
        ("hipMallocArray", "array", 100 * 16),
        ("hipMalloc3DArray", "array", 16 * 8 * 4 * 4),
        ("hipArrayCreate", "array", 100 * 20 * 2 * 2),
        ("hipArray3DCreate", "array", 10 * 20 * 30 * 4),
    ]);
    for hip in Runtime::all() {
        Pair::expect(scenario(hip, "kinds arrays"), &expected);
    }
}

#[test]
fn mipmaps_and_views() {
    let Some(hip) = Runtime::hip6() else { return };
    let two_levels = 4 * (64 * 64 + 32 * 32);
    let expected = [
        via("hipMallocMipmappedArray", leak("mipmap"), 4 * (32 * 16 * 8 + 16 * 8 * 4 + 8 * 4 * 2)),
        via("hipMipmappedArrayCreate", leak("mipmap"), two_levels + 4 * 16 * 16),
        via("hipGetMipmappedArrayLevel", dangling("view"), two_levels),
        via("hipMipmappedArrayGetLevel", dangling("view"), two_levels),
    ];
    Pair::expect(with_mipmaps(scenario(hip, "kinds mipmaps")), &expected);
}

#[test]
fn textures_pin_their_arrays_and_surfaces_do_not() {
    let expected = [
        via("hipCreateTextureObject", dangling("texture"), 16 * KIB),
        via("hipTexObjectCreate", dangling("texture"), 16 * KIB),
        via("hipCreateSurfaceObject", dangling("surface"), 0),
    ];
    for hip in Runtime::all() {
        Pair::expect(scenario(hip, "kinds samplers"), &expected);
    }
}

#[test]
fn a_texture_reference_pins_what_it_was_last_bound_to() {
    for hip in Runtime::on_null_gpu() {
        for (name, call, bytes) in
            [("array", "hipBindTextureToArray", 16 * MIB), ("block", "hipBindTexture", 64 * MIB)]
        {
            let expected = dangling("texture").count(1).bytes(bytes).call(call);
            Pair::expect(scenario(hip, "bindings").arg(name), &[expected]).assert_lost_about(bytes);
        }
    }
}

#[test]
fn handles_without_memory() {
    let expected = leaks(&[
        ("hipStreamCreate", "stream", 0),
        ("hipStreamCreateWithFlags", "stream", 0),
        ("hipStreamCreateWithPriority", "stream", 0),
        ("hipExtStreamCreateWithCUMask", "stream", 0),
        ("hipEventCreate", "event", 0),
        ("hipEventCreateWithFlags", "event", 0),
        ("hipGraphCreate", "graph", 0),
        ("hipGraphClone", "graph", 0),
        ("hipGraphInstantiate", "graph_exec", 0),
        ("hipGraphInstantiateWithFlags", "graph_exec", 0),
        ("hipModuleLoad", "module", 0),
        ("hipModuleLoadData", "module", 0),
        ("hipModuleLoadDataEx", "module", 0),
        ("hipCtxCreate", "context", 0),
        ("hiprtcCreateProgram", "rtc_program", 0),
    ]);
    for hip in Runtime::on_null_gpu() {
        let fixed = Pair::expect(scenario(hip, "kinds handles"), &expected).fixed.report();
        let created = json!({
            "stream": 4, "event": 2, "graph": 3, "graph_exec": 2, "module": 3, "context": 1, "rtc_program": 1
        });
        assert_eq!(fixed.process()["created"], created);
    }
}

#[test]
fn pools_virtual_memory_and_user_objects() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let expected = leaks(&[
        ("hipMemPoolCreate", "pool", 0),
        ("hipMallocAsync", "device", 1008),
        ("hipMallocFromPoolAsync", "device", 3 * MIB),
        ("hipMemCreate", "vmm_handle", 4 * MIB),
        ("hipMemAddressReserve", "vmm_range", 0),
        ("hipUserObjectCreate", "user_object", 0),
    ]);
    Pair::expect(scenario(hip, "kinds since_hip6"), &expected);
}

#[test]
fn each_opening_of_shared_memory_needs_its_close() {
    let expected = [
        leak("ipc").count(1).bytes(4 * MIB).call("hipIpcOpenMemHandle").site("open_shared"),
        leak("event").count(1).call("hipIpcOpenEventHandle").site("open_shared"),
    ];
    for hip in Runtime::all() {
        Pair::expect(scenario(hip, "ipc"), &expected);
    }
}

#[test]
fn interop_and_newer_calls_on_the_mock() {
    let expected = leaks(&[
        ("hipImportExternalMemory", "external", 8 * MIB),
        // It keeps the whole of an import that was destroyed.
        ("hipExternalMemoryGetMappedBuffer", "external", 8 * MIB),
        ("hipExternalMemoryGetMappedMipmappedArray", "mipmap", 0),
        ("hipImportExternalSemaphore", "semaphore", 0),
        ("hipGraphicsGLRegisterBuffer", "graphics_resource", 0),
        ("hipGraphicsGLRegisterImage", "graphics_resource", 0),
        ("hipGraphicsMapResources", "graphics_mapping", 0),
        ("hipMemPoolImportFromShareableHandle", "pool", 0),
        // Its bytes are the exporter's.
        ("hipMemPoolImportPointer", "device", 0),
        ("hipGreenCtxCreate", "context", 0),
        ("hipExecutionCtxStreamCreate", "stream", 0),
        ("hipMemCreate", "vmm_handle", 4 * MIB),
    ]);
    let Some(mock) = Runtime::mock() else { return };
    Pair::expect(scenario(mock, "interop"), &expected);
}

#[test]
fn the_calls_of_hip_7() {
    let Some(hip @ Runtime::Hip7) = Runtime::since_hip6() else { return };
    let expected = leaks(&[
        // Its bytes are the exporter's.
        ("hipMemImportFromShareableHandle", "vmm_handle", 0),
        ("hipLibraryLoadData", "library", 0),
        ("hipLibraryLoadFromFile", "library", 0),
        ("hipModuleLoadFatBinary", "module", 0),
        ("hipLinkCreate", "link_state", 0),
    ]);
    Pair::expect(scenario(hip, "hip7"), &expected);
}
