//! Finds hipleak's files among the PATHs of a command line. In a folder it goes by content, so that
//! no shard is lost for its name, and it tells of whatever it should have read and could not.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hipleak_recording::bundle;
use hipleak_recording::layout::MAGIC;
use walkdir::WalkDir;

use super::{NO_HIP_FILE, command_record, is_named_as_recording};

/// A file that is still being written has such a name.
const DRAFT_PREFIX: &str = ".hipleak";
/// An empty file, which is all that a full disk may have room for.
const NO_ROOM_SUFFIX: &str = ".could-not-record.rec";

#[derive(Default)]
pub struct Found {
    /// Recordings, and whatever a PATH itself names. Each is here once.
    pub files: Vec<PathBuf>,
    /// The JSON reports in folders, which may repeat other files.
    pub reports: Vec<PathBuf>,
    pub command_records: Vec<PathBuf>,
    pub folders_without_hip: Vec<PathBuf>,
    /// Sentences for the user.
    pub gaps: Vec<String>,
    seen: HashSet<(u64, u64, Option<PathBuf>)>,
}

enum Content {
    Recording,
    Report,
    Other,
}

impl Found {
    /// A folder's file that is among the `outputs` is last time's result, and is left out.
    pub fn in_paths(paths: &[PathBuf], outputs: &[&Path]) -> Result<Found> {
        let mut found = Found::default();
        let (mut folders, mut parents) = (Vec::new(), Vec::new());
        for path in paths {
            let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            if metadata.is_dir() {
                folders.push(path);
            } else if found.is_new(path, &metadata) && !found.add_sign(path) {
                found.files.push(path.clone());
                parents.extend(path.parent().filter(|_| is_named_as_recording(path)));
            }
        }
        for output in outputs {
            output.metadata().map(|metadata| found.is_new(output, &metadata)).ok();
        }
        for folder in folders {
            // A shard that was never filled. One of `run`'s has at least its subfolder.
            if folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
                found.folders_without_hip.push(folder.clone());
            }
            found.add_folder(folder);
        }
        // A recording proves no more than the run that it is from.
        parents.dedup();
        for record in parents.into_iter().flat_map(command_record::all_in) {
            if record.metadata().is_ok_and(|metadata| found.is_new(&record, &metadata)) {
                found.command_records.push(record);
            }
        }
        Ok(found)
    }

    /// Hard links are apart, as copies are.
    fn is_new(&mut self, path: &Path, metadata: &Metadata) -> bool {
        let name = (metadata.is_file() && metadata.nlink() > 1).then(|| path.canonicalize().ok()).flatten();
        self.seen.insert((metadata.dev(), metadata.ino(), name))
    }

    fn add_folder(&mut self, folder: &Path) {
        let mut entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let path = match entry {
                Ok(entry) => entry.into_path(),
                Err(error) => {
                    // A link to a folder above has no cause, and leads to nothing new.
                    if let Some((path, cause)) = error.path().zip(error.io_error()) {
                        self.add_unreadable(path, cause);
                    }
                    continue;
                }
            };
            match fs::metadata(&path).map(|metadata| (self.is_new(&path, &metadata), metadata)) {
                Ok((true, metadata)) if !metadata.is_dir() => self.add_file(path, &metadata),
                Ok((false, metadata)) if metadata.is_dir() => entries.skip_current_dir(),
                Ok(_) => {}
                Err(cause) => self.add_unreadable(&path, &cause),
            }
        }
    }

    fn add_file(&mut self, path: PathBuf, metadata: &Metadata) {
        let name = name_of(&path);
        if name.starts_with(DRAFT_PREFIX) || self.add_sign(&path) {
            return;
        }
        let content = if metadata.is_file() { content_of(&path) } else { Ok(Content::Other) };
        match content {
            Ok(Content::Recording) => self.files.push(path),
            Ok(Content::Report) => self.reports.push(path),
            // Its reader says what is wrong with it.
            _ if is_named_as_recording(&path) && metadata.is_file() => self.files.push(path),
            Ok(Content::Other) if name.split('.').skip(1).any(|ending| ending == "rec") => {
                let advice = "unpack it if it is compressed";
                self.gaps.push(format!("{} is named as a recording and is none; {advice}", path.display()));
            }
            Ok(Content::Other) if name.ends_with(".json") && metadata.is_file() && metadata.len() == 0 => {
                self.gaps.push(format!("{} may be a shard's report, and is empty", path.display()));
            }
            Ok(Content::Other) => {}
            Err(cause) => self.add_unreadable(&path, &cause),
        }
    }

    /// Returns whether it is one of the files that say something about a run by being there.
    fn add_sign(&mut self, path: &Path) -> bool {
        if path.ends_with(NO_HIP_FILE) {
            self.folders_without_hip.extend(path.parent().map(Path::to_owned));
        } else if command_record::is_one(path) {
            self.command_records.push(path.to_owned());
        } else if let Some(gap) = gap_marked_by(path) {
            self.gaps.push(gap);
        } else {
            return false;
        }
        true
    }

    fn add_unreadable(&mut self, path: &Path, cause: &io::Error) {
        let is_dangling = path.is_symlink() && !path.exists();
        let has_just_gone = cause.kind() == io::ErrorKind::NotFound && !is_dangling;
        // Editors lock files with hidden links that lead nowhere.
        if !(has_just_gone || is_dangling && name_of(path).starts_with('.')) {
            let cause =
                if is_dangling { "it is a link that leads nowhere".into() } else { cause.to_string() };
            self.gaps.push(format!("{} may hold recordings, and could not be read: {cause}", path.display()));
        }
    }
}

pub fn gap_marked_by(path: &Path) -> Option<String> {
    let cause = "a process or a run could not record here, as on a full disk";
    name_of(path).ends_with(NO_ROOM_SUFFIX).then(|| format!("{}: {cause}", path.display()))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(4096).read_to_end(&mut start)?;
    Ok(start)
}

/// What follows the brace that opens a JSON object, without spaces.
fn json_fields(start: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(start);
    Some(text.trim_start_matches('\u{feff}').trim_start().strip_prefix('{')?.split_whitespace().collect())
}

fn content_of(path: &Path) -> io::Result<Content> {
    let start = start_of(path)?;
    if start.starts_with(&MAGIC) || start.starts_with(&bundle::MAGIC) {
        return Ok(Content::Recording);
    }
    let fields = json_fields(&start).unwrap_or_default();
    let after_schema =
        fields.strip_prefix("\"schema\":").map(|rest| rest.trim_start_matches(char::is_numeric));
    let is_as_written = after_schema.is_some_and(|rest| rest.starts_with(",\"verdict\""));
    // A script may have sorted its keys.
    let is_sorted = || {
        let starts_so =
            ["failed_commands", "findings"].iter().any(|key| fields.starts_with(&format!("\"{key}\":")));
        let whole = starts_so.then(|| fs::read(path).ok()).flatten();
        whole.is_some_and(|bytes| hipleak_report::Report::from_json(&bytes).is_ok())
    };
    Ok(if is_as_written || is_sorted() { Content::Report } else { Content::Other })
}

/// Whatever does not start as JSON is left to the recording's reader, which refuses it without
/// reading it all.
pub fn is_recording(path: &Path) -> Result<bool> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Ok(json_fields(&start_of(path)?).is_none())
}
