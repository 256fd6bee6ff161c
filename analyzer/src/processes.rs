//! Finds the recordings of a running process and its descendants, through `/proc` alone.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hipleak_recording::read_header;
use hipleak_sys::maps::{self, MappedFile};

/// A forked child keeps this much of its parent's recording mapped, and records nothing.
const INHERITED_BYTES: usize = 4096;

pub const HOW_TO_START: &str = "start it with `hipleak run --`, or with LD_PRELOAD=$(hipleak lib)";

/// What a process has to show.
pub enum Sighting {
    Recording(File),
    /// It may use HIP, and we cannot see how. The text says why.
    Hidden(String),
    /// It has the library, and has not called HIP.
    Waiting,
    Unrelated,
}

pub fn is_running(pid: u32) -> bool {
    status(pid).is_some_and(|status| !status.has_ended)
}

#[derive(Default)]
pub struct Status {
    pub name: String,
    pub parent: u32,
    pub has_ended: bool,
    /// Where its code, stack and environment lie, which changes with an `exec`.
    pub image: [u64; 4],
}

pub fn status(pid: u32) -> Option<Status> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name may hold anything, a bracket too.
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<_> = fields.split_whitespace().collect();
    // Numbered as in proc(5).
    let number = |field: usize| fields.get(field - 3).and_then(|text| text.parse().ok()).unwrap_or(0);
    Some(Status {
        name: name.to_owned(),
        parent: number(4) as u32,
        // Other threads may outlive the first.
        has_ended: *fields.first()? == "Z" && number(20) <= 1,
        image: [26, 27, 28, 51].map(number),
    })
}

pub fn all() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The process, and then its descendants.
pub fn tree(root: u32) -> Result<Vec<u32>> {
    ensure!(is_running(root), "there is no running process {root}");
    let mut children = HashMap::<u32, Vec<u32>>::new();
    for pid in all() {
        if let Some(status) = status(pid) {
            children.entry(status.parent).or_default().push(pid);
        }
    }
    let (mut tree, mut visited) = (vec![root], 0);
    while let Some(pid) = tree.get(visited) {
        tree.extend(children.remove(pid).unwrap_or_default());
        visited += 1;
    }
    Ok(tree)
}

pub fn command(pid: u32) -> Vec<String> {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words: Vec<_> = String::from_utf8_lossy(&words).split_terminator('\0').map(String::from).collect();
    hipleak_recording::secrets::scrub_command(&words)
}

pub fn look_at(pid: u32) -> Sighting {
    let maps = match fs::read(format!("/proc/{pid}/maps")) {
        Ok(maps) => maps,
        Err(error) if error.kind() == ErrorKind::PermissionDenied && is_running(pid) => {
            return Sighting::Hidden("it cannot be inspected; try as its own user, or as root".to_owned());
        }
        Err(_) => return Sighting::Unrelated,
    };
    let mappings: Vec<_> = maps::files(&maps).collect();
    let mut lost = None;
    for mapping in mappings.iter().filter(|mapping| may_be_recording(mapping)) {
        match open(mapping, pid) {
            Ok(Some(file)) if read_header(&file).is_ok() => return Sighting::Recording(file),
            Err(error) if crate::input::is_named_as_recording(mapping.path) => {
                lost = Some(format!("its recording {} cannot be opened: {error}", mapping.path.display()));
            }
            _ => {}
        }
    }
    let has = |library: &str| mappings.iter().any(|mapping| name(mapping).starts_with(library.as_bytes()));
    match lost {
        Some(reason) => Sighting::Hidden(reason),
        None if has("libhipleak") => Sighting::Waiting,
        None if has("libamdhip64") || has("libcuda.so") => {
            Sighting::Hidden(format!("it has loaded HIP without hipleak; {HOW_TO_START}"))
        }
        None => Sighting::Unrelated,
    }
}

fn may_be_recording(mapping: &MappedFile) -> bool {
    mapping.permissions == "rw-s" && mapping.offset == 0 && mapping.addresses.len() > INHERITED_BYTES
}

fn name<'a>(mapping: &MappedFile<'a>) -> &'a [u8] {
    mapping.path.file_name().unwrap_or_default().as_bytes()
}

/// None for a device, whose opening could have effects.
fn open(mapping: &MappedFile, pid: u32) -> io::Result<Option<File>> {
    // Through the process's own root, which finds it in a container too.
    let named = PathBuf::from(format!("/proc/{pid}/root"))
        .join(mapping.path.strip_prefix("/").unwrap_or(mapping.path));
    let Range { start, end } = mapping.addresses;
    let path = match mapping.is_deleted {
        false => named,
        // Only a privileged user can follow a link in `map_files`.
        true => relinked(mapping, &named)
            .unwrap_or_else(|| format!("/proc/{pid}/map_files/{start:x}-{end:x}").into()),
    };
    let opened =
        fs::metadata(&path).and_then(|metadata| metadata.is_file().then(|| File::open(&path)).transpose());
    opened.map_err(|error| if mapping.is_deleted { io::Error::other("it was deleted") } else { error })
}

/// On NFS, a recording gets its name by a link, and stays mapped under that of its draft.
fn relinked(mapping: &MappedFile, draft: &Path) -> Option<PathBuf> {
    let folder = draft.parent().filter(|_| name(mapping).starts_with(b".hipleak-"))?;
    let mut entries = fs::read_dir(folder).ok()?.flatten();
    entries
        .find(|entry| entry.metadata().is_ok_and(|file| file.ino() == mapping.inode))
        .map(|entry| entry.path())
}
