//! Hears from processes that cannot write their recording. See [`hipleak_recording::distress`].

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use anyhow::{Context, Result};
use hipleak_recording::distress::{Distress, MAX_BYTES};
use hipleak_recording::{Header, Note, Process};

use crate::formats::write_whole;

/// A full disk affects every process of a suite alike.
const MAX_NAMED: usize = 20;

pub struct Listener {
    pub name: String,
    socket: UnixDatagram,
    heard: Vec<Distress>,
    unnamed: u64,
}

impl Listener {
    pub fn open() -> Result<Listener> {
        let name = format!("hipleak-{:016x}", random());
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot open the socket on which processes report trouble")?;
        socket.set_nonblocking(true)?;
        Ok(Listener { name, socket, heard: Vec::new(), unnamed: 0 })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Senders do not wait, and the kernel queues few datagrams.
    pub fn drain(&mut self) {
        let mut buffer = [0; MAX_BYTES];
        while let Ok(length) = self.socket.recv(&mut buffer) {
            match serde_json::from_slice(&buffer[..length]) {
                Ok(distress) if self.heard.len() < MAX_NAMED => self.heard.push(distress),
                _ => self.unnamed += 1,
            }
        }
    }

    /// A gap that `run` itself has noticed.
    pub fn add_own(&mut self, reason: String) {
        self.heard.push(Distress { pid: std::process::id(), program: "hipleak".into(), reason });
    }

    /// Writes a recording in the place of each that is missing, so that a later `hipleak check`
    /// sees the gap too. Returns the gaps that could not be written down.
    pub fn leave_in(mut self, folder: &Path) -> Vec<String> {
        self.drain();
        let unwritten = self.heard.iter().filter(|from| write_stand_in(from, folder).is_err());
        let named = unwritten.map(|from| format!("{} (pid {}): {}", from.program, from.pid, from.reason));
        let others = (self.unnamed > 0).then(|| format!("{} more processes could not record", self.unnamed));
        named.chain(others).collect()
    }
}

fn write_stand_in(from: &Distress, folder: &Path) -> Result<()> {
    let process = Process { pid: from.pid, command: vec![from.program.clone()], ..Process::default() };
    let notes = [Note::Process(process), Note::Gap { reason: from.reason.clone() }];
    let path = folder.join(format!("hipleak.missing.{:016x}.rec", random()));
    write_whole(&path, |file| Ok(file.write_all(&hipleak_recording::of_notes(Header::default(), &notes))?))
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}
