//! Figures stay exact with many threads, however they fall into the tracker's shards.

use hipleak_e2e::{Folder, Mode, Report, Runtime, finding};

const THREADS: u64 = 96;

fn assert_exact(report: &Report) {
    report.find(&finding("held", "device").count(THREADS).bytes(THREADS * 1000).site("keep"));
    assert_eq!(report.created("device"), THREADS * 402);
    let device = &report.process()["devices"][0];
    assert_eq!([&device["live_bytes"], &device["peak_bytes"]], [THREADS * 1000, THREADS * 5096]);
    let holders = device["peak_holders"].as_array().unwrap().iter().map(|holder| &holder["bytes"]);
    assert_eq!(Vec::from_iter(holders), [THREADS * 4096, THREADS * 1000]);
    let findings = report.findings().into_iter();
    assert!(
        findings.filter(|finding| finding["kind"] != "device").map(|events| events.count()).sum::<u64>()
            <= THREADS
    );
}

#[test]
fn in_snapshots_and_after_a_kill() {
    let folder = Folder::default();
    let app = Runtime::Mock.app("live/crowd").in_folder(&folder).env("HIPLEAK_OPTIONS", "output=out/");
    let mut crowd = app.spawn(Mode::Preloaded);
    crowd.wait_for_output("ready");
    for name in ["a.rec", "b.rec"] {
        folder.hipleak(["snapshot", &crowd.pid().to_string(), "--output", name]).assert_code(0);
    }
    crowd.signal(libc::SIGKILL);
    crowd.wait();
    for name in ["a.rec", "b.rec", "out"] {
        assert_exact(&folder.hipleak(["report", name, "--format", "json"]).report());
    }
    let between = folder.hipleak(["diff", "a.rec", "b.rec", "--format", "json"]).report();
    assert!(between.findings().iter().all(|finding| finding["kind"] == "event"), "{between}");
}
