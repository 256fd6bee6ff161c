//! The gate on the command line, and the steps with which `check` and `run` both end.

mod args;
mod config;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use args::GateArgs;
use hipleak_analysis::gate::{Baseline, Gate};
use hipleak_recording::options::quote;
use hipleak_report::wording::{command_line, counted, escape};
use hipleak_report::{Report, Verdict};

use crate::formats::{self, Format};
use crate::input::Input;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Reports")]
pub struct ReportArgs {
    /// Also write the report to FILE, in the format of its extension
    #[arg(long = "report", value_name = "FILE", value_parser = report_file)]
    pub files: Vec<(Format, PathBuf)>,
    /// Show every finding and every frame
    #[arg(long)]
    all: bool,
}

fn report_file(path: &str) -> Result<(Format, PathBuf)> {
    Ok((Format::of(Path::new(path))?, path.into()))
}

/// The gate's settings, with their files read.
pub struct LoadedGate {
    gate: Gate,
    write_baseline: Option<PathBuf>,
    /// What the program's own checks found.
    pub checked: Baseline,
    /// The flags that make another command show the same findings.
    flags: Vec<String>,
    /// What `hipleak.toml` says in place of `--own-code`.
    pub own_code: Vec<String>,
}

/// The `own-code` of the nearest `hipleak.toml`, for a command without a gate.
pub fn configured_own_code() -> Result<Vec<String>> {
    Ok(config::nearest().as_deref().map(config::read).transpose()?.unwrap_or_default().own_code)
}

impl LoadedGate {
    /// The library's options that make a program's own checks accept what the run's gate does. A pipe
    /// cannot be read again, and is left out.
    pub fn library_options(&self, own_code: &[String], folder: &Path) -> Vec<String> {
        let has_baseline = self.gate.baseline.is_some() || self.write_baseline.is_some();
        let suppressions = self.gate.suppressions.iter().map(|file| ("run_suppressions", file.name.as_str()));
        let files = suppressions.chain(self.gate.baseline.iter().map(|file| ("run_baseline", file.name())));
        let files = files.filter_map(|(key, name)| {
            let path = std::fs::canonicalize(name).ok().filter(|path| path.is_file())?;
            Some(format!("{key}={}", quote(&path.to_string_lossy())))
        });
        files
            .chain(has_baseline.then(|| format!("run_checks={}", quote(&folder.to_string_lossy()))))
            .chain(own_code.iter().map(|text| format!("run_own_code={}", quote(text))))
            .chain(self.gate.default_sets.is_empty().then(|| "run_default_suppressions=0".into()))
            .collect()
    }

    pub fn judge(&self, loaded: &mut Input) {
        self.gate.judge(&mut loaded.analysis.report);
        if let Some(comparison) = &mut loaded.analysis.report.gate.baseline {
            let reached: BTreeSet<_> = self.checked.entries().map(|entry| &entry.id).collect();
            comparison.fixed.retain(|entry| !reached.contains(&entry.id));
        }
        if let Some(command) = loaded.report_command.as_mut().filter(|_| !self.flags.is_empty()) {
            *command += &format!(" {}", command_line(&self.flags));
        }
    }

    /// Judges, prints the text to `stream`, and writes each report and the baseline. One output
    /// that cannot be written does not cost the others.
    pub fn conclude(
        &self,
        loaded: &mut Input,
        reports: &ReportArgs,
        stream: impl Write + IsTerminal,
    ) -> Result<Verdict> {
        self.judge(loaded);
        loaded.all = reports.all;
        let mut results = vec![formats::print(Format::Text, loaded, stream)];
        results.extend(reports.files.iter().map(|(format, path)| formats::write_file(*format, loaded, path)));
        results.push(self.write_baseline(&loaded.analysis.report));
        results.into_iter().collect::<Result<()>>()?;
        Ok(loaded.analysis.report.verdict)
    }

    /// Does nothing without `--write-baseline`.
    pub fn write_baseline(&self, report: &Report) -> Result<()> {
        let Some(path) = &self.write_baseline else { return Ok(()) };
        let message = if !report.made_handles() && !self.gate.allow_no_hip {
            format!("no HIP call made a handle, so {} was not written", path.display())
        } else {
            let mut baseline = Baseline::of(report);
            baseline.extend(self.checked.clone());
            let earlier = if report.may_have_missed_findings() { self.earlier_baseline(path)? } else { None };
            let kept =
                if earlier.is_some() { "; it may have missed some, so the earlier entries stay" } else { "" };
            baseline.extend(earlier.unwrap_or_default());
            formats::write_whole(path, |file| Ok(file.write_all(baseline.to_string().as_bytes())?))?;
            let findings = counted(baseline.entries().len() as u64, "finding");
            let doubt = if report.incomplete.is_empty() { "" } else { " of an incomplete run" };
            format!("wrote {findings}{doubt} to {}, for --baseline{kept}", path.display())
        };
        // A closed stderr must not change the verdict.
        let _ = writeln!(io::stderr(), "hipleak: {}", escape(&message));
        Ok(())
    }

    /// The one that is about to be replaced, or else the one that the run was judged by.
    fn earlier_baseline(&self, path: &Path) -> Result<Option<Baseline>> {
        if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(self.gate.baseline.clone());
        }
        Baseline::read(path).map(Some).context("an incomplete run only adds to a baseline")
    }
}
