//! Whether and how a recording's process has ended. Every reader asks here.

use crate::{Recording, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    StillRunning,
    /// The recording is a copy, taken while the process ran.
    Snapshot,
    /// With this status, after every destructor and exit handler.
    Exited(u8),
    /// On purpose, and without its exit handlers.
    Left,
    /// Without a word, which only a signal makes it do.
    Killed,
}

impl Recording {
    pub fn ending(&self) -> Ending {
        match State::from_repr(self.header.state) {
            // It may still have the file mapped, for as long as the kernel takes to end it.
            Some(State::Exited) => Ending::Exited(self.header.exit_code as u8),
            Some(State::Snapshot) => Ending::Snapshot,
            _ if self.running => Ending::StillRunning,
            _ if self.header.is_unexplained() => Ending::Killed,
            _ => Ending::Left,
        }
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.ending(), Ending::Exited(_))
    }

    pub fn is_in_mid_run(&self) -> bool {
        matches!(self.ending(), Ending::StillRunning | Ending::Snapshot)
    }

    /// Whether the program had its last chance to release things, and we would have seen it.
    pub fn shows_every_release(&self) -> bool {
        self.has_exited() && !self.stopped_tracking()
    }
}

#[test]
fn a_process_that_has_exited_is_not_running_for_still_having_its_file() {
    let mut recording = Recording { running: true, ..Recording::default() };
    assert!(recording.is_in_mid_run());
    recording.header.state = State::Exited as u32;
    assert!(!recording.is_in_mid_run() && recording.shows_every_release());
}
