use hipleak_e2e::{Expected, MIB, Program, Runtime, leak};
use serde_json::Value;

fn arena(scenario: &str) -> Program {
    Runtime::any().app("frameworks/arena").arg(scenario)
}

fn lost(name: &str, count: u64, bytes: u64) -> Expected {
    leak("block").field("allocator", name).count(count).bytes(bytes)
}

fn culprit(site: &Value) -> &str {
    site["stack"][site["culprit"].as_u64().unwrap() as usize]["function"].as_str().unwrap()
}

/// The device's peak, and each holder's kind and bytes.
fn peak(process: &Value) -> (u64, Vec<(&str, u64)>) {
    let device = &process["devices"][0];
    let holders = device["peak_holders"].as_array().unwrap().iter();
    let holders = holders.map(|holder| (holder["kind"].as_str().unwrap(), holder["bytes"].as_u64().unwrap()));
    (device["peak_bytes"].as_u64().unwrap(), holders.collect())
}

#[test]
fn a_lost_temporary_is_blamed_on_its_own_line_whether_or_not_the_arena_grows() {
    for scenario in ["large", "small"] {
        let outcome = arena(scenario).flags(["--trace"]).run();
        let report = outcome.assert_code(23).assert_stderr_has("back to the arena \"fields\"").report();
        let finding = report.only_open();
        report.assert_only(&[lost("fields", 200, 800 * MIB)]);
        assert_eq!(culprit(&finding), "write_plot");
        // The small one has shown that it takes more when it is full.
        assert_eq!(finding["growth"]["limit_bytes"].is_u64(), scenario == "large");
        assert!(finding.related().iter().any(|&(role, _)| role == "parent_released"));
        assert_eq!(peak(report.process()), (812 * MIB, vec![("block", 796 * MIB), ("block", 16 * MIB)]));
        let timeline = &report.process()["devices"][0]["timeline"];
        assert!(
            timeline["most_bytes"]
                .as_array()
                .into_iter()
                .flatten()
                .all(|most| most.as_u64() <= Some(812 * MIB))
        );
        let folded =
            outcome.folder.hipleak(["report", "--format", "folded", "--weight", "peak", "report.json"]);
        let weights =
            folded.stdout.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        assert_eq!(weights.sum::<u64>(), 812 * MIB);
        arena(scenario).arg("fixed").run().report().assert_clean();
    }
}

#[test]
fn the_accounting_splits_an_arena_into_in_use_and_cached() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let report = hip.app("frameworks/arena").arg("never_freed").run().report();
    let end = &report.process()["devices"][0]["accounting"]["end"];
    let figures = [&end["handles_bytes"], &end["pools"][0]["in_use_bytes"], &end["pools"][0]["cached_bytes"]];
    assert_eq!(figures, [0, 4 * MIB, 28 * MIB]);
    // Each byte is in one finding.
    report.assert_only(&[lost("fields", 1, 4 * MIB), leak("device").bytes(28 * MIB)]);
}

#[test]
fn a_block_is_lost_with_its_memory_unless_its_own_arena_was_reset() {
    assert_eq!(
        arena("twice").run().report().findings().iter().map(|finding| finding.count()).sum::<u64>(),
        2
    );
    arena("twice").arg("fixed").run().report().assert_clean();
    arena("reset_of_another").run().report().assert_findings(&[lost("particles", 1, 4 * MIB)]);
}

#[test]
fn a_second_free_is_a_misuse_and_one_after_a_reset_is_none() {
    let outcome = arena("freed_twice").run();
    outcome.assert_code(23).assert_stderr_has("released a block of the arena \"fields\"");
    let report = outcome.report();
    let finding = report.only_open();
    assert_eq!((finding["misuse"].as_str(), finding.count()), (Some("second_release"), 1));
    assert_eq!(culprit(&finding), "give_twice");
    arena("freed_twice").arg("fixed").run().report().assert_clean();
}

#[test]
fn a_segment_is_no_part_of_any_peak() {
    for scenario in ["peak_before", "peak_between"] {
        let report = arena(scenario).run().report();
        assert_eq!(peak(report.process()), (40 * MIB, vec![("device", 40 * MIB)]), "{scenario}");
        assert_eq!(report.process()["allocators"][0]["peak_reserved_bytes"], 512 * MIB);
    }
}

#[test]
fn an_arena_inside_a_block_is_judged_and_not_counted_again() {
    let report = arena("nested").run().report();
    report.assert_findings(&[lost("inner", 1, MIB)]);
    assert_eq!(peak(report.process()), (8 * MIB, vec![("block", 8 * MIB)]));
}

#[test]
fn a_check_counts_blocks_and_not_the_arenas_growth() {
    let outcome = arena("checked").run();
    let figures = ["after_growing", "with_a_block", "with_it_ignored"].map(|name| outcome.figure(name));
    assert_eq!(figures, [0, 1, 0]);
    outcome.report().assert_clean();
}

#[test]
fn threads_may_each_make_any_number_of_arenas() {
    let report = arena("crowd").run().report();
    assert_eq!(report.findings().iter().map(|finding| finding.count()).sum::<u64>(), 4, "{report}");
    arena("crowd").arg("fixed").run().report().assert_clean();
}

#[test]
fn without_hipleak_the_calls_do_nothing() {
    arena("twice").bare().assert_code(0);
}
