//! Notices recordings that vanish during the run, as when the command cleans its build folder.
//! Without them, the rest could pass for a clean run.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::input::is_named_as_recording;

/// Every recording that has appeared in a folder.
pub struct Roll {
    folder: PathBuf,
    watch: Inotify,
    names: BTreeSet<PathBuf>,
}

impl Roll {
    /// None where the user has no watches left.
    pub fn open(folder: &Path) -> Option<Roll> {
        let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        watch.add_watch(folder, AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO).ok()?;
        Some(Roll { folder: folder.to_owned(), watch, names: BTreeSet::new() })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.watch.as_fd()
    }

    pub fn drain(&mut self) {
        while let Ok(events) = self.watch.read_events() {
            let names = events.into_iter().filter_map(|event| event.name).map(PathBuf::from);
            self.names.extend(names.filter(|name| is_named_as_recording(name)));
        }
    }

    /// The gap, if any recording is gone.
    pub fn call(mut self) -> Option<String> {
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
