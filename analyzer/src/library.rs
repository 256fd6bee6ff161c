//! Finds `libhipleak.so`, or unpacks the copy that the command carries.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hipleak_recording::options::LIBRARY_NAME as FILE_NAME;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

/// Empty in a development build. See `build.rs`.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libhipleak.so"));

/// An absolute path that can stand in `LD_PRELOAD`.
pub fn path() -> Result<PathBuf> {
    match installed() {
        Some(path) if fits_in_preload(&path) => Ok(path),
        Some(path) => unpack(&fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?),
        None if EMBEDDED.is_empty() => {
            bail!("{FILE_NAME} is neither beside this command nor in ../lib; run `cargo build --workspace`")
        }
        None => unpack(EMBEDDED),
    }
}

fn installed() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    // For a command in /tmp/x, anybody could have made /tmp/lib.
    let trusted = [0, geteuid().as_raw(), command.metadata().ok()?.uid()];
    [Path::new("."), Path::new("../lib")]
        .iter()
        .filter_map(|place| command.parent()?.join(place).join(FILE_NAME).canonicalize().ok())
        .find(|path| path.metadata().is_ok_and(|file| trusted.contains(&file.uid())))
}

/// The loader splits at spaces and colons, expands `$ORIGIN` and the like, and has no escape.
fn fits_in_preload(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

fn unpack(library: &[u8]) -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own = [cache, variable("XDG_RUNTIME_DIR")].into_iter().flatten().map(|base| base.join("hipleak"));
    let shared = [variable("TMPDIR").unwrap_or("/tmp".into()), "/var/tmp".into(), "/dev/shm".into()]
        .map(|base| base.join(format!("hipleak-{}", geteuid())));
    let mut refusals = String::new();
    for folder in own.chain(shared) {
        match unpack_into(&folder, library) {
            Ok(path) => return Ok(path),
            Err(error) => refusals += &format!("  {}: {error:#}\n", folder.display()),
        }
    }
    bail!(
        "found no place to unpack {FILE_NAME}:\n{refusals}Set XDG_CACHE_HOME to a folder that you can write \
         to and run programs from, with no space or colon in its path."
    )
}

fn unpack_into(folder: &Path, library: &[u8]) -> Result<PathBuf> {
    ensure!(fits_in_preload(folder), "LD_PRELOAD cannot hold a space, a colon or a dollar sign");
    make_private_folder(folder)?;
    ensure!(!statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    // One folder a build, so that two versions can run at once.
    let mut hasher = DefaultHasher::new();
    hasher.write(library);
    let folder = folder.join(format!("{:016x}", hasher.finish()));
    make_private_folder(&folder)?;
    let path = folder.join(FILE_NAME);
    if !fs::read(&path).is_ok_and(|present| present == library) {
        // Renamed into place, since other processes may be loading it.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(library)?;
        file.as_file().set_permissions(Permissions::from_mode(0o500))?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn make_private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = folder.symlink_metadata()?;
    let private = found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0;
    ensure!(private, "it is a link, or another user can write to it");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_replaced() {
        let base = tempfile::tempdir().unwrap();
        let folder = base.path().join("cache/hipleak");
        let path = unpack_into(&folder, b"library").unwrap();
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
        fs::remove_file(&path).unwrap();
        fs::write(&path, b"libr").unwrap();
        assert_eq!(unpack_into(&folder, b"library").unwrap(), path);
        assert_eq!(fs::read(&path).unwrap(), b"library");
        assert_ne!(unpack_into(&folder, b"another build").unwrap(), path);
    }

    #[test]
    fn a_folder_that_others_control_is_refused() {
        let base = tempfile::tempdir().unwrap();
        let (open, link) = (base.path().join("open"), base.path().join("link"));
        fs::create_dir(&open).unwrap();
        fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();
        std::os::unix::fs::symlink(base.path(), &link).unwrap();
        for folder in [open, link] {
            assert!(unpack_into(&folder, b"library").unwrap_err().to_string().contains("another user"));
        }
    }
}
