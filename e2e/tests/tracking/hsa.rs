//! HSA as a runtime of its own. The apps are in `test-apps/hsa`.

use hipleak_e2e::{KIB, MIB, Runtime, leak, misuse};

use crate::Pair;

#[test]
fn what_a_program_takes_from_hsa_is_a_handle() {
    for hip in Runtime::all() {
        let expected = [
            leak("device").count(1).bytes(8 * MIB).call("hsa_amd_memory_pool_allocate").site("take_block"),
            leak("pinned").count(1).bytes(MIB).site("take_block"),
            leak("registered").count(1).bytes(64 * KIB).site("lock_range"),
            leak("queue").count(1).call("hsa_queue_create").site("make_queue"),
            leak("signal").count(1).call("hsa_signal_create").site("make_signal"),
        ];
        let pair = Pair::expect(hip.app("hsa/handles").arg("kinds"), &expected);
        pair.leaky.assert_stderr_has("Call hsa_amd_memory_pool_free on each device block");
        assert_eq!(pair.leaky.report().process()["devices"][0]["peak_bytes"], 8 * MIB);
    }
}

#[test]
fn a_second_free_is_a_misuse() {
    for hip in Runtime::all() {
        let expected = misuse("device").site("free_again").related("created", "take_block");
        Pair::expect(hip.app("hsa/handles").arg("double_free"), &[expected]);
    }
}

#[test]
fn a_refusal_is_out_of_memory() {
    for hip in Runtime::on_null_gpu() {
        let report = hip.app("hsa/handles").arg("too_large").env("NULLGPU_VRAM_MB", "1024").run().report();
        let refusal = &report.process()["out_of_memory"][0];
        assert_eq!(
            (&refusal["requested_bytes"], &refusal["live_bytes"]),
            (&(300 * MIB).into(), &(900 * MIB).into())
        );
    }
}

#[test]
fn what_hip_takes_from_hsa_is_no_handle() {
    for hip in Runtime::all() {
        let expected = leak("device").count(1).bytes(8 * MIB).site("take_block");
        let report = Pair::expect(hip.app("hsa/handles").arg("beside_hip"), &[expected]).leaky.report();
        assert_eq!((report.created("device"), report.created("signal")), (2, 0));
        assert_eq!(report.process()["devices"][0]["peak_bytes"], 12 * MIB);
        let outcome = hip.app("hsa/handles").arg("hip_alone").run();
        assert_eq!(outcome.report()["findings"], serde_json::json!([]));
    }
}
