//! What `run` knows that it did not see, and how that reaches a later `hipleak check`.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hipleak_recording::distress::Distress;
use hipleak_recording::{Header, Note, Process};

use crate::formats::write_whole;

/// A full disk affects every process of a suite alike.
const MAX_NAMED: usize = 20;

#[derive(Default)]
pub struct Gaps {
    named: Vec<Distress>,
    unnamed: u64,
}

impl Gaps {
    /// A gap that is about no one process.
    pub fn of_our_own(reason: impl Into<String>) -> Distress {
        Distress::new(std::process::id(), "hipleak".into(), reason)
    }

    pub fn extend(&mut self, gaps: impl IntoIterator<Item = Distress>) {
        for gap in gaps {
            if self.named.len() < MAX_NAMED { self.named.push(gap) } else { self.unnamed += 1 }
        }
    }

    /// Writes a recording in the place of each that is missing. Returns the gaps that could not be
    /// written down.
    pub fn leave_in(mut self, folder: &Path) -> Vec<String> {
        let more =
            (self.unnamed > 0).then(|| format!("{} more processes were not seen in full", self.unnamed));
        self.named.extend(more.map(Gaps::of_our_own));
        let unwritten = self.named.iter().filter(|from| write_stand_in(from, folder).is_err());
        unwritten.map(|from| format!("{} (pid {}): {}", from.program, from.pid, from.reason)).collect()
    }
}

fn write_stand_in(from: &Distress, folder: &Path) -> Result<()> {
    let process = Process { pid: from.pid, command: vec![from.program.clone()], ..Process::default() };
    let notes = [Note::Process(process), Note::Gap { reason: from.reason.clone() }];
    let path = folder.join(format!("hipleak.missing.{:016x}.rec", RandomState::new().hash_one(())));
    write_whole(&path, |file| Ok(file.write_all(&hipleak_recording::of_notes(Header::default(), &notes))?))
}
