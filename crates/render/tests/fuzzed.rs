//! The inputs with which fuzzing once found a fault.

#[path = "../../../fuzz/checks.rs"]
mod checks;

use std::fs;
use std::path::Path;

use hipleak_recording::layout::{Tag, chunk_word};
use hipleak_recording::{Header, Note, Process, Recording, of_notes};

#[test]
fn no_input_that_found_a_fault_finds_it_again() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/regressions");
    for target in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let check = match target.file_name().to_str().unwrap() {
            "recording" => checks::recording,
            "report" => checks::report,
            "options" => checks::options,
            "suppressions" => checks::suppressions,
            "baseline" => checks::baseline,
            "size" => checks::size,
            other => panic!("there is no fuzz target {other}"),
        };
        for input in fs::read_dir(target.path()).unwrap().map(Result::unwrap) {
            println!("{}", input.path().display());
            check(&fs::read(input.path()).unwrap());
        }
    }
}

/// These show only at sizes that a fuzzer does not reach.
#[test]
fn a_table_that_would_take_far_more_than_its_bytes_is_refused() {
    for (tag, cause) in [(Tag::History, "impossible size 16"), (Tag::Devices, "more than 1024 devices")] {
        let mut file =
            of_notes(Header::default(), &[Note::Process(Process { pid: 1, ..Process::default() })]);
        file.extend(chunk_word(tag, 8 + 16 * 2000).to_le_bytes());
        file.extend(16u64.to_le_bytes());
        file.extend((1..=2000u128).flat_map(u128::to_le_bytes));
        let error = Recording::read(&file.as_slice(), false).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}
