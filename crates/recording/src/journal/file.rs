//! The file behind a recording. No descriptor stays open, since the program may close or reuse it.
//!
//! Truncating it would kill the process with SIGBUS, so it is read-only while the process records.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use hipleak_sys::mapping::{self, Mapping, PAGE_BYTES};
use hipleak_sys::stderr::without_write_signals;
use tempfile::{NamedTempFile, TempPath};

use crate::privacy;

pub struct MappedFile {
    /// Absolute.
    pub path: PathBuf,
    identity: (u64, u64),
    writable: Permissions,
}

impl MappedFile {
    /// The file gets its name only once `fill` has made it readable. Returns it, its mapping, and
    /// a mapping of its header that forked children keep.
    pub(super) fn create(
        path: &Path,
        bytes: usize,
        fill: impl FnOnce(Mapping),
    ) -> io::Result<(MappedFile, Mapping, Mapping)> {
        let draft = draft_beside(path)?;
        mapping::reserve(draft.as_file(), 0, bytes)?;
        // The lock belongs to the open file, which the mapping keeps open until exit or exec. It
        // tells readers that we still record; a file system without locks only loses them that.
        let _ = draft.as_file().try_lock();
        let mapping = Mapping::of_file(draft.as_file(), 0, bytes)?.keep_from_children();
        // Opened anew, so that children do not keep the lock.
        let header = Mapping::of_file(&draft.reopen()?, 0, PAGE_BYTES)?;
        fill(mapping);
        let metadata = draft.as_file().metadata()?;
        let (identity, writable) = (identity_of(&metadata), metadata.permissions());
        let file = MappedFile { path: name_uniquely(draft, path)?, identity, writable };
        file.set_writable(false);
        Ok((file, mapping, header))
    }

    /// It must be writable.
    pub(super) fn open(&self) -> io::Result<File> {
        let file = File::options().read(true).write(true).open(&self.path)?;
        let is_ours = identity_of(&file.metadata()?) == self.identity;
        if is_ours { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub(super) fn extend(&self, offset: u64, bytes: usize) -> io::Result<Mapping> {
        self.set_writable(true);
        let file = self.open();
        self.set_writable(false);
        let file = file?;
        mapping::reserve(&file, offset, bytes)?;
        Ok(Mapping::of_file(&file, offset, bytes)?.keep_from_children())
    }

    /// A file system without modes only loses the protection.
    pub fn set_writable(&self, is_writable: bool) {
        let mode = self.writable.mode() & if is_writable { !0 } else { !0o222 };
        _ = self.is_in_place().then(|| fs::set_permissions(&self.path, Permissions::from_mode(mode)));
    }

    /// Whether the path still leads to it.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|metadata| identity_of(&metadata) == self.identity)
    }
}

/// Writes a file with plain writes, whole or not at all. Unless it may `replace` one, it takes a
/// free name like `path`. Returns the name.
pub fn write_whole(
    path: &Path,
    replace: bool,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let mut draft = draft_beside(path)?;
    without_write_signals(|| write(draft.as_file_mut()))?;
    if replace {
        draft.persist(path)?;
        Ok(path.to_owned())
    } else {
        name_uniquely(draft, path)
    }
}

fn identity_of(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    privacy::create_folder(folder)?;
    let mut options = File::options();
    options.read(true).write(true).create_new(true).mode(privacy::file_mode(folder).mode());
    // tempfile's own names cost the thread a block from `malloc`, which valgrind reports as lost.
    let mut number = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    loop {
        let name = std::path::absolute(folder.join(format!(".hipleak-{number:x}")))?;
        match options.open(&name) {
            Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return Ok(NamedTempFile::from_parts(file?, TempPath::try_from_path(name)?)),
        }
    }
}

/// Process ids repeat across `exec`, containers and hosts, so a taken name gets a number.
fn name_uniquely(mut draft: NamedTempFile, wanted: &Path) -> io::Result<PathBuf> {
    let mut path = wanted.to_owned();
    for number in 1u64.. {
        match draft.persist_noclobber(&path) {
            Ok(_) => break,
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => draft = taken.file,
            Err(failed) => return Err(failed.error),
        }
        let mut name = wanted.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".{number}"));
        if let Some(extension) = wanted.extension() {
            name.push(".");
            name.push(extension);
        }
        path = wanted.with_file_name(name);
    }
    Ok(path)
}
