//! Compares the tables' prototypes with each installed runtime's headers.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::PathBuf;

use hipleak_e2e::{Folder, Program, Runtime};

use super::{hip, hsa};
use crate::intercept::Table;

const HIP: &str = "#define __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime_api.h>\n#include <hip/hiprtc.h>\n";
const HSA: &str = "#include <hsa/hsa.h>\n#include <hsa/hsa_ext_amd.h>\n";

/// The headers that came with the runtime. conda-forge has none of HIP's own.
fn headers_of(runtime: Runtime, name: &str) -> Option<PathBuf> {
    runtime
        .library()
        .ancestors()
        .map(|folder| folder.join("include"))
        .take(4)
        .find(|folder| folder.join(name).is_dir())
}

/// Each runtime that has this folder of headers, with a compiler that finds them, in a folder of its own.
pub fn compilers_for(name: &str) -> Vec<(Runtime, Program, Folder)> {
    let with_headers = Runtime::all().into_iter().filter_map(|runtime| {
        let (headers, folder) = (headers_of(runtime, name)?, Folder::default());
        // Only this one folder of them, since an environment has other versions of the system's too.
        std::os::unix::fs::symlink(headers.join(name), folder.join(name)).expect("a link");
        Some((runtime, Program::new("gcc").args(["-w", "-I."]).in_folder(&folder), folder))
    });
    let compilers = Vec::from_iter(with_headers);
    assert!(!compilers.is_empty(), "no runtime has the headers of {name}");
    compilers
}

/// From a line of gcc's `-aux-info`: the function's name, and its parameters' types.
fn prototype(line: &str) -> Option<(&str, Vec<&str>)> {
    let (start, list) = line.split_once("*/ extern ")?.1.strip_suffix(");")?.split_once(" (")?;
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    Some((
        start.rsplit([' ', '*']).next()?,
        list.split(is_separator).filter(|one| !["void", "/* ??? */"].contains(one)).collect(),
    ))
}

/// Returns how many rows the headers declare.
fn compare(tables: &[&Table], includes: &str, compiler: &Program, folder: &Folder) -> usize {
    folder.write("all.c", includes);
    compiler.clone().args(["-fsyntax-only", "-aux-info", "declared", "all.c"]).bare().assert_code(0);
    let declared = folder.read("declared");
    let prototypes: HashMap<_, _> = declared.lines().filter_map(prototype).collect();
    let (mut checks, mut compared) = (includes.to_owned(), 0);
    for row in tables.iter().flat_map(|table| table.rows.all) {
        let Some(types) = prototypes.get(row.name()) else { continue };
        let mut check = |holds: String, what: &str| {
            writeln!(checks, "_Static_assert({holds}, \"{}: {what}\");", row.name()).expect("a string")
        };
        check(format!("{} == {}", types.len(), row.arguments.len()), "the number of arguments");
        for (&(name, bytes), declared) in row.arguments.iter().zip(types) {
            // A word may stand for a smaller integer, whose upper bits are then anything.
            let is_read = row.body.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
            check(
                format!("sizeof({declared}) {} {bytes}", if bytes == 8 && !is_read { "<=" } else { "==" }),
                name,
            );
        }
        compared += 1;
    }
    folder.write("checks.c", checks);
    let outcome = compiler.clone().args(["-fsyntax-only", "checks.c"]).bare();
    let errors = Vec::from_iter(outcome.stderr.lines().filter(|line| line.contains("error")));
    assert!(outcome.status.success(), "{errors:#?}");
    compared
}

#[test]
fn hips_rows_have_the_prototypes_of_the_headers() {
    for (runtime, compiler, folder) in compilers_for("hip") {
        let compared = compare(&[&hip::TABLE, &hip::rtc::TABLE], HIP, &compiler, &folder);
        assert!(compared > 150, "only {compared} rows are declared on {runtime}");
    }
}

#[test]
fn hsas_rows_have_the_prototypes_of_the_headers() {
    for (runtime, compiler, folder) in compilers_for("hsa") {
        let compared = compare(&[&hsa::TABLE], HSA, &compiler, &folder);
        assert!(compared > 20, "only {compared} rows are declared on {runtime}");
    }
}
