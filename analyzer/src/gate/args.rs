//! The gate's settings, as flags and as keys of `hipleak.toml`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hipleak_analysis::gate::suppressions::names;
use hipleak_analysis::gate::{Baseline, FailOn, Gate, Suppressions, parse_size};
use hipleak_report::FindingType;
use hipleak_report::wording::path_word;

use super::{LoadedGate, config};

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Gate")]
pub struct GateArgs {
    /// Leave out the findings that FILE matches; LeakSanitizer's files work
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Also report the caches of well-known libraries, such as PyTorch and rocBLAS
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub no_default_suppressions: Option<bool>,
    /// Fail only on findings that FILE does not have, or that grew in count or size
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Write today's findings to FILE, for --baseline
    #[arg(long, value_name = "FILE")]
    pub write_baseline: Option<PathBuf>,
    /// The types that fail: leak, held, dangling, misuse, retained, growth, sustained (growth that
    /// keeps its pace), or none [default: leak,dangling,misuse,retained,sustained]
    #[arg(long, value_name = "TYPE,…", value_parser = parse_types)]
    pub fail_on: Vec<Types>,
    /// Let failing findings that have bytes pass while their sum is within SIZE, such as 512KiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_bytes: Option<u64>,
    /// Fail if any process has more than SIZE live on any device, such as 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_peak: Option<u64>,
    /// The same for all that the driver holds, which includes reserves, scratch and rounding
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_driver_peak: Option<u64>,
    /// Pass even if no HIP call made a handle, as when every test skips itself
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub allow_no_hip: Option<bool>,
    /// Pass even if a process was killed, or left without its exit handlers while it held something
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub allow_held: Option<bool>,
    /// Take these settings from FILE; flags win [default: the nearest hipleak.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Only from the file: the flag is one of the symbols'.
    #[arg(skip)]
    pub own_code: Vec<String>,
}

/// One use of `--fail-on`.
pub type Types = Vec<FailOn>;

pub fn parse_types(list: &str) -> Result<Types> {
    let parse = |name: &str| {
        let sustained = name.eq_ignore_ascii_case("sustained").then_some(FailOn::Sustained);
        let known = sustained.or(name.parse().ok().map(FailOn::Type));
        known.with_context(|| {
            format!("{name:?} is not a type; choose from {}, sustained or none", names::<FindingType>())
        })
    };
    list.split(',').map(str::trim).filter(|name| !name.eq_ignore_ascii_case("none")).map(parse).collect()
}

impl GateArgs {
    /// Reads every file that the settings name, so that a mistake shows before a long run.
    pub fn resolve(&self) -> Result<LoadedGate> {
        let path = self.config.clone().or_else(config::nearest);
        let stored = path.as_deref().map(config::read).transpose()?.unwrap_or_default();
        let args = self.clone().or(stored);

        // hipleak.toml may name the baseline that this run is the first to write.
        let baseline = args.baseline.filter(|path| args.write_baseline.is_none() || path.exists());
        let mut gate = Gate {
            suppressions: args
                .suppressions
                .iter()
                .map(|path| Suppressions::read(path))
                .collect::<Result<_>>()?,
            baseline: baseline.as_deref().map(Baseline::read).transpose()?,
            max_bytes: args.max_bytes,
            max_peak: args.max_peak,
            max_driver_peak: args.max_driver_peak,
            allow_no_hip: args.allow_no_hip == Some(true),
            allow_held: args.allow_held == Some(true),
            config: path.map(|path| path.display().to_string()),
            ..Gate::default()
        };
        if args.no_default_suppressions == Some(true) {
            gate.default_sets.clear();
        }
        if !args.fail_on.is_empty() {
            gate.fail_on = args.fail_on.into_iter().flatten().collect();
        }
        Ok(LoadedGate {
            gate,
            write_baseline: args.write_baseline,
            checked: Baseline::default(),
            flags: self.flags_that_hide(),
            own_code: args.own_code,
        })
    }

    fn flags_that_hide(&self) -> Vec<String> {
        let files = (self.suppressions.iter().map(|path| ("suppressions", path)))
            .chain(self.baseline.iter().map(|path| ("baseline", path)))
            .chain(self.config.iter().map(|path| ("config", path)));
        let words = files.flat_map(|(flag, path)| [format!("--{flag}"), path_word(path)]);
        words
            .chain((self.no_default_suppressions == Some(true)).then(|| "--no-default-suppressions".into()))
            .collect()
    }

    fn or(self, stored: GateArgs) -> GateArgs {
        GateArgs {
            suppressions: if self.suppressions.is_empty() { stored.suppressions } else { self.suppressions },
            no_default_suppressions: self.no_default_suppressions.or(stored.no_default_suppressions),
            baseline: self.baseline.or(stored.baseline),
            write_baseline: self.write_baseline.or(stored.write_baseline),
            fail_on: if self.fail_on.is_empty() { stored.fail_on } else { self.fail_on },
            max_bytes: self.max_bytes.or(stored.max_bytes),
            max_peak: self.max_peak.or(stored.max_peak),
            max_driver_peak: self.max_driver_peak.or(stored.max_driver_peak),
            allow_no_hip: self.allow_no_hip.or(stored.allow_no_hip),
            allow_held: self.allow_held.or(stored.allow_held),
            config: self.config,
            own_code: stored.own_code,
        }
    }
}
