//! Tells a signal to our whole process group, which has reached the command too, from one to us alone.
//!
//! The kernel does not say which it was. So an idle process sits in the group with its signals blocked,
//! and what is pending there went to all. It is not a fork of ours, which `pkill hipleak` would hit.

use std::fs;
use std::process::{Child, Command, Stdio};

use nix::unistd::Pid;

pub struct GroupWitness(Child);

impl GroupWitness {
    /// It inherits the signals that we block, and ends when we do. None on a system without `cat`.
    pub fn start() -> Option<GroupWitness> {
        let mut cat = Command::new("cat");
        cat.env_remove("LD_PRELOAD").current_dir("/");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(GroupWitness)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    /// Bit `n - 1` stands for signal `n`.
    pub fn signals_seen(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        pending.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok()).unwrap_or(0)
    }

    /// Only for one that has not been reaped, whose pid is still its own.
    pub fn dismiss(mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
