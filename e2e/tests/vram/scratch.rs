use hipleak_e2e::{Outcome, Program, Runtime, python};
use serde_json::Value;

use crate::{accounted, accounting, app, number};

const SCENARIOS: [&str; 3] = ["primary_then_use_once", "grid_sweep", "array_sizes"];
/// The CPU and the null GPU's two.
const AGENTS: i64 = 3;

/// The operation, the queue, the flags and an allocation's size.
type Event = (String, u64, u64, u64);

/// A clean run's recording stays only in a place that the user named.
fn keeping(hip: Runtime, scenario: &str) -> Program {
    app(hip, "vram/scratch").arg(scenario).flags(["--output", "kept"])
}

fn told_to_other_tool(outcome: &Outcome) -> Vec<Event> {
    let lines = outcome.stderr.lines().filter_map(|line| line.strip_prefix("scratch_tool "));
    let event = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let [queue, flags, size] = [1, 2, 3].map(|word| words[word].parse().expect("a number"));
        (words[0].to_owned(), queue, flags, size)
    };
    lines.map(event).collect()
}

/// The events in the recording, as its export to rocpd has them.
fn recorded(outcome: &Outcome) -> Option<Vec<Event>> {
    const SCRIPT: &str = "import json, sqlite3; print(json.dumps(sqlite3.connect('run.db').execute('''
        SELECT replace(lower(operation), 'alloc', 'allocate'), queue_id, alloc_flags, size, agent_type_index, duration
        FROM scratch_memory ORDER BY start + duration''').fetchall()))";
    outcome.folder.hipleak(["report", "kept", "--output", "run.db"]).assert_code(0);
    let rows = Program::new(python()?).args(["-c", SCRIPT]).in_folder(&outcome.folder).bare();
    let rows: Vec<[Value; 6]> = serde_json::from_str(&rows.assert_code(0).stdout).expect("rows");
    let event = |[operation, queue, flags, size, device, duration]: [Value; 6]| {
        assert!(device == 0 && number(&duration) > 0, "device {device}, duration {duration}");
        (operation.as_str().expect("a name").to_owned(), number(&queue), number(&flags), number(&size))
    };
    Some(rows.into_iter().map(event).collect())
}

#[test]
fn each_event_is_recorded_and_still_reaches_another_tool() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let program = |scenario| keeping(hip, scenario).preload(hip.build("vram/scratch_tool.so"));
    let scratch_at_peak = |report: &_| number(&accounting(report)["peak"]["scratch_bytes"]);
    let reserve = scratch_at_peak(&accounted(&program("none").run()));
    for scenario in SCENARIOS {
        let (bare, outcome) = (program(scenario).bare(), program(scenario).run());
        assert_eq!(
            [bare.assert_code(0).figure("agents"), outcome.assert_code(0).figure("agents")],
            [AGENTS; 2]
        );

        // The last free races with the queue's end.
        let allocations =
            |outcome| Vec::from_iter(told_to_other_tool(outcome).into_iter().filter(|event| event.3 > 0));
        let allocated = allocations(&outcome);
        assert_eq!(allocated, allocations(&bare));
        if let Some(recorded) = recorded(&outcome) {
            let without_queue = |events: Vec<Event>| {
                Vec::from_iter(events.into_iter().map(|event| (event.0, event.2, event.3)))
            };
            assert!(recorded.iter().all(|event| event.1 == recorded[0].1), "{recorded:?}");
            assert_eq!(without_queue(recorded), without_queue(told_to_other_tool(&outcome)));
        }

        let report = accounted(&outcome);
        let summary = &accounting(report.assert_clean())["scratch"];
        let use_once = allocated.iter().filter(|event| event.2 & 1 != 0).count();
        assert!(use_once > 0 && (use_once < allocated.len() || scenario == "grid_sweep"), "{allocated:?}");
        assert_eq!([&summary["allocations"], &summary["use_once"]], [allocated.len(), use_once]);
        assert_eq!(summary["peak_bytes"].as_u64(), allocated.iter().map(|event| event.3).max());
        assert_eq!(scratch_at_peak(&report) - reserve, outcome.figure("launch_rises").cast_unsigned());
    }
}

#[test]
fn scratch_that_a_live_queue_keeps_is_no_leak() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let outcome = app(hip, "vram/scratch sudden_end").run();
    let report = accounted(&outcome);
    let current = &accounting(report.assert_clean())["scratch"]["current_bytes"];
    assert_eq!(current, outcome.figure("launch_rises"));
    assert!(number(current) > 0 && number(&accounting(&report)["end"]["scratch_bytes"]) > number(current));
}

#[test]
fn the_recording_keeps_the_latest_events_unless_it_traces() {
    let Some(hip) = Runtime::since_hip6() else { return };
    let program = keeping(hip, "many_launches");
    let count = |outcome: Outcome| {
        assert_eq!(accounting(&outcome.report())["scratch"]["allocations"], 600);
        recorded(&outcome).map(|events| events.len())
    };
    let Some((latest, all)) = count(program.run()).zip(count(program.flags(["--trace"]).run())) else {
        return;
    };
    assert!(latest == 1024 && all >= 1199, "{latest} and {all}");
}

#[test]
fn without_the_tools_table_scratch_is_unknown_and_not_zero() {
    let Some(hip) = Runtime::hip5() else { return };
    for scenario in SCENARIOS {
        let program = app(hip, "vram/scratch").arg(scenario);
        assert_eq!(program.bare().assert_code(0).figure("agents"), AGENTS);
        let outcome = program.flags(["--all"]).run();
        let report = accounted(outcome.assert_code(0).assert_stderr_has("unknown     unknown  scratch\n"));
        let accounting = accounting(report.assert_clean());
        assert!(accounting["scratch"].is_null() && accounting["peak"]["scratch_bytes"].is_null());
        assert!(
            number(&accounting["peak"]["runtime_bytes"]) > outcome.figure("launch_rises").cast_unsigned()
        );
    }
}
