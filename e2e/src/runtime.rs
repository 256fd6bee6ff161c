//! The HIP runtimes that tests run on, and the apps built for them.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::paths::{apps_dir, in_rocm7, python, repository, skip};
use crate::program::Program;

/// Runs make in `test-apps`, one at a time across all tests, and returns what it prints.
fn make(goal: impl AsRef<OsStr>) -> String {
    let out = apps_dir();
    fs::create_dir_all(&out).expect("the folder for test apps");
    let lock = File::create(out.join(".lock")).expect("the lock file");
    lock.lock().expect("the lock on test apps");
    let made = Command::new("make")
        .args(["--silent", "--no-print-directory", "-j2"])
        .arg(format!("OUT={}", out.display()))
        .arg(&goal)
        .current_dir(repository().join("test-apps"))
        .output()
        .expect("make is installed");
    assert!(
        made.status.success(),
        "cannot make {}; has scripts/setup run?\n{}",
        goal.as_ref().display(),
        String::from_utf8_lossy(&made.stderr)
    );
    String::from_utf8_lossy(&made.stdout).trim().to_owned()
}

/// Makes a target below `target/test-apps`, such as `libnullgpu.so`, and returns its path.
pub fn build(target: &str) -> PathBuf {
    let path = apps_dir().join(target);
    make(&path);
    path
}

static INSTALLED: LazyLock<String> = LazyLock::new(|| make("print-RUNTIMES"));
static NULL_GPU: LazyLock<PathBuf> = LazyLock::new(|| build("libnullgpu.so"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// The distribution's HIP (5.2.3 on Debian 12), over the null GPU.
    Hip5,
    /// conda-forge's HIP 6.3.3, over the null GPU.
    Hip6,
    /// Debian's ROCm 7.2.4, over the null GPU. It replaces those two under `scripts/test-real`.
    Hip7,
    /// The machine's own ROCm and GPU, which replace the first two where `/dev/kfd` exists.
    Native,
    /// `test-apps/mock`, which plays HIP 7.15.
    Mock,
}

impl Runtime {
    /// Every real runtime. One that is not installed is a [`skip`].
    pub fn all() -> Vec<Self> {
        if Self::Native.is_installed() {
            return vec![Self::Native];
        }
        Self::on_null_gpu()
    }

    /// The runtimes for a test that needs the null GPU's ledger or settings.
    pub fn on_null_gpu() -> Vec<Self> {
        Self::hip5().into_iter().chain(Self::since_hip6()).collect()
    }

    /// One real runtime, for a test to which the version makes no difference.
    pub fn any() -> Self {
        let mut best_first = [Self::Native, Self::Hip7, Self::Hip6].into_iter();
        best_first.find(|runtime| runtime.is_installed()).unwrap_or(Self::Hip5)
    }

    /// `None` under `scripts/test-real`, since `scripts/test` covers it.
    pub fn hip5() -> Option<Self> {
        if in_rocm7() { None } else { Self::Hip5.or_skip() }
    }

    /// Exactly 6.3.3. `None` under `scripts/test-real`, since `scripts/test` covers it.
    pub fn hip6() -> Option<Self> {
        if in_rocm7() { None } else { Self::Hip6.or_skip() }
    }

    /// `None` under `scripts/test-real`, since `scripts/test` covers it.
    pub fn mock() -> Option<Self> {
        (!in_rocm7()).then_some(Self::Mock)
    }

    /// 6.3.3 under `scripts/test`, and 7.2.4 under `scripts/test-real`.
    pub fn since_hip6() -> Option<Self> {
        if in_rocm7() { Some(Self::Hip7) } else { Self::hip6() }
    }

    /// For the tests of `e2e/tests/real`, which only `scripts/test-real` runs.
    #[track_caller]
    pub fn hip7() -> Self {
        assert!(in_rocm7(), "this test needs ROCm 7.2.4: run it with scripts/test-real");
        Self::Hip7
    }

    fn is_installed(self) -> bool {
        INSTALLED.split(' ').any(|name| name == self.name())
    }

    fn or_skip(self) -> Option<Self> {
        if !self.is_installed() {
            skip(&format!("{self} is not among the runtimes here"));
            return None;
        }
        Some(self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hip5 => "hip5",
            Self::Hip6 => "hip6",
            Self::Hip7 => "hip7",
            Self::Native => "native",
            Self::Mock => "mock",
        }
    }

    /// The path of `libamdhip64`.
    pub fn library(self) -> PathBuf {
        let path = PathBuf::from(make(format!("print-{self}_LIB")));
        make(&path);
        path
    }

    /// What must come last in `LD_PRELOAD` for this runtime to find a GPU.
    pub fn null_gpu(self) -> Option<&'static Path> {
        matches!(self, Self::Hip5 | Self::Hip6 | Self::Hip7).then(|| NULL_GPU.as_path())
    }

    /// Builds `FOLDER/NAME` of `test-apps` for this runtime, and returns its path.
    pub fn build(self, name: &str) -> PathBuf {
        build(&format!("{self}/{name}"))
    }

    /// Builds `FOLDER/NAME` of `test-apps`, ready to run on this runtime.
    pub fn app(self, name: &str) -> Program {
        self.command(self.build(name))
    }

    /// The script `FOLDER/NAME.py` of `test-apps`, with this runtime's GPU and the tests' Python.
    pub fn script(self, name: &str) -> Program {
        let python = python().expect("the tests' Python is installed");
        self.command(python).arg("-B").arg(repository().join("test-apps").join(name))
    }

    /// Any command, with this runtime's GPU.
    pub fn command(self, program: impl AsRef<OsStr>) -> Program {
        Program::new(program).on(self)
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
