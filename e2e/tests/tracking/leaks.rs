//! Plain leaks, recycled addresses and refused calls.

use hipleak_e2e::{KIB, MIB, Runtime, leak};
use serde_json::json;

use crate::{Pair, scenario};

#[test]
fn leaks_of_several_threads_merge_and_name_their_devices() {
    for hip in Runtime::on_null_gpu() {
        for (name, devices) in [("threads", json!([0])), ("two_devices", json!([0, 1]))] {
            let weights = leak("device").count(40).bytes(120 * MIB).call("hipMalloc").site("load_weights");
            let batches =
                leak("pinned").count(40).bytes(2560 * KIB).call("hipHostMalloc").site("stage_batch");
            let expected = [weights, batches].map(|one| one.field("devices", devices.clone()));
            Pair::expect(scenario(hip, &format!("leaks {name}")), &expected).assert_lost_at_least(120 * MIB);
        }
    }
}

#[test]
fn each_site_has_its_own_finding() {
    let expected: Vec<_> = (1..=12)
        .map(|number| leak("device").count(1).bytes(number * KIB).site(&format!("numbered_site<{number}>")))
        .collect();
    Pair::expect(scenario(Runtime::any(), "leaks many_sites"), &expected);
}

#[test]
fn a_bare_preload_reports_at_exit_and_leaves_the_status_alone() {
    for hip in Runtime::all() {
        let program = scenario(hip, "leaks threads");
        let leaky = program.preloaded();
        leaky.assert_code(0);
        for text in ["40 device blocks (120 MiB)", "load_weights", "stage_batch", "leaks.cpp:9"] {
            leaky.assert_stderr_has(text);
        }
        let fixed = program.arg("fixed").preloaded();
        assert!(
            fixed.assert_code(0).recordings().is_empty() && !fixed.stderr.contains("load_weights"),
            "{fixed}"
        );
    }
}

#[test]
fn a_recycled_stream_address_is_a_new_stream() {
    for hip in Runtime::all() {
        let left = leak("stream").count(1).bytes(0).call("hipStreamCreateWithPriority").site("in_pairs");
        let pair = Pair::expect(scenario(hip, "streams"), &[left]);
        for outcome in [&pair.leaky, &pair.fixed] {
            assert_eq!((outcome.figure("streams"), outcome.report().created("stream")), (22, 22));
            assert!(outcome.figure("addresses") < 22, "no address was recycled: {outcome}");
        }
        // Sixteen streams came before the pairs, and each has had an id of its own.
        let report = pair.leaky.report();
        let handle = &report.findings()[0]["handles"][0];
        assert_eq!(handle["address"], format!("{:#x}", pair.leaky.figure("left")));
        assert!((17..=22).contains(&handle["id"].as_u64().expect("an id")), "{handle}");
    }
}

#[test]
fn a_refused_call_changes_no_record_nor_errno_nor_the_pending_error() {
    for hip in Runtime::on_null_gpu() {
        let program = scenario(hip, "refusals");
        let (bare, watched) = (program.bare(), program.run());
        assert_eq!(bare.assert_code(0).stdout, watched.stdout);

        let report = watched.report();
        report.assert_findings(&[leak("device").count(1).bytes(5 * MIB).site("refused_release")]);
        let created = ["device", "registered", "array", "stream", "event"].map(|kind| report.created(kind));
        assert_eq!(created, [1, 0, 0, 1, 1], "{report}");
    }
}
