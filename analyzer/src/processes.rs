//! Finds the recordings of a running process and its descendants, through `/proc` alone.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hipleak_recording::read_header;

/// A forked child keeps this much of its parent's recording mapped, and records nothing.
const INHERITED_BYTES: u64 = 4096;
const DELETED: &[u8] = b" (deleted)";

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
    let mappings: Vec<_> = maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect();
    let mut lost = None;
    for mapping in mappings.iter().filter(|mapping| mapping.may_be_recording) {
        match mapping.open(pid) {
            Ok(Some(file)) if read_header(&file).is_ok() => return Sighting::Recording(file),
            Err(error) if crate::input::is_named_as_recording(mapping.path) => {
                lost = Some(format!("its recording {} cannot be opened: {error}", mapping.path.display()));
            }
            _ => {}
        }
    }
    let has = |library: &str| mappings.iter().any(|mapping| mapping.name().starts_with(library.as_bytes()));
    match lost {
        Some(reason) => Sighting::Hidden(reason),
        None if has("libhipleak") => Sighting::Waiting,
        None if has("libamdhip64") => {
            Sighting::Hidden(format!("it has loaded HIP without hipleak; {HOW_TO_START}"))
        }
        None => Sighting::Unrelated,
    }
}

/// A line of `/proc/PID/maps` that names a file.
struct Mapping<'a> {
    addresses: (u64, u64),
    inode: u64,
    path: &'a Path,
    is_deleted: bool,
    may_be_recording: bool,
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a [u8]) -> Option<Mapping<'a>> {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let fields: Vec<_> = str::from_utf8(fields).ok()?.split([' ', '-']).collect();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let addresses = (hex(fields.first()?)?, hex(fields.get(1)?)?);
        // The permissions `rw-s` fall in two at their dash.
        let inode = match fields[2..] {
            ["rw", "s", offset, _, inode, ..] if hex(offset) == Some(0) => inode.parse().ok(),
            _ => None,
        };
        Some(Mapping {
            addresses,
            inode: inode.unwrap_or(0),
            path: Path::new(OsStr::from_bytes(path.strip_suffix(DELETED).unwrap_or(path))),
            is_deleted: path.ends_with(DELETED),
            may_be_recording: inode.is_some() && addresses.1 - addresses.0 > INHERITED_BYTES,
        })
    }

    fn name(&self) -> &[u8] {
        self.path.file_name().unwrap_or_default().as_bytes()
    }

    /// None for a device, whose opening could have effects.
    fn open(&self, pid: u32) -> io::Result<Option<File>> {
        // Through the process's own root, which finds it in a container too.
        let named =
            PathBuf::from(format!("/proc/{pid}/root")).join(self.path.strip_prefix("/").unwrap_or(self.path));
        let (start, end) = self.addresses;
        let path = match self.is_deleted {
            false => named,
            // Only a privileged user can follow a link in `map_files`.
            true => self
                .relinked(&named)
                .unwrap_or_else(|| format!("/proc/{pid}/map_files/{start:x}-{end:x}").into()),
        };
        let opened = fs::metadata(&path)
            .and_then(|metadata| metadata.is_file().then(|| File::open(&path)).transpose());
        opened.map_err(|error| if self.is_deleted { io::Error::other("it was deleted") } else { error })
    }

    /// On NFS, a recording gets its name by a link, and stays mapped under that of its draft.
    fn relinked(&self, draft: &Path) -> Option<PathBuf> {
        let folder = draft.parent().filter(|_| self.name().starts_with(b".hipleak-"))?;
        let mut entries = fs::read_dir(folder).ok()?.flatten();
        entries
            .find(|entry| entry.metadata().is_ok_and(|file| file.ino() == self.inode))
            .map(|entry| entry.path())
    }
}
