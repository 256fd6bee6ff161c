//! Mappings that outlive another process's block. The app is `test-apps/hsa/sharing.cpp`.

use hipleak_e2e::{MIB, Runtime, dangling};

use crate::Pair;

const BATCH: u64 = 8 * MIB;

fn expect(hip: Runtime, scenario: &str, count: u64) -> Pair {
    let kind = if scenario.starts_with("physical") { "vmm_handle" } else { "ipc" };
    let expected = dangling(kind).count(count).bytes(count * BATCH).site("map_batch");
    let expected = expected.related("parent_created", "make_batch").related("parent_released", "drop_batch");
    // Otherwise 7.2.4 itself keeps each exported block, mapped or not.
    let program = hip.app("hsa/sharing").env("HSA_ENABLE_IPC_MODE_LEGACY", "1");
    Pair::expect(program.arg(scenario), &[expected])
}

#[test]
fn a_cache_of_mappings_pins_what_the_driver_says() {
    for hip in Runtime::on_null_gpu() {
        for scenario in ["cache", "hsa_cache"] {
            let pair = expect(hip, scenario, 12);
            // HIP 5 counts free memory by itself, and does not ask the driver.
            if hip.name() != "hip5" {
                let pinned = pair.leaky.figure("pinned") - pair.fixed.figure("pinned");
                assert_eq!(pinned, 11 * BATCH as i64, "{scenario}");
            }
        }
    }
}

#[test]
fn a_mapping_that_also_leaks_or_climbs_is_one_finding() {
    expect(Runtime::any(), "never_closed", 12);
    expect(Runtime::any(), "long_cache", 300);
}

#[test]
fn a_physical_handle_that_is_shared_by_its_descriptor_pins_too() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let pair = expect(hip, "physical_cache", 12);
    // 6.3.3 keeps each import until its process ends, released or not.
    let pinned_by_fixed = if hip == Runtime::Hip7 { 1 } else { 12 };
    assert_eq!(
        [&pair.leaky, &pair.fixed].map(|form| form.figure("pinned") / BATCH as i64),
        [12, pinned_by_fixed]
    );
    expect(hip, "physical_never_closed", 12);
}

#[test]
fn one_mapping_dangles_when_its_process_goes_on_and_not_when_it_stalls() {
    expect(Runtime::any(), "goes_on", 1);
    Runtime::any().app("hsa/sharing").arg("stalls").run().assert_code(0).report().assert_clean();
}
