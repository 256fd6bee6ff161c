//! The option itself, and what both timeline formats share.

use std::fs;

use hipleak_e2e::{Runtime, leak};

use crate::{hipleak, traced};

#[test]
fn a_trace_leaves_the_findings_alone() {
    let outcome = traced(Runtime::any().app("scenarios/streams"), "run.db");
    outcome.report().assert_findings(&[leak("stream").count(1).site("in_pairs")]);
    assert!(!outcome.stderr.contains("without --trace"), "{outcome}");
}

#[test]
fn a_json_report_is_refused_and_the_old_file_stays() {
    let folder = Runtime::any().app("scenarios/streams").run().folder;
    for file in ["old.pftrace", "old.db"] {
        folder.write(file, "earlier");
        let refusal = hipleak(&folder, &format!("report report.json --output {file}"));
        refusal.assert_code(2).assert_stderr_has("needs recordings");
        assert_eq!(folder.read(file), "earlier");
    }
}

#[test]
fn huge_numbers_in_a_recording_are_no_crash() {
    let outcome = traced(Runtime::any().app("scenarios/kinds").arg("memory"), "run.db");
    let mut bytes = fs::read(&outcome.recordings()[0]).unwrap();
    let word = |bytes: &[u8], at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
    let mut chunk = 256;
    while word(&bytes, chunk) as u32 != 16 {
        chunk += 8 + ((word(&bytes, chunk) >> 32) as usize).next_multiple_of(8);
    }
    // The header's two starts, and the time, address and size of the first two events.
    let events = [chunk + 16, chunk + 16 + word(&bytes, chunk + 8) as usize];
    for (at, length) in [(48, 16), (events[0] + 8, 24), (events[1] + 8, 24)] {
        bytes[at..at + length].fill(0xff);
    }
    outcome.folder.write("damaged.rec", bytes);
    for file in ["damaged.pftrace", "damaged.db"] {
        hipleak(&outcome.folder, &format!("report damaged.rec --output {file}")).assert_code(0);
    }
}
