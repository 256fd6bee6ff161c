//! The gate, as a project's CI uses it.

mod baseline;
mod cases;
mod config;
mod evidence;
mod formats;
mod limits;
mod merging;
mod proof;
mod secrets;
mod suppressions;
mod tensor;

use hipleak_e2e::{Folder, Outcome, Program, Report, Runtime};

/// The app that makes one finding for each of these words.
fn app(words: &str) -> Program {
    Runtime::any().app("gate/findings").args(words.split_whitespace())
}

/// The cases of the GoogleTest suite that match a filter.
fn suite(filter: &str) -> Program {
    Runtime::any().app("gate/suite").arg(format!("--gtest_filter={filter}"))
}

/// A folder whose `recordings` hold a process of the app for each item.
fn record(processes: &[&str]) -> Folder {
    let folder = Folder::default();
    for words in processes {
        record_into(&folder, "recordings", app(words));
    }
    folder
}

fn record_into(folder: &Folder, name: &str, program: Program) {
    let options = format!("output={name}/:quiet=1");
    program.env("HIPLEAK_OPTIONS", options).in_folder(folder).preloaded().assert_code(0);
}

fn hipleak(folder: &Folder, words: &str) -> Outcome {
    folder.hipleak(words.split_whitespace())
}

fn check(folder: &Folder, flags: &str) -> Outcome {
    hipleak(folder, &format!("check recordings {flags}"))
}

fn report(folder: &Folder, flags: &str) -> Report {
    hipleak(folder, &format!("report recordings --format json {flags}")).assert_code(0).report()
}

/// The function that called `allocate`, or else the site, of each finding with this field true.
fn marked(report: &Report, field: &str) -> Vec<String> {
    let findings = report.findings().into_iter().filter(|finding| finding[field] == true);
    let callers =
        findings.flat_map(|finding| finding.functions().into_iter().find(|name| *name != "allocate"));
    let mut names: Vec<_> = callers.map(String::from).collect();
    names.sort();
    names
}
