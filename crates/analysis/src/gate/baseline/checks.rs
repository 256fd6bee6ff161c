//! What a program's own checks found. The run's report may not have it: a tensor that a test left,
//! or a handle that was released only later. So each check leaves its entries in the run's folder.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;

use hipleak_recording::journal::write_whole;

use super::Baseline;

const PREFIX: &str = ".hipleak-checked-";

impl Baseline {
    /// Equal ones share a file. One that is lost fails its check again, so nothing passes unseen.
    pub fn leave_in(&self, folder: &Path) {
        let (text, mut hasher) = (self.to_string(), DefaultHasher::new());
        text.hash(&mut hasher);
        let path = folder.join(format!("{PREFIX}{:016x}", hasher.finish()));
        if !self.entries.is_empty() && folder.is_dir() && !path.exists() {
            let _ = write_whole(&path, true, |file| file.write_all(text.as_bytes()));
        }
    }

    /// Joins what the checks left, and removes their files.
    pub fn take_from(folder: &Path) -> Baseline {
        let mut joined = Baseline::default();
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(PREFIX)) {
            joined.extend(Baseline::read(&file.path()).unwrap_or_default());
            let _ = fs::remove_file(file.path());
        }
        joined
    }
}
