//! What a finished program left behind.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitStatus;

use crate::ledger::Ledger;
use crate::program::{Folder, Mode};
use crate::report::Report;

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The working folder. `outcome.folder.hipleak([...])` runs the analyzer there.
    pub folder: Folder,
    pub(crate) title: String,
    pub(crate) mode: Mode,
    pub(crate) logs: Folder,
}

impl Outcome {
    #[track_caller]
    pub fn assert_code(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout_has(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self}");
        self
    }

    /// The JSON report: the one that `run` wrote, that of the recordings which a bare preload
    /// left in the folder, or whatever the command printed.
    #[track_caller]
    pub fn report(&self) -> Report {
        let json = match self.mode {
            Mode::Run => {
                let written = self.folder.join("report.json").exists();
                assert!(written, "no report was written: {self}");
                self.folder.read("report.json")
            }
            Mode::Preloaded => {
                let analyzed = self.folder.hipleak(["report", "--format", "json", "."]);
                assert!(analyzed.status.success(), "{analyzed}\nafter {self}");
                analyzed.stdout
            }
            Mode::Bare => self.stdout.clone(),
        };
        Report::parse(&json, self.to_string())
    }

    /// The recordings at any depth of the working folder.
    pub fn recordings(&self) -> Vec<PathBuf> {
        let mut files = self.folder.files();
        files.retain(|path| path.extension().is_some_and(|end| end == "rec"));
        files
    }

    #[track_caller]
    pub fn ledger(&self) -> Ledger {
        Ledger::parse(&self.logs.read("ledger"))
    }

    /// A measurement that the app printed with `print_figure`.
    #[track_caller]
    pub fn figure(&self, name: &str) -> i64 {
        let mut lines = self.stdout.lines();
        lines
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or_else(|| panic!("no figure {name}: {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} ({})", self.title, self.status)?;
        write!(out, "--- stdout\n{:.8000}", self.stdout)?;
        write!(out, "--- stderr\n{:.8000}", self.stderr)
    }
}
