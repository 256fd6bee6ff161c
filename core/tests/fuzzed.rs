//! The inputs with which fuzzing once found a fault.

#[path = "../../fuzz/checks.rs"]
mod checks;

use std::fs;
use std::path::Path;

#[test]
fn no_input_that_found_a_fault_finds_it_again() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/regressions");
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
