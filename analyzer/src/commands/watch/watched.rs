//! One process of the view.

use std::collections::HashMap;
use std::fs::File;

use anyhow::Result;
use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, CallId, Follower, Recording, State};
use hipleak_report::site_key;
use hipleak_report::wording::{bytes, counted, escape};
use hipleak_symbols::Symbolizer;

use super::site::{Past, Site, Tick};

pub struct Watched {
    number: usize,
    /// None once it has ended, or cannot be read.
    file: Option<File>,
    follower: Follower,
    pub sites: Vec<Site>,
    /// Sites of the recording that name the same lines share a row.
    rows_by_slot: HashMap<u32, usize>,
    rows: HashMap<(u64, CallId, Kind, i16), usize>,
    first_seen: Option<Tick>,
}

impl Watched {
    pub fn new(number: usize, file: File) -> Watched {
        Watched {
            number,
            file: Some(file),
            follower: Follower::default(),
            sites: Vec::new(),
            rows_by_slot: HashMap::new(),
            rows: HashMap::new(),
            first_seen: None,
        }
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

    pub fn update(&mut self, symbolizer: &mut Symbolizer, start: Tick, now: Tick) -> Result<()> {
        if let Some(file) = self.file.take() {
            self.follower.refresh(&file)?;
            self.file = self.recording().running.then_some(file);
        }
        let recording = &self.follower.recording;
        let mut stacks = symbolizer.stacks(recording);
        let mut live = vec![Amount::default(); self.sites.len()];
        for (slot, site) in
            recording.sites.slots().filter(|(_, site)| site.live.count > 0 && !site.is_ignored())
        {
            let Some(kind) = site.kind() else { continue };
            let row = *self.rows_by_slot.entry(slot).or_insert_with(|| {
                let (stack, call) = (stacks.get(site.place.stack()), site.place.call());
                *self.rows.entry((site_key(&stack), call, kind, site.device)).or_insert_with(|| {
                    let (id, call) =
                        ((self.number, self.sites.len()), recording.call_name(call).map(str::to_owned));
                    let (pid, device) = (recording.process.pid, site.device());
                    self.sites.push(Site { id, pid, device, kind, call, stack, past: Past::default() });
                    live.push(Amount::default());
                    id.1
                })
            });
            let bytes = if kind.has_own_memory() { site.live.bytes } else { 0 };
            let Amount { count, bytes: before } = live[row];
            live[row] =
                Amount { count: count.saturating_add(site.live.count), bytes: before.saturating_add(bytes) };
        }
        let first = *self.first_seen.get_or_insert(now);
        let start = if first.number > start.number { first } else { start };
        self.sites.iter_mut().zip(live).for_each(|(site, live)| site.past.see(live, start, now));
        Ok(())
    }

    /// As in `app (pid 42): 3 handles; device 0: 1 GiB of 16 GiB, peak 2 GiB`.
    pub fn summary(&self) -> String {
        let recording = self.recording();
        let program = recording.process.command.first().and_then(|path| path.rsplit('/').next());
        let state = match recording.state() {
            _ if self.is_running() => "",
            State::Exited => ", exited",
            State::Open | State::Snapshot => ", ended",
        };
        let handles = self.sites.iter().map(|site| site.past.live.count).fold(0, u64::saturating_add);
        let mut line = format!(
            "{} (pid {}{state}): {}",
            program.unwrap_or("process"),
            self.pid(),
            counted(handles, "handle")
        );
        let mut devices: Vec<_> = recording.devices.records().collect();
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
