//! Names JIT code from `/tmp/perf-PID.map`, whose lines are `START SIZE name` in hexadecimal.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use hipleak_recording::Recording;

use crate::SymbolOptions;
use hipleak_report::names::Name;

/// File times are coarser than the recording's clock.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// From each function's start to its size and symbol.
pub struct PerfMap(BTreeMap<u64, (u64, String)>);

impl PerfMap {
    /// Empty where the process left no map.
    pub fn load(recording: &Recording, options: &SymbolOptions) -> PerfMap {
        let path = PathBuf::from(format!("/tmp/perf-{}.map", recording.process.pid));
        let copied = options.under_sysroot(&path).filter(|path| path.is_file());
        let path = copied.or_else(|| was_written_by(&path, recording).then_some(path));
        let bytes = path.and_then(|path| fs::read(path).ok()).unwrap_or_default();
        // A later line replaces an earlier one at its address, as recompiled code does.
        let mut functions = BTreeMap::new();
        for (start, function) in String::from_utf8_lossy(&bytes).lines().filter_map(parse_line) {
            functions.insert(start, function);
        }
        PerfMap(functions)
    }

    pub fn function(&self, address: u64) -> Option<Arc<str>> {
        let (start, (size, symbol)) = self.0.range(..=address).next_back()?;
        let name = || if symbol.starts_with("_Z") { Name::parse(symbol).function } else { symbol.clone() };
        (address - start < *size).then(|| name().into())
    }
}

/// Process ids come round again, and nobody removes these files.
fn was_written_by(path: &Path, recording: &Recording) -> bool {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file);
    let Some(modified) = metadata.and_then(|metadata| metadata.modified().ok()) else { return false };
    let started = UNIX_EPOCH + Duration::from_nanos(recording.header.started_unix_ns);
    let exited = started + Duration::from_nanos(recording.header.updated_ns);
    modified + CLOCK_SLACK >= started && (!recording.has_exited() || modified <= exited + CLOCK_SLACK)
}

fn parse_line(line: &str) -> Option<(u64, (u64, String))> {
    let hexadecimal = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, symbol) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((hexadecimal(start)?, (hexadecimal(size)?, symbol.trim_start().to_owned())))
}
