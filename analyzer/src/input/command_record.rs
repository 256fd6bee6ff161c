//! How a run's command ended, which no recording knows. The file is written before the command
//! starts and removed once it has succeeded, so a run that is killed leaves it behind too.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use hipleak_recording::secrets::scrub_command;
use hipleak_report::FailedCommand;

use crate::formats::write_whole;

const EXTENSION: &str = "hipleak-command";

pub struct CommandRecord {
    path: PathBuf,
    command: FailedCommand,
}

impl CommandRecord {
    pub fn start(folder: &Path, words: &[OsString], rank: Option<u32>) -> CommandRecord {
        let started_unix_ns = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let command = FailedCommand { command: shown_words(words), rank, ..FailedCommand::default() };
        let name = format!("{started_unix_ns}-{}.{EXTENSION}", rank.unwrap_or(0));
        let record = CommandRecord { path: folder.join(name), command };
        record.write();
        record
    }

    /// None if the command succeeded.
    pub fn finish(mut self, ending: ExitStatus) -> Option<FailedCommand> {
        if ending.success() {
            let _ = fs::remove_file(&self.path);
            return None;
        }
        (self.command.exit_code, self.command.signal) = (ending.code(), ending.signal());
        self.write();
        Some(self.command)
    }

    /// Where the disk is full, the processes cannot record either, which is a gap of its own.
    fn write(&self) {
        let _ = write_whole(&self.path, |file| Ok(serde_json::to_writer(file, &self.command)?));
    }
}

/// Without secrets.
pub fn shown_words(words: &[OsString]) -> Vec<String> {
    scrub_command(&Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned())))
}

pub fn is_one(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

pub fn all_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder.join(".")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| is_one(path))
}

/// One that cannot be read still says that a command is not known to have succeeded.
pub fn read(path: &Path) -> FailedCommand {
    let stored = path.is_file().then(|| serde_json::from_slice(&fs::read(path).ok()?).ok()).flatten();
    stored.unwrap_or_else(|| FailedCommand {
        command: vec![path.display().to_string()],
        ..FailedCommand::default()
    })
}
