//! Notices recordings that vanish during the run, as when the command cleans its build folder.
//! Without them, the rest could pass for a clean run.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::input::is_named_as_recording;

pub struct RemovalWatch {
    folder: PathBuf,
    /// None where it was not wanted, or the user has none left.
    events: Option<Inotify>,
    /// Every recording that has appeared.
    names: BTreeSet<PathBuf>,
}

impl RemovalWatch {
    /// A user has only so many watches, so of the ranks that share a folder, one `takes_events`.
    pub fn new(folder: &Path, takes_events: bool) -> RemovalWatch {
        let events = takes_events.then(|| Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok());
        let mut watch =
            RemovalWatch { folder: folder.into(), events: events.flatten(), names: BTreeSet::new() };
        watch.watch_folder();
        watch
    }

    fn watch_folder(&mut self) {
        if let Some(events) = &self.events {
            let _ = events.add_watch(&self.folder, AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO);
        }
        let present = self.folder.read_dir().into_iter().flatten().flatten();
        self.add(present.map(|entry| entry.file_name().into()));
    }

    fn add(&mut self, names: impl Iterator<Item = PathBuf>) {
        self.names.extend(names.filter(|name| is_named_as_recording(name)));
    }

    /// The watch ended with the folder. A process that had to make that anew tells us so.
    pub fn folder_came_back_for(&mut self, recording: PathBuf) {
        self.add([recording].into_iter());
        self.watch_folder();
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(Inotify::as_fd)
    }

    pub fn drain(&mut self) {
        while let Some(Ok(events)) = self.events.as_ref().map(Inotify::read_events) {
            self.add(events.into_iter().filter_map(|event| event.name).map(PathBuf::from));
        }
    }

    /// The gap, if any recording is gone.
    pub fn finish(mut self) -> Option<String> {
        self.drain();
        let mut gone = self.names.iter().filter(|name| !self.folder.join(name).exists());
        let first = gone.next()?.display();
        let what = match gone.count() {
            0 => format!("the recording {first} was"),
            more => format!("the recording {first} and {more} more were"),
        };
        Some(format!("{what} removed during the run; give --output a folder that the command leaves alone"))
    }
}
