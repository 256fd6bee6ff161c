//! Everything that the view shows, and how it finds new processes.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::path::PathBuf;
use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hipleak_analysis::diff::Identity;
use hipleak_analysis::watch::{Update, WINDOW, WatchedSite};
use hipleak_recording::{State, read_header};
use hipleak_report::wording::escape;
use hipleak_symbols::{SymbolOptions, Symbolizer};

use super::site::{Order, rank};
use super::watched::Watched;
use crate::input;
use crate::processes::{self, HOW_TO_START, Sighting};

/// A folder is done with once nothing has recorded into it for this long.
const QUIET_TIME: Duration = Duration::from_secs(3);

pub enum Target {
    Tree(u32),
    Folder(PathBuf),
}

pub struct Board {
    target: Target,
    symbolizer: Symbolizer,
    pub processes: Vec<Watched>,
    known: HashSet<Identity>,
    known_files: HashSet<PathBuf>,
    /// Processes of the tree that could not be seen at the last update.
    hidden: Vec<String>,
    unreadable: Vec<String>,
    started: Instant,
    /// When a process was last seen running, or for the first time.
    last_active: Instant,
    window: VecDeque<Update>,
}

impl Board {
    pub fn new(target: Target, symbols: SymbolOptions) -> Result<Board> {
        if let Target::Tree(root) = target {
            let sightings: Vec<_> = processes::tree(root)?.into_iter().map(processes::look_at).collect();
            // A launcher that has nothing to do with HIP may yet start a program that has.
            let is_promising =
                |sighting: &Sighting| matches!(sighting, Sighting::Recording(_) | Sighting::Waiting);
            if let (Sighting::Hidden(reason), false) = (&sightings[0], sightings.iter().any(is_promising)) {
                bail!("process {root}: {reason}");
            }
        }
        let mut board = Board {
            target,
            symbolizer: Symbolizer::new(symbols),
            processes: Vec::new(),
            known: HashSet::new(),
            known_files: HashSet::new(),
            hidden: Vec::new(),
            unreadable: Vec::new(),
            started: Instant::now(),
            last_active: Instant::now(),
            window: VecDeque::new(),
        };
        board.update();
        Ok(board)
    }

    pub fn now(&self) -> Update {
        self.window.back().copied().unwrap_or_default()
    }

    pub fn update(&mut self) {
        self.discover();
        let now = Update { number: self.now().number + 1, seconds: self.started.elapsed().as_secs_f64() };
        if self.window.len() as u64 > WINDOW {
            self.window.pop_front();
        }
        self.window.push_back(now);
        for process in &mut self.processes {
            if process.is_running() {
                self.last_active = Instant::now();
            }
            if let Err(error) = process.update(&mut self.symbolizer, self.window[0], now) {
                self.unreadable
                    .push(format!("the recording of process {} cannot be read: {error:#}", process.pid()));
            }
        }
    }

    fn discover(&mut self) {
        self.hidden.clear();
        let mut found = Vec::new();
        match &self.target {
            Target::Tree(root) => {
                let running = self.processes.iter().filter(|process| process.is_running());
                let followed: HashSet<_> = running.map(Watched::pid).collect();
                for pid in processes::tree(*root)
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|pid| !followed.contains(pid))
                {
                    match processes::look_at(pid) {
                        Sighting::Recording(file) => found.push(file),
                        Sighting::Hidden(reason) => self.hidden.push(format!("process {pid}: {reason}")),
                        Sighting::Waiting | Sighting::Unrelated => {}
                    }
                }
            }
            Target::Folder(folder) => {
                // `hipleak run` removes the folder of a clean run.
                for path in input::files(slice::from_ref(folder)).unwrap_or_default() {
                    if !self.known_files.insert(path.clone()) {
                        continue;
                    }
                    match File::open(&path)
                        .map_err(Into::into)
                        .and_then(|file| Ok((read_header(&file)?, file)))
                    {
                        // A finished run may have more processes than we can have open files.
                        Ok((header, _)) if header.state != State::Open as u32 && self.window.is_empty() => {}
                        Ok((_, file)) => found.push(file),
                        Err::<_, anyhow::Error>(error) => {
                            self.unreadable.push(format!("cannot read {}: {error:#}", path.display()))
                        }
                    }
                }
            }
        }
        for file in found {
            if read_header(&file).is_ok_and(|header| self.known.insert(Identity::of(&header))) {
                self.processes.push(Watched::new(self.processes.len(), file));
            }
        }
    }

    /// Whether there is nothing more to wait for.
    pub fn is_over(&self) -> bool {
        !self.processes.iter().any(Watched::is_running)
            && match self.target {
                Target::Tree(root) => !processes::is_running(root),
                Target::Folder(_) => !self.known_files.is_empty() && self.last_active.elapsed() >= QUIET_TIME,
            }
    }

    /// Those that run, and then those that ended with something to show.
    pub fn shown_processes(&self) -> Vec<&Watched> {
        let has_left_something =
            |process: &Watched| process.sites.list.iter().any(|site| site.recent.is_worth_showing());
        let mut shown: Vec<_> = self
            .processes
            .iter()
            .filter(|process| process.is_running() || has_left_something(process))
            .collect();
        shown.sort_by_key(|process| !process.is_running());
        shown
    }

    pub fn sites(&self, order: Order) -> Vec<&WatchedSite> {
        let all = self.processes.iter().flat_map(|process| &process.sites.list);
        let mut sites: Vec<_> = all.filter(|site| site.recent.is_worth_showing()).collect();
        sites.sort_by(|one, other| {
            rank(other, order).partial_cmp(&rank(one, order)).unwrap_or(std::cmp::Ordering::Equal)
        });
        sites
    }

    /// What the view is missing.
    pub fn gaps(&self) -> Vec<String> {
        let recorded = self.processes.iter().flat_map(|process| {
            process.recording().gaps().map(|gap| format!("process {}: {gap}", process.pid()))
        });
        let all = self.hidden.iter().chain(&self.unreadable).cloned().chain(recorded);
        all.map(|gap| format!("Incomplete: {}", escape(&gap))).collect()
    }

    /// Why there is no process to show.
    pub fn excuse(&self) -> String {
        match self.target {
            _ if !self.processes.is_empty() => "no process is running, and none has left anything".to_owned(),
            Target::Tree(_) => {
                format!("no HIP call was seen yet; if the program has made one, {HOW_TO_START}")
            }
            Target::Folder(_) => "no process is recording into this folder".to_owned(),
        }
    }
}
