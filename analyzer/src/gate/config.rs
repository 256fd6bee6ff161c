//! `hipleak.toml`: the gate's flags, kept in a project.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hipleak_analysis::gate::{parse_size, read_text};
use toml::{Spanned, Value};

use super::args::{GateArgs, parse_types};

const NAME: &str = "hipleak.toml";
const KEYS: &str = "suppressions, no-default-suppressions, baseline, write-baseline, fail-on, max-bytes, \
    max-peak, max-driver-peak, own-code, allow-no-hip and allow-held";

/// Suites run in a build folder, so this looks upward, as far as the repository's root. Anybody
/// may have put a file into a folder such as /tmp, so it does not go up into one.
pub fn nearest() -> Option<PathBuf> {
    let mut up = PathBuf::new();
    for _ in env::current_dir().ok()?.ancestors() {
        if up.join(NAME).exists() {
            return Some(up.join(NAME));
        }
        if up.join(".git").exists() {
            break;
        }
        up.push("..");
        if up.metadata().ok()?.mode() & libc::S_IWOTH != 0 {
            break;
        }
    }
    None
}

pub fn read(path: &Path) -> Result<GateArgs> {
    let text = read_text(path)?;
    let place = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}:{line}", path.display())
    };
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
        anyhow!("{}: {}", place(error.span().map_or(0, |span| span.start)), error.message().trim())
    })?;
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);

    let (mut args, mut seen) = (GateArgs::default(), BTreeSet::new());
    let folder = path.parent().unwrap_or(Path::new(""));
    for (written, value) in entries {
        let at = || format!("{}: {}", place(written.span().start), written.get_ref().escape_debug());
        let key = written.get_ref().to_ascii_lowercase().replace('_', "-");
        set(&mut args, &key, &value, folder).with_context(at)?;
        ensure!(seen.insert(key), "{}: duplicate key", at());
    }
    Ok(args)
}

/// Paths are relative to the file's own `folder`.
fn set(args: &mut GateArgs, key: &str, value: &Value, folder: &Path) -> Result<()> {
    let switch = || value.as_bool().context("expected true or false, without quotes").map(Some);
    let path = || value.as_str().map(|path| Some(folder.join(path))).context("expected a path in quotes");
    match key {
        "suppressions" => args.suppressions = strings(value)?.iter().map(|path| folder.join(path)).collect(),
        "no-default-suppressions" => args.no_default_suppressions = switch()?,
        "baseline" => args.baseline = path()?,
        "write-baseline" => args.write_baseline = path()?,
        "fail-on" => {
            let lists: Result<Vec<_>> = strings(value)?.into_iter().map(parse_types).collect();
            args.fail_on = vec![lists?.concat()];
        }
        "max-bytes" => args.max_bytes = Some(size(value)?),
        "max-peak" => args.max_peak = Some(size(value)?),
        "max-driver-peak" => args.max_driver_peak = Some(size(value)?),
        "own-code" => {
            args.own_code = strings(value)?.into_iter().map(String::from).collect();
            ensure!(
                !args.own_code.iter().any(String::is_empty),
                "expected a part of a path, not an empty string"
            );
        }
        "allow-no-hip" => args.allow_no_hip = switch()?,
        "allow-held" => args.allow_held = switch()?,
        _ => bail!("unknown key; the keys are {KEYS}"),
    }
    Ok(())
}

fn strings(value: &Value) -> Result<Vec<&str>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().context("expected a string or a list of strings")).collect()
}

fn size(value: &Value) -> Result<u64> {
    match value {
        Value::Integer(bytes @ 0..) => Ok(bytes.cast_unsigned()),
        Value::String(text) => parse_size(text),
        _ => bail!("expected a number of bytes, or a size in quotes such as \"512KiB\""),
    }
}
