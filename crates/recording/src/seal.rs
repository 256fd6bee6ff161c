//! What is written into a recording from outside: how its process and its command ended, and the checksum of a
//! finished one, in which one flipped bit could hide a leak.

use std::fs::{File, Permissions};
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::Xxh3Default;
use zerocopy::{FromZeros, IntoBytes};

use crate::layout::MAGIC;
use crate::{Header, Leaving, Source, Trouble};

const BLOCK_BYTES: usize = 64 << 10;

/// Says for its process that it leaves on purpose. With a short path, it is safe in a signal handler.
pub fn excuse(recording: &Path) -> io::Result<()> {
    set_in_header(recording, offset_of!(Header, leaving), Leaving::OnPurpose as u64)
}

/// So that the recording proves no more than its run, wherever it is copied.
pub fn note_failed_command(recording: &Path, wait_status: i32) -> io::Result<()> {
    set_in_header(recording, offset_of!(Header, command_failure), Header::command_failure_of(wait_status))
}

fn set_in_header(recording: &Path, offset: usize, word: u64) -> io::Result<()> {
    let (file, mut magic) = (File::open(recording)?, [0; MAGIC.len()]);
    file.read_exact_at(&mut magic, 0)?;
    if magic != MAGIC {
        return Ok(());
    }
    // It is read-only until its process runs its exit handlers.
    file.set_permissions(Permissions::from_mode(file.metadata()?.mode() | libc::S_IWUSR))?;
    let file = File::options().write(true).open(recording)?;
    file.write_all_at(word.as_bytes(), offset as u64)
}

/// Nothing may write to the file afterwards, but for what [`verify`] allows.
pub fn seal(file: &File) -> io::Result<()> {
    if !hipleak_sys::may_write_up_to(size_of::<Header>() as u64) {
        return Ok(());
    }
    file.write_all_at(checksum(file)?.as_bytes(), offset_of!(Header, checksum) as u64)
}

/// What [`Header::checksum`] is to hold.
pub fn checksum(source: &impl Source) -> io::Result<u64> {
    let mut header = Header::new_zeroed();
    source.read_at(header.as_mut_bytes(), 0)?;
    Ok(hash(source, header)? ^ header.troubles)
}

/// A recording that was never finished has no checksum, and passes.
pub(crate) fn verify(source: &impl Source, header: Header) -> Result<()> {
    ensure!(
        header.command_failure == 0 || header.failed_command_status().is_some(),
        "the recording is damaged: its command's status is invalid"
    );
    if header.checksum == 0 {
        return Ok(());
    }
    let troubles_then = header.checksum ^ hash(source, header)?;
    // A forked child may outlive the process, and still flag its gap.
    let late = header.troubles & Trouble::ForkedChild.bit();
    ensure!(troubles_then | late == header.troubles, "the recording is damaged: its checksum does not match");
    Ok(())
}

/// Leaves out what other processes may change.
fn hash(source: &impl Source, header: Header) -> io::Result<u64> {
    let leaving =
        if header.leaving == Leaving::OnPurpose as u64 { Leaving::NotYet as u64 } else { header.leaving };
    let (mut hasher, mut block, size) = (Xxh3Default::new(), vec![0; BLOCK_BYTES], source.size()?);
    hasher.update(Header { troubles: 0, checksum: 0, command_failure: 0, leaving, ..header }.as_bytes());
    for offset in (size_of::<Header>() as u64..size).step_by(BLOCK_BYTES) {
        block.truncate((size - offset) as usize);
        source.read_at(&mut block, offset)?;
        hasher.update(&block);
    }
    Ok(hasher.digest())
}
