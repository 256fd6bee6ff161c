//! What we make in a folder that all users share, such as `/tmp`, is for this user alone. Elsewhere
//! the umask decides.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

const STICKY_AND_OPEN_TO_ALL: u32 = 0o1002;

/// For a new file in `folder`.
pub fn file_mode(folder: &Path) -> Permissions {
    Permissions::from_mode(if is_shared(folder) { 0o600 } else { 0o666 })
}

/// For a new folder in `parent`.
pub fn folder_mode(parent: &Path) -> Permissions {
    Permissions::from_mode(if is_shared(parent) { 0o700 } else { 0o777 })
}

/// Also makes the folders that lead to it. It may be there already.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mode = folder_mode(path.parent().unwrap_or(path)).mode();
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// A folder that is still to be made counts as the nearest one above it.
fn is_shared(folder: &Path) -> bool {
    let nearest = folder.ancestors().find_map(|folder| Path::new(".").join(folder).metadata().ok());
    nearest
        .is_some_and(|folder| folder.permissions().mode() & STICKY_AND_OPEN_TO_ALL == STICKY_AND_OPEN_TO_ALL)
}
