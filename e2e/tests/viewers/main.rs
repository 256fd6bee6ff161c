//! The formats for viewers, each read back by a reader that is not ours.

mod folded;
mod html;
mod perfetto;
mod rocpd;
mod scratch;
mod trace;

use std::path::PathBuf;

use hipleak_e2e::{Folder, Outcome, Program, Runtime, python, repository};
use serde_json::Value;

fn script(name: &str) -> PathBuf {
    repository().join("e2e/tests/viewers").join(name)
}

/// Runs the program with `--trace`, and writes `file` in the format of its extension.
fn traced(program: Program, file: &str) -> Outcome {
    program.flags(["--trace", "--output", "out", "--report", file]).run()
}

/// The app with something for every part of a viewer.
fn renderer() -> Option<Program> {
    Some(Runtime::hip6()?.app("viewers/renderer").env("NULLGPU_MIPMAPS", "1").env("NULLGPU_VRAM_MB", "1024"))
}

fn hipleak(folder: &Folder, words: &str) -> Outcome {
    folder.hipleak(words.split_whitespace())
}

/// The rows of each query on a Perfetto trace or a rocpd database. None without the readers.
fn query<const N: usize>(folder: &Folder, file: &str, queries: [&str; N]) -> Option<[Value; N]> {
    let reader = Program::new(python()?).arg(script("query.py")).arg(file).args(queries);
    let answers: Vec<Value> =
        serde_json::from_str(&reader.in_folder(folder).bare().assert_code(0).stdout).expect("rows as JSON");
    Some(answers.try_into().expect("an answer to each query"))
}
