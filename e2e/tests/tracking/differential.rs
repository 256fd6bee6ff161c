//! Random programs, judged by hipleak and by the driver's ledger.

use std::env;

use hipleak_e2e::{Finding, Runtime};

use crate::{Pair, scenario, with_mipmaps};

/// `HIPLEAK_SEEDS` asks for more.
const SEEDS: u32 = 8;

fn vram_bytes(finding: &Finding) -> u64 {
    if finding["kind"] == "pinned" { 0 } else { finding.bytes() }
}

fn compare_with_the_ledger(hip: Runtime) {
    let seeds = env::var("HIPLEAK_SEEDS").map_or(SEEDS, |seeds| seeds.parse().expect("a number of seeds"));
    let program = with_mipmaps(scenario(hip, "random")).env("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1");
    let mut losses = 0;
    for seed in 1..=seeds {
        let pair = Pair::run(program.clone().arg(seed.to_string()));
        let (report, lost) = (pair.leaky.report(), pair.lost_vram());
        let findings = report.findings();
        let reported: u64 = findings.iter().map(vram_bytes).sum();
        assert!(lost == 0 || !findings.is_empty(), "{lost} bytes were lost unreported: {report}");
        assert!(reported == 0 || lost > 0, "{reported} bytes were reported and not lost: {report}");

        // Without its mipmaps, of which this runtime allocates only the first level.
        let is_chain = |finding: &&Finding| finding["kind"] == "mipmap" || finding["kind"] == "view";
        let at_least: u64 = findings.iter().filter(|one| !is_chain(one)).map(vram_bytes).sum();
        assert!(lost >= at_least, "{at_least} bytes were reported and {lost} lost: {report}");

        let children = |one: &Finding| {
            one["children"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(_, count)| count.as_u64())
                .sum::<u64>()
        };
        // A mapping and its range are given back, or forgotten, together.
        let handles =
            findings.iter().filter(|one| one["kind"] != "vmm_range").map(|one| one.count() + children(one));
        assert_eq!(handles.sum::<u64>(), pair.leaky.figure("forgotten").unsigned_abs(), "{report}");
        pair.leaky.assert_code(if findings.is_empty() { 0 } else { 23 });
        losses += u32::from(lost > 0);
    }
    assert!(losses >= seeds / 3, "only {losses} programs lost VRAM, which proves little");
}

#[test]
fn the_verdict_agrees_with_the_ledger_on_5_2() {
    Runtime::hip5().into_iter().for_each(compare_with_the_ledger);
}

#[test]
fn the_verdict_agrees_with_the_ledger_from_6_3() {
    Runtime::since_hip6().into_iter().for_each(compare_with_the_ledger);
}
