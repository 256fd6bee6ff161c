//! The variables that put the library into a command and all that it starts.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result};
use hipleak_recording::options::{self, Options, literal_pattern, quote};

/// What the user already has in `HIPLEAK_OPTIONS`. A mistake in it is refused here, once, and not
/// by every process of the command.
pub fn users_options() -> Result<Options> {
    let (options, errors) = Options::parse(&users_text());
    errors.into_iter().next().map_or(Ok(options), Err)
}

fn users_text() -> String {
    env::var_os(options::VARIABLE).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn variables(
    library: &Path,
    folder: &Path,
    socket: &str,
    trace: bool,
    more_options: Vec<String>,
) -> Result<[(&'static str, OsString); 4]> {
    let folder = folder
        .to_str()
        .with_context(|| format!("{} is not UTF-8; name another folder with --output", folder.display()))?;
    let output = format!("output={}", quote(&format!("{}/", literal_pattern(folder))));
    let mut options = vec![output, format!("run={socket}")];
    options.extend(trace.then(|| "trace=1".into()));
    options.extend(more_options);
    let options = options.join(":");

    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    // A second copy of the library would hook the first one's hooks.
    let others = inherited
        .as_bytes()
        .split(|byte| b": ".contains(byte))
        .filter(|entry| entry.rsplit(|&byte| byte == b'/').next() != Some(options::LIBRARY_NAME.as_bytes()));

    let asan = env::var_os("ASAN_OPTIONS").unwrap_or_default();
    Ok([
        (options::VARIABLE, list([users_text().as_bytes(), options.as_bytes()])),
        (options::RUN_VARIABLE, options.into()),
        ("LD_PRELOAD", list([library.as_os_str().as_bytes()].into_iter().chain(others))),
        ("ASAN_OPTIONS", list([options::ASAN_BEHIND_PRELOAD.as_bytes(), asan.as_bytes()])),
    ])
}

fn list<'a>(entries: impl IntoIterator<Item = &'a [u8]>) -> OsString {
    OsString::from_vec(entries.into_iter().filter(|entry| !entry.is_empty()).collect::<Vec<_>>().join(&b':'))
}
