//! Reading the files that users write for the gate.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const LIMIT_MIB: u64 = 16;
/// For a named pipe to get its writer, and for that writer to finish.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(1);
const WAIT_FOR_END: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(10);

/// The file's text, with `\n` ending its lines.
pub fn read_text(path: &Path) -> Result<String> {
    let limit = LIMIT_MIB << 20;
    let bytes = read_up_to(path, limit + 1).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is over the limit of {LIMIT_MIB} MiB", path.display());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A pipe is welcome, as from `<(…)`, but is not waited on for ever.
fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    // Only a pipe with a name can be opened before its writer has it.
    let mut lacks_writer = file.metadata()?.file_type().is_fifo() && path.canonicalize().is_ok();
    let (mut file, mut bytes, start) = (file.take(limit), Vec::new(), Instant::now());
    loop {
        match file.read_to_end(&mut bytes) {
            Ok(0) if lacks_writer => {
                ensure!(start.elapsed() < WAIT_FOR_WRITER, "it is a pipe that nothing writes to")
            }
            Ok(_) => return Ok(bytes),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                lacks_writer = false;
                ensure!(start.elapsed() < WAIT_FOR_END, "it has not ended after {WAIT_FOR_END:?}");
            }
            Err(error) => return Err(error.into()),
        }
        std::thread::sleep(PAUSE);
    }
}

/// Each line that is neither blank nor a comment, trimmed, with its number. Files that were
/// concatenated may have a byte order mark before any line.
pub(super) fn statements(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}
