//! Level views of mipmapped arrays, before and from HIP 7.15.

use hipleak_e2e::{KIB, Runtime, dangling, leak, misuse};

use crate::{Pair, scenario, with_mipmaps};

const CYCLES: u64 = 50;
/// 256 × 256 texels, and with them four smaller levels.
const FIRST_LEVEL_TEXELS: u64 = 65_536;
const CHAIN_TEXELS: u64 = 87_296;
/// Each variant's name, views in a cycle and bytes in a texel.
const VARIANTS: [(&str, u64, u64); 4] =
    [("level0", 1, 4), ("level0_float4", 1, 16), ("all_levels", 5, 4), ("level0_twice", 2, 4)];

#[test]
fn views_dangle_and_each_chain_is_counted_once() {
    let Some(hip) = Runtime::hip6() else { return };
    for (variant, views, texel_bytes) in VARIANTS {
        let expected = dangling("view")
            .count(CYCLES * views)
            .bytes(CYCLES * CHAIN_TEXELS * texel_bytes)
            .call("hipGetMipmappedArrayLevel")
            .site("take_view")
            .related("parent_created", "make_mipmap")
            .related("parent_released", "free_mipmap");
        let pair = Pair::expect(with_mipmaps(scenario(hip, &format!("mipmaps {variant}"))), &[expected]);
        // This runtime was never meant to have mipmaps, and asks the driver only for the first level.
        pair.assert_lost_at_least(CYCLES * FIRST_LEVEL_TEXELS * texel_bytes);
        assert!(pair.fixed.figure("drift").unsigned_abs() < 512 * KIB, "{}", pair.fixed);

        let report = pair.leaky.report();
        assert_eq!((report.created("mipmap"), report.created("view")), (CYCLES + 1, (CYCLES + 1) * views));
        assert_eq!(report.findings()[0].functions()[..3], ["take_view", "one_cycle", "cycles"]);
    }
}

#[test]
fn a_leaked_array_and_its_views_are_one_leak() {
    let expected = [leak("mipmap")
        .count(1)
        .bytes(4 * CHAIN_TEXELS)
        .site("make_mipmap")
        .related("child_created", "take_view")];
    for hip in Runtime::hip6().into_iter().chain([Runtime::Mock]) {
        let pair = Pair::expect(with_mipmaps(scenario(hip, "mipmaps whole_array")), &expected);
        assert_eq!(pair.leaky.report().findings()[0]["children"]["view"], 2);
    }
}

#[test]
fn from_7_15_the_parent_takes_its_views_with_it() {
    for (variant, views, _) in VARIANTS {
        let report = scenario(Runtime::Mock, &format!("mipmaps {variant}")).run().assert_code(0).report();
        assert_eq!(report.assert_clean().created("view"), (CYCLES + 1) * views);
    }
}

#[test]
fn freeing_a_view_after_its_parent_is_wrong_only_from_7_15() {
    let second_release = misuse("view")
        .field("misuse", "second_release")
        .site("view_after_parent")
        .related("created", "take_view")
        .related("released", "free_mipmap");
    scenario(Runtime::Mock, "mipmaps view_after_parent").run().report().assert_findings(&[second_release]);

    let Some(hip) = Runtime::hip6() else { return };
    let outcome = with_mipmaps(scenario(hip, "mipmaps view_after_parent")).run();
    outcome.report().assert_clean();
    assert_eq!((outcome.figure("status"), outcome.ledger().final_vram()), (0, 0));
}

#[test]
fn a_stock_runtime_refuses_mipmaps_and_nothing_is_recorded() {
    const NOT_SUPPORTED: i64 = 801;
    for hip in Runtime::on_null_gpu() {
        let outcome = scenario(hip, "mipmaps refused").flags(["--allow-no-hip"]).run();
        assert_eq!(outcome.figure("status"), NOT_SUPPORTED);
        assert_eq!(outcome.report().assert_clean().created("mipmap"), 0);
    }
}
