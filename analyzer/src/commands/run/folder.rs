//! The subfolder that one run, or all ranks of one job, record into.

use std::env;
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use hipleak_recording::is_being_written;
use hipleak_recording::ranks::Rank;
use nix::unistd::{AccessFlags, access};

use super::say;
use crate::input::is_named_as_recording;

const DEFAULT_PARENT: &str = "hipleak-out";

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
        let shown = match subfolder(parent, rank) {
            Err(error) if is_unwritable(&error) => {
                say(format_args!("cannot record into {}: {error}", parent.display()));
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
        Ok(Folder { path: path::absolute(&shown)?, shown, is_kept: output.is_some() || rank.is_some() })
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
        self.recordings().for_each(|path| drop(fs::remove_file(path)));
        if fs::remove_dir(&self.path).is_ok() && self.shown.is_relative() {
            let _ = fs::remove_dir(DEFAULT_PARENT);
        }
    }
}

fn subfolder(parent: &Path, rank: Option<&Rank>) -> io::Result<PathBuf> {
    if let Some(rank) = rank {
        let path = parent.join(job_name(rank));
        fs::create_dir_all(&path)?;
        access(&path, AccessFlags::W_OK)?;
        return Ok(path);
    }
    // The time comes first, so that runs sort in order.
    let prefix = format!("run-{}-", std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    let mut tries = 0..100;
    loop {
        match fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(&prefix).tempdir_in(parent))
        {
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
