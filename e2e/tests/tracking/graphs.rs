//! Capture, graph memory and user objects.

use hipleak_e2e::{MIB, Runtime, leak};

use crate::{Pair, scenario};

const BYTES: u64 = 16 * MIB;

#[test]
fn a_capture_hands_over_a_graph() {
    for hip in Runtime::all() {
        let expected = leak("graph").count(1).call("hipStreamEndCapture").site("end_capture");
        Pair::expect(scenario(hip, "graphs capture"), &[expected]);
    }
    let Some(hip) = Runtime::since_hip6() else { return };
    for (name, call) in
        [("capture_to_graph", "hipGraphCreate"), ("per_thread_capture", "hipStreamEndCapture_spt")]
    {
        Pair::expect(scenario(hip, "graphs").arg(name), &[leak("graph").count(1).call(call).site(name)]);
    }
}

#[test]
fn a_memory_node_takes_nothing_until_a_launch_nor_after_its_free_node() {
    let Some(hip) = Runtime::since_hip6() else { return };
    for (name, blocks) in [("never_launched", 0), ("captured_pair", 3), ("forked_capture", 1)] {
        let outcome = scenario(hip, "graphs").arg(name).run();
        assert_eq!(outcome.report().assert_clean().created("device"), blocks, "{outcome}");
        // 7.2.4 never returns a graph's memory, which only many launches make a finding.
        assert_eq!(
            outcome.ledger().final_vram(),
            if (hip, name) == (Runtime::Hip7, "captured_pair") { blocks * BYTES } else { 0 }
        );
    }
}

#[test]
fn a_launched_allocation_outlives_its_graph() {
    let Some(hip) = Runtime::since_hip6() else { return };
    for (name, call, site) in [
        ("launched", "hipMallocAsync", "allocate_on"),
        ("auto_free", "hipMallocAsync", "allocate_on"),
        ("freed_by_other_graph", "hipMallocAsync", "allocate_on"),
        ("child_graph", "hipMallocAsync", "allocate_on"),
        ("allocation_node", "hipGraphAddMemAllocNode", "allocation_node"),
        ("generic_nodes", "hipGraphAddNode", "generic_nodes"),
    ] {
        let expected = leak("device").count(1).bytes(BYTES).call(call).site(site);
        let pair = Pair::expect(scenario(hip, "graphs").arg(name), &[expected]);
        match hip {
            Runtime::Hip7 => assert!(pair.leaky.ledger().final_vram() >= BYTES, "{name}"),
            _ => assert_eq!(pair.lost_vram(), BYTES, "{name}"),
        }
    }
}

#[test]
fn a_user_object_leaks_when_its_destructor_never_runs() {
    let Some(hip) = Runtime::since_hip6() else { return };
    for name in ["counted_object", "object_in_graph"] {
        let pair = Pair::expect(
            scenario(hip, "graphs").arg(name),
            &[leak("user_object").count(1).site("make_object")],
        );
        assert_eq!((pair.leaky.figure("destroyed"), pair.fixed.figure("destroyed")), (0, 1));
    }
}

#[test]
fn an_event_at_a_captured_ones_address_joins_no_capture() {
    // 7.2.4 refuses the allocation while any capture is open.
    let Some(hip) = Runtime::hip6() else { return };
    Pair::expect(scenario(hip, "graphs recycled_event"), &[leak("device").bytes(BYTES).site("allocate_on")]);
}

#[test]
fn a_creation_that_ends_a_callback_is_the_programs_own() {
    for hip in Runtime::all() {
        let pair = Pair::expect(scenario(hip, "graphs callback_creates"), &[leak("event").count(1)]);
        pair.leaky.assert_stderr_has("-fno-optimize-sibling-calls");
    }
}

#[test]
fn a_release_in_a_callback_is_the_programs_own() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let expected = leak("device").count(1).bytes(BYTES).site("object_owns_block");
    assert_eq!(Pair::expect(scenario(hip, "graphs object_owns_block"), &[expected]).lost_vram(), BYTES);
}
