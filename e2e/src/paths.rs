//! Where the product, the sources and the installed tools are.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("e2e lies inside the repository")
}

/// `target/debug` or the like: the test itself runs from `deps` below it.
fn profile_dir() -> PathBuf {
    let test = env::current_exe().expect("the test's own path");
    let profile = test.ancestors().nth(2);
    profile.expect("a cargo target folder").to_owned()
}

/// Whether the tests were started by `scripts/rocm7`, where the system's HIP is 7.2.4.
pub(crate) fn in_rocm7() -> bool {
    env::var_os("IN_ROCM7").is_some()
}

pub(crate) fn apps_dir() -> PathBuf {
    profile_dir().with_file_name(if in_rocm7() { "test-apps-rocm7" } else { "test-apps" })
}

fn product(name: &str) -> PathBuf {
    let path = profile_dir().join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace` first", path.display());
    path
}

pub fn hipleak_path() -> PathBuf {
    product("hipleak")
}

pub fn library_path() -> PathBuf {
    product("libhipleak.so")
}

/// The folder into which `scripts/setup` installs.
pub fn tools_dir() -> PathBuf {
    env::var_os("HIPLEAK_TOOLS")
        .map_or_else(|| env::home_dir().expect("HOME").join(".cache/hipleak-dev"), PathBuf::from)
}

/// A file below [`tools_dir`], or else a program on `PATH`. A missing one is a [`skip`].
pub fn tool(name: &str) -> Option<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    let found = std::iter::once(tools_dir())
        .chain(env::split_paths(&search))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    if found.is_none() {
        skip(&format!("{name} is not installed; run scripts/setup"));
    }
    found
}

/// The Python that has the packages of `scripts/needs/pypi.txt`, or on ROCm 7 of `rocm7-pypi.txt`.
pub fn python() -> Option<PathBuf> {
    tool(if in_rocm7() { "rocm7-venv/bin/python" } else { "venv/bin/python" })
}

/// Says that the calling test leaves something out, or fails it if `CI=true`.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    assert!(!env::var("CI").is_ok_and(|value| value == "true"), "CI skips nothing, but {reason}");
    // Not `eprintln!`, which the test runner hides for a test that passes.
    writeln!(std::io::stderr(), "SKIPPED in {test}: {reason}").expect("stderr");
}
