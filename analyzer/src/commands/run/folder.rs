//! The subfolder that one run, or all ranks of one job, record into.

use std::env;
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use hipleak_recording::ranks::Rank;
use hipleak_recording::{Ending, Recording, is_being_written, privacy, read_header, seal};
use nix::unistd::{AccessFlags, access};

use super::say;
use crate::input::{NO_HIP_FILE, command_record, is_named_as_recording};

const DEFAULT_PARENT: &str = "hipleak-out";
/// An empty file of this name takes no room, and keeps `check` from passing the folder.
const INCOMPLETE_FILE: &str = "hipleak.run.could-not-record.rec";
/// Lies in each kept subfolder, to be renamed by a later run on a disk that takes no new file.
const SPARE_FILE: &str = ".spare";

pub struct Folder {
    /// Absolute, since the command may change directory.
    pub path: PathBuf,
    /// As the user would type it.
    pub shown: PathBuf,
    /// The user named its place, or other ranks share it.
    is_kept: bool,
}

impl Folder {
    pub fn create(output: Option<&Path>, rank: Option<&Rank>) -> Result<Folder> {
        let parent = output.unwrap_or(Path::new(DEFAULT_PARENT));
        let is_kept = output.is_some() || rank.is_some();
        let shown = match subfolder(parent, rank) {
            Err(error) if is_unwritable(&error) => {
                say(format_args!("cannot record into {}: {error}", parent.display()));
                if is_kept {
                    mark_incomplete(parent, parent);
                }
                let private = Permissions::from_mode(0o700);
                tempfile::Builder::new()
                    .prefix("hipleak-")
                    .permissions(private)
                    .tempdir()
                    .map(|made| made.keep())
            }
            made => made,
        };
        let shown = shown.with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        if is_kept {
            let _ = File::create(shown.join(SPARE_FILE));
        }
        Ok(Folder { path: path::absolute(&shown)?, shown, is_kept })
    }

    /// For when not even the gaps could be written down.
    pub fn mark_incomplete(&self) {
        mark_incomplete(&self.path, self.path.parent().unwrap_or(&self.path));
    }

    /// A job's folder without recordings would be lost among others. Each rank says so at its end,
    /// and the last one is right.
    pub fn note_whether_any_rank_recorded(&self) {
        let note = self.path.join(NO_HIP_FILE);
        if self.recordings().next().is_none() {
            let _ = File::create(&note);
        }
        if self.recordings().next().is_some() {
            let _ = fs::remove_file(&note);
        }
    }

    /// A runtime such as Go's exits by a bare system call, which its recording cannot tell from a kill.
    pub fn note_exit_of(&self, pid: u32) {
        let is_unexplained = |path: &PathBuf| {
            is_named_after(path, pid)
                && File::open(path)
                    .is_ok_and(|file| read_header(&file).is_ok_and(|header| header.is_unexplained()))
                && Recording::open(path).is_ok_and(|recording| {
                    recording.ending() == Ending::Killed
                        && (recording.process.pid, recording.process.host) == (pid, hipleak_sys::host_name())
                })
        };
        self.recordings().filter(is_unexplained).for_each(|path| drop(seal::excuse(&path)));
    }

    /// For recordings that are later taken out of the folder. A rank sees to that of its own process `only`.
    pub fn note_failure(&self, wait_status: i32, only: Option<u32>) {
        let ours = self.recordings().filter(|path| only.is_none_or(|pid| is_named_after(path, pid)));
        let ended = ours.filter(|path| File::open(path).is_ok_and(|file| !is_being_written(&file)));
        ended.for_each(|path| drop(seal::note_failed_command(&path, wait_status)));
    }

    pub fn recordings(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| is_named_as_recording(path))
    }

    pub fn is_being_recorded_into(&self) -> bool {
        self.recordings().any(|path| File::open(path).is_ok_and(|file| is_being_written(&file)))
    }

    /// For a run that shows nothing.
    pub fn discard(&self) {
        if self.is_kept {
            return;
        }
        self.recordings()
            .chain(command_record::all_in(&self.path))
            .for_each(|path| drop(fs::remove_file(path)));
        if fs::remove_dir(&self.path).is_ok() && self.shown.is_relative() {
            let _ = fs::remove_dir(DEFAULT_PARENT);
        }
    }
}

fn is_named_after(recording: &Path, pid: u32) -> bool {
    recording.file_name().unwrap_or_default().to_string_lossy().contains(&format!(".{pid}."))
}

/// Where `parent` has no spare, it has no earlier run that could pass for the whole.
fn mark_incomplete(folder: &Path, parent: &Path) {
    let mark = folder.join(INCOMPLETE_FILE);
    if File::create(&mark).is_err() {
        let mut runs = fs::read_dir(parent).into_iter().flatten().flatten();
        runs.any(|run| fs::rename(run.path().join(SPARE_FILE), &mark).is_ok());
    }
}

fn subfolder(parent: &Path, rank: Option<&Rank>) -> io::Result<PathBuf> {
    if let Some(rank) = rank {
        let path = parent.join(job_name(rank));
        privacy::create_folder(&path)?;
        access(&path, AccessFlags::W_OK)?;
        return Ok(path);
    }
    // The time comes first, so that runs sort in order.
    let prefix = format!("run-{}-", std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    let mut tries = 0..100;
    loop {
        match privacy::create_folder(parent).and_then(|()| {
            tempfile::Builder::new()
                .prefix(&prefix)
                .permissions(privacy::folder_mode(parent))
                .tempdir_in(parent)
        }) {
            // A clean run beside this one has just removed the empty parent.
            Err(error) if is_lost_race(&error) && tries.next().is_some() => {}
            made => return Ok(parent.join(made?.keep().file_name().unwrap_or_default())),
        }
    }
}

/// The same in every rank, with no word between them.
fn job_name(rank: &Rank) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let job: String = rank.job.chars().take(100).map(|c| if is_plain(c) { c } else { '_' }).collect();
    let name = if job.is_empty() { "job".to_owned() } else { format!("job-{job}") };
    // Open MPI 4 makes its job number from host and process id, which repeat from one container to
    // the next. This key is random for each launch.
    match env::var_os("OMPI_MCA_orte_precondition_transports") {
        Some(key) if env::var_os(hipleak_recording::ranks::JOB_VARIABLE).is_none() => {
            let mut hasher = DefaultHasher::new();
            key.hash(&mut hasher);
            format!("{name}-{:08x}", hasher.finish() as u32)
        }
        _ => name,
    }
}

fn is_lost_race(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists)
}

fn is_unwritable(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded)
}
