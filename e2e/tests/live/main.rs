//! Questions to a program that is still running: from outside, and through its API.

mod api;
mod crowd;
mod diff;
mod python;
mod server;
mod snapshot;
mod watch;
