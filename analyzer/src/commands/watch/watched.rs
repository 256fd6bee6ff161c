//! One process of the view.

use std::fs::File;

use anyhow::Result;
use hipleak_analysis::watch::{Update, WatchedSites};
use hipleak_recording::{Ending, Follower, Recording};
use hipleak_report::wording::{bytes, counted, escape};
use hipleak_symbols::Symbolizer;

pub struct Watched {
    /// None once it has ended, or cannot be read.
    file: Option<File>,
    follower: Follower,
    pub sites: WatchedSites,
}

impl Watched {
    pub fn new(number: usize, file: File) -> Watched {
        Watched { file: Some(file), follower: Follower::default(), sites: WatchedSites::new(number) }
    }

    pub fn recording(&self) -> &Recording {
        &self.follower.recording
    }

    pub fn pid(&self) -> u32 {
        self.recording().process.pid
    }

    pub fn is_running(&self) -> bool {
        self.file.is_some()
    }

    pub fn update(&mut self, symbolizer: &mut Symbolizer, start: Update, now: Update) -> Result<()> {
        if let Some(file) = self.file.take() {
            self.follower.refresh(&file)?;
            self.file = self.recording().running.then_some(file);
        }
        self.sites.update(&self.follower.recording, symbolizer, start, now);
        Ok(())
    }

    /// As in `app (pid 42): 3 handles; device 0: 1 GiB of 16 GiB, peak 2 GiB`.
    pub fn summary(&self) -> String {
        let recording = self.recording();
        let program = recording.process.command.first().and_then(|path| path.rsplit('/').next());
        let state = match recording.ending() {
            _ if self.is_running() => "",
            Ending::Exited(_) => ", exited",
            _ => ", ended",
        };
        let handles = self.sites.list.iter().map(|site| site.recent.live.count).fold(0, u64::saturating_add);
        let mut line = format!(
            "{} (pid {}{state}): {}",
            program.unwrap_or("process"),
            self.pid(),
            counted(handles, "handle")
        );
        let mut devices: Vec<_> = recording.devices_in_use().collect();
        devices.sort_by_key(|device| device.ordinal());
        for device in devices {
            let size = if device.total_bytes == 0 {
                String::new()
            } else {
                format!(" of {}", bytes(device.total_bytes))
            };
            let (live, peak) = (bytes(device.live_bytes), bytes(device.peak_bytes));
            line += &format!("; device {}: {live}{size}, peak {peak}", device.ordinal());
        }
        escape(&line).into_owned()
    }
}
