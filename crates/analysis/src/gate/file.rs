//! Reading the files that users write for the gate.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const LIMIT_MIB: u64 = 16;

/// The file's text, with `\n` ending its lines.
pub fn read_text(path: &Path) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), LIMIT_MIB << 20);
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is over the limit of {LIMIT_MIB} MiB", path.display());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Each line that is neither blank nor a comment, trimmed, with its number.
pub(super) fn statements(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}
