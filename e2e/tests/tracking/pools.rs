//! Memory pools, against the runtime's own attributes. Those of HIP 5.2 are unfinished.

use hipleak_e2e::{KIB, MIB, Outcome, Program, Runtime, leak};

use crate::{Pair, scenario};

/// A scenario on a new pool, on the default one, and on one chosen with `hipDeviceSetMemPool`.
fn on_each_pool(name: &str) -> Vec<(&'static str, Program)> {
    let Some(hip) = Runtime::since_hip6() else { return Vec::new() };
    ["new", "default", "current"].map(|pool| (pool, scenario(hip, "pools").args([name, pool]))).into()
}

/// HIP 7 carves a pool's blocks from one heap, which it fills in chunks.
fn has_heap() -> bool {
    Runtime::since_hip6() == Some(Runtime::Hip7)
}

/// The report's figures for the one pool are the runtime's, and as expected. The program frees
/// `freed_later` after it has read the runtime's.
#[track_caller]
fn assert_figures(outcome: &Outcome, used: u64, high_water: u64, freed_later: u64) {
    let theirs =
        (outcome.figure("used").unsigned_abs() - freed_later, outcome.figure("high_water").unsigned_abs());
    assert_eq!(theirs, (used, high_water), "{outcome}");
    let report = outcome.report();
    let pools = report.process()["pools"].as_array().expect("a list of pools");
    let ours: Vec<_> =
        pools.iter().map(|pool| (pool["used_bytes"].as_u64(), pool["high_water_bytes"].as_u64())).collect();
    assert_eq!(ours, [(Some(used), Some(high_water))], "{outcome}");
}

#[test]
fn a_block_outlives_its_pool() {
    const BYTES: u64 = 268_435_456;
    for (pool, program) in on_each_pool("never_freed") {
        let mut expected = leak("device").count(1).bytes(BYTES).site("take");
        if pool != "default" {
            expected = expected.related("parent_released", "close_pool");
        }
        let pair = Pair::expect(program, &[expected]);
        assert_figures(&pair.leaky, BYTES, BYTES, 0);
        assert_figures(&pair.fixed, 0, BYTES, 0);
        assert_eq!(pair.leaky.ledger().final_vram(), BYTES + if has_heap() { 32 * MIB } else { 0 });
        assert_eq!(pair.leaky.report().process()["pools"][0]["default"], pool == "default");
    }
}

#[test]
fn a_block_may_be_freed_after_its_pool_is_destroyed() {
    for (_, program) in ["free_after_destroy", "trimmed"].into_iter().flat_map(on_each_pool) {
        let outcome = program.run();
        outcome.report().assert_clean();
        assert_figures(&outcome, 0, 33_558_528, 4 * KIB);
        // The freed block stays in reserve while the kernel runs, trimmed or not.
        assert_eq!(outcome.figure("reserved_during_kernel"), if has_heap() { 64 << 20 } else { 33_558_528 });
    }
}

#[test]
fn what_a_pool_keeps_in_reserve_is_no_leak() {
    for (_, program) in on_each_pool("reserve_kept") {
        let outcome = program.run();
        outcome.report().assert_clean();
        assert_figures(&outcome, 0, 32 * MIB, 0);
        assert_eq!(outcome.figure("reserved").unsigned_abs(), 32 * MIB);
    }
}

#[test]
fn a_reused_block_is_a_new_allocation_with_its_own_stack() {
    for (name, is_reused) in [
        ("same_stream", true),
        ("other_stream", true),
        ("other_stream_not_allowed", has_heap()),
        ("other_stream_too_early", false),
    ] {
        for (_, program) in on_each_pool(name) {
            let outcome = program.run();
            assert_eq!(outcome.figure("same_address") == 1, is_reused, "{outcome}");
            let report = outcome.report();
            report.assert_findings(&[leak("device").count(1).bytes(8 * MIB).site("take_again")]);
            assert_eq!(report.created("device"), 2);
            assert_figures(&outcome, 8 * MIB, 8 * MIB, 0);
        }
    }
}

#[test]
fn the_program_can_reset_the_high_water_mark() {
    for (_, program) in on_each_pool("high_water_reset") {
        let pair = Pair::expect(program, &[leak("device").count(1).bytes(8 * MIB).site("take_again")]);
        assert_figures(&pair.leaky, 8 * MIB, 8 * MIB, 0);
        assert_figures(&pair.fixed, 0, 8 * MIB, 0);
    }
}
