//! The ways to end a process on purpose that skip its exit handlers. A recording that says neither
//! that nor an exit is of a process that crashed or was killed.

#![expect(non_snake_case, reason = "`_Exit` is libc's name")]

use std::ffi::c_int;

use hipleak_recording::Leaving;
use hipleak_sys::SavedErrno;

use super::interpose::interpose;
use crate::session::announce;

interpose! {
    fn _exit(status: c_int) -> ! {
        announce(Leaving::OnPurpose);
        next::_exit(status)
    }
    fn _Exit(status: c_int) -> ! {
        announce(Leaving::OnPurpose);
        next::_Exit(status)
    }
    fn quick_exit(status: c_int) -> ! {
        announce(Leaving::OnPurpose);
        next::quick_exit(status)
    }
    fn kill(pid: libc::pid_t, signal: c_int) -> c_int {
        if signal == libc::SIGTERM && pid > 0 {
            let _errno = SavedErrno::new();
            super::workers::dismiss(pid as u32);
        }
        next::kill(pid, signal)
    }
}
