//! Builds the library for the command to carry, since `cargo install` and a wheel install commands
//! only. A development build carries none, and finds the library beside itself.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let out = PathBuf::from(variable("OUT_DIR"));
    let embedded = out.join("libhipleak.so");
    println!("cargo::rerun-if-changed=build.rs");
    if variable("PROFILE") != "release" {
        return fs::write(embedded, []).expect("OUT_DIR is writable");
    }
    for input in ["crates", "interposer", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    // The outer build holds the lock on its own target folder. The variable lets builds from several
    // checkouts share their dependencies.
    let folder = env::var_os("HIPLEAK_LIBRARY_TARGET_DIR").map_or(out.join("target"), PathBuf::from);
    let target = variable("TARGET");
    let built = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--package", "hipleak-interposer", "--target", &target])
        .arg("--target-dir")
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .status();
    assert!(built.expect("cargo starts").success(), "the library did not build");
    fs::copy(folder.join(target).join("release/libhipleak.so"), embedded).expect("the library was built");
}
