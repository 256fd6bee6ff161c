//! Whether a process still records into a file.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;

use crate::{Note, State, chunks, read_header};

/// The recording's mapping holds a lock, which the kernel drops at exit and at `exec`, so the
/// answer holds across containers and hosts. Docker's overlayfs drops it at once and some file
/// systems have none, so the process's own mappings count too.
pub fn is_being_written(file: &File) -> bool {
    match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => true,
        _ => {
            let _ = file.unlock();
            is_mapped_by_its_process(file).unwrap_or(false)
        }
    }
}

fn is_mapped_by_its_process(file: &File) -> Option<bool> {
    read_header(file).ok().filter(|header| header.state == State::Open as u32)?;
    let first = chunks(file).next()?.ok()?.payload(file).ok()?;
    let Note::Process(process) = serde_json::from_slice(&first).ok()? else { return None };
    let maps = fs::read(format!("/proc/{}/maps", process.pid)).ok()?;
    // Under overlayfs, the device that is shown there may be that of a layer.
    let inode = file.metadata().ok()?.ino();
    Some(hipleak_sys::maps::files(&maps).any(|mapped| mapped.permissions == "rw-s" && mapped.inode == inode))
}
