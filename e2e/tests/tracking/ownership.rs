//! Who owns what: borrowed handles, devices, parents, virtual memory and `hipDeviceReset`.

use hipleak_e2e::{Expected, MIB, Outcome, Program, Runtime, dangling, leak, misuse};
use serde_json::json;

use crate::{Pair, scenario, with_mipmaps};

const BLOCK: u64 = 64 * MIB;
const ARRAY: u64 = 16 * MIB;

fn ownership(hip: Runtime, name: &str) -> Program {
    scenario(hip, "ownership").arg(name)
}

/// The kinds of the findings that show the reset.
fn ended_by_reset(outcome: &Outcome) -> Vec<String> {
    let report = outcome.report();
    let ended =
        report.findings().into_iter().filter(|one| one.related().contains(&("reset", "reset_device")));
    ended.map(|finding| finding["kind"].as_str().expect("a kind").to_owned()).collect()
}

#[test]
fn borrowed_handles_and_releases_that_the_runtime_accepts_are_no_findings() {
    for hip in Runtime::all() {
        let borrowed = ownership(hip, "borrowed").run().report();
        assert_eq!(borrowed.assert_clean().process()["created"], json!({"pinned": 1, "graph": 2}));
        let accepted = ownership(hip, "accepted").run().report();
        assert_eq!(accepted.assert_clean().process()["created"], json!({"pinned": 1, "device": 2}));
        assert_eq!(accepted.process()["out_of_memory"], json!([]), "an empty request is no failure");
    }
}

#[test]
fn a_resource_is_on_the_device_of_its_stream_pool_or_properties() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let expected = [
        leak("array").bytes(ARRAY),
        leak("stream"),
        leak("pool"),
        leak("device").bytes(5 * MIB).call("hipMallocAsync"),
        leak("device").bytes(6 * MIB).call("hipMallocFromPoolAsync"),
        leak("vmm_handle").bytes(8 * MIB),
    ];
    let on_second = expected.map(|one| one.field("devices", json!([1])));
    ownership(hip, "other_device").run().report().assert_findings(&on_second);
}

#[test]
fn host_alloc_takes_vram_before_6_3() {
    for hip in Runtime::on_null_gpu() {
        let (kind, vram) = if hip == Runtime::Hip5 { ("device", BLOCK) } else { ("pinned", 0) };
        Pair::expect(ownership(hip, "host_alloc"), &[leak(kind).bytes(BLOCK)]).assert_lost_about(vram);
    }
}

#[test]
fn a_second_registration_of_one_buffer_is_a_misuse() {
    for hip in Runtime::on_null_gpu() {
        let expected =
            misuse("registered").count(2).field("misuse", "second_registration").site("registered_again");
        Pair::expect(ownership(hip, "registered_again"), &[expected]);
    }
}

#[test]
fn a_dangling_texture_has_the_bytes_that_the_driver_still_holds() {
    let textures = |count, bytes, maker| {
        [dangling("texture").count(count).bytes(bytes).site("make_texture").related("parent_created", maker)]
    };
    for hip in Runtime::on_null_gpu() {
        Pair::expect(ownership(hip, "texture_on_block"), &textures(1, BLOCK, "make_block"))
            .assert_lost_about(BLOCK);
    }
    if let Some(hip) = Runtime::since_hip6() {
        Pair::expect(ownership(hip, "texture_on_array"), &textures(2, ARRAY, "make_array"))
            .assert_lost_about(ARRAY);
    }
    // On 5.2, a plain texture does not keep its array.
    if let Some(hip) = Runtime::hip5() {
        let outcome = ownership(hip, "texture_on_array").run();
        outcome.report().assert_findings(&textures(2, 0, "make_array"));
        assert!(outcome.ledger().final_vram() < ARRAY);
    }
}

#[test]
fn a_texture_pins_a_chain_through_its_view() {
    let Some(hip) = Runtime::hip6() else { return };
    let expected = dangling("texture").count(1).bytes(ARRAY + ARRAY / 4).site("make_texture");
    Pair::expect(with_mipmaps(ownership(hip, "texture_on_view")), &[expected]).assert_lost_at_least(ARRAY);
}

#[test]
fn a_leaked_array_and_its_texture_are_one_leak() {
    let expected = leak("array").count(1).bytes(ARRAY).related("child_created", "make_texture");
    ownership(Runtime::any(), "texture_and_array").run().report().assert_findings(&[expected]);
}

#[test]
fn virtual_memory_is_the_handles_while_that_is_live_and_else_the_mappings() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let made = |kind, bytes| leak(kind).count(1).bytes(bytes).site("map_memory");
    let everything = [made("vmm_handle", BLOCK), made("vmm_mapping", 0), made("vmm_range", 0)];
    ownership(hip, "mapped").run().report().assert_findings(&everything);

    let cases: [(&str, &[Expected]); 2] = [
        ("mapping_after_release", &[made("vmm_mapping", BLOCK), made("vmm_range", 0)]),
        ("handle_after_unmap", &[made("vmm_handle", BLOCK)]),
    ];
    for (name, expected) in cases {
        assert_eq!(Pair::expect(ownership(hip, name), expected).lost_vram(), BLOCK);
    }
}

#[test]
fn a_reset_hides_no_leak_and_ends_only_what_the_runtime_ends() {
    let expected = [
        leak("device").count(1).bytes(BLOCK).site("make_block"),
        leak("array").count(1).bytes(ARRAY).site("make_array"),
        leak("stream").count(1).site("make_stream"),
    ];
    for hip in Runtime::on_null_gpu() {
        let leaky = Pair::expect(ownership(hip, "reset"), &expected).leaky;
        let (ended, freed): (&[&str], _) =
            if hip == Runtime::Hip5 { (&["stream"], 0) } else { (&["device", "stream"], BLOCK) };
        assert_eq!(ended_by_reset(&leaky), ended);
        assert_eq!(leaky.figure("device_of_stream"), -1, "the runtime still knows the stream");
        assert_eq!(leaky.figure("freed_by_reset").unsigned_abs() / ARRAY, freed / ARRAY);
    }
}

#[test]
fn a_reset_leaves_other_devices_alone() {
    for hip in Runtime::on_null_gpu() {
        ownership(hip, "reset_other_device").run().report().assert_clean();
    }
}

#[test]
fn a_later_block_at_the_same_address_does_not_make_up_for_one_that_a_reset_ended() {
    for hip in Runtime::all() {
        let expected = leak("device").count(1).bytes(BLOCK).site("make_block");
        ownership(hip, "reset_between_tests").run().report().assert_findings(&[expected]);
    }
}

#[test]
fn a_reset_ends_pinned_memory_only_where_there_is_one_gpu() {
    let Some(hip) = Runtime::since_hip6() else { return };
    for (visible, survives) in [("0,1", true), ("0", false)] {
        let outcome = ownership(hip, "reset_pinned").env("HIP_VISIBLE_DEVICES", visible).run();
        outcome.report().assert_findings(&[leak("pinned").bytes(BLOCK)]);
        assert_eq!(
            (outcome.figure("survives") == 1, ended_by_reset(&outcome).is_empty()),
            (survives, survives)
        );
    }
}

#[test]
fn a_reset_ends_textures_with_pinned_memory_and_captures_with_their_streams() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = ownership(hip, "reset_texture").env("HIP_VISIBLE_DEVICES", "0").run();
    assert_eq!(ended_by_reset(&outcome), ["texture"], "{outcome}");
    ownership(hip, "reset_capture").run().report().assert_findings(&[leak("stream").count(16)]);
}

#[test]
fn a_reset_ends_pools_and_their_blocks() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = ownership(hip, "reset_pool").run();
    let report = outcome.report();
    report.assert_findings(&[leak("device").bytes(BLOCK), leak("pool")]);
    assert_eq!(ended_by_reset(&outcome), ["device", "pool"]);
    assert_eq!(outcome.ledger().final_vram(), 0);
    assert_eq!(report.process()["pools"][1]["high_water_bytes"], MIB);
}

/// Both runtimes refuse the free: 6.3 has freed the block, and 5.2 has lost it.
#[test]
fn a_free_after_a_reset_is_a_second_release_only_where_the_reset_freed() {
    for hip in Runtime::on_null_gpu() {
        let outcome = ownership(hip, "free_after_reset").run();
        let is_lost = outcome.ledger().final_vram() >= BLOCK;
        let expected = if is_lost {
            leak("device").bytes(BLOCK)
        } else {
            misuse("device").site("free_after_reset").related("released", "reset_device")
        };
        outcome.report().assert_findings(&[expected]);
        assert_eq!(is_lost, hip == Runtime::Hip5);
    }
}
