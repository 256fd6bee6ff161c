//! Hears from processes that have trouble with their recording. See [`hipleak_recording::distress`].

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result};
use hipleak_recording::distress::{Distress, MAX_BYTES};

use super::gaps::Gaps;

pub struct Listener {
    pub name: String,
    socket: UnixDatagram,
}

impl Listener {
    pub fn open() -> Result<Listener> {
        let name = format!("hipleak-{:016x}", RandomState::new().hash_one(()));
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot open the socket on which processes report trouble")?;
        socket.set_nonblocking(true)?;
        Ok(Listener { name, socket })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// The next message, if one waits. Senders wait only briefly, and the kernel queues few.
    pub fn receive(&self) -> Option<Distress> {
        let mut buffer = [0; MAX_BYTES];
        let length = self.socket.recv(&mut buffer).ok()?;
        let message = serde_json::from_slice(&buffer[..length]);
        Some(
            message.unwrap_or_else(|_| Gaps::of_our_own("a process reported trouble that could not be read")),
        )
    }
}
