//! Under `hipleak run`, keeps the library in children whose environment was cleared or replaced.
//!
//! Each of libc's ways to start a program adds what the child's environment lacks, and the child
//! takes that out again before `main`. The way to an `exec` takes no lock and no heap, since it may
//! be walked after `vfork`, in the forked child of a threaded program, or in a signal handler.

mod calls;
mod environment;
mod program;
mod scratch;

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use hipleak_recording::options::RUN_VARIABLE;

use self::environment::{Additions, ChildVariables, Environment};
use self::program::Program;
use crate::session::announce;
use hipleak_recording::Leaving;
use hipleak_sys::SavedErrno;

/// Empty outside `hipleak run`.
static NEEDS: OnceLock<ChildVariables> = OnceLock::new();

/// For our constructor, once it has read the options.
pub fn take_over_from_parent() {
    let run_options = std::env::var_os(RUN_VARIABLE).filter(|options| !options.is_empty());
    if let Some((library, run_options)) = own_path().zip(run_options) {
        let _ = NEEDS.set(ChildVariables { library, run_options: run_options.into_vec() });
    }
    // SAFETY: the program has not begun, so nothing else uses its environment.
    unsafe { environment::take_additions_out() };
}

fn own_path() -> Option<CString> {
    // SAFETY: zeros are a valid description, and the loader fills in a name that lives as we do.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr((&raw const NEEDS).cast(), &mut found) != 0)
            .then(|| CStr::from_ptr(found.dli_fname).to_owned())
    }
}

/// None where nothing is missing, and where the child would not load the library: it would then
/// keep the additions, and its loader might complain of them.
fn additions_for<'a>(program: Program, asked: Environment<'a>) -> Option<Additions<'a>> {
    let needs = NEEDS.get()?;
    let _errno = SavedErrno::new();
    needs.missing_from(asked).filter(|_| program.would_load(&needs.library))
}

/// Calls `start` with the environment that the child is to get, or with None if `asked` will do.
///
/// # Safety
/// `asked` is null or an environment.
unsafe fn start_followed<T>(
    program: Program,
    asked: *const *const c_char,
    start: impl FnOnce(Option<*const *const c_char>) -> T,
) -> T {
    // SAFETY: the caller vouches for it.
    let Some(additions) = additions_for(program, unsafe { Environment::at(asked) }) else {
        return start(None);
    };
    scratch::with_words(additions.words_needed(), |words| start(words.map(|words| additions.build_in(words))))
}

/// The same for an `exec`, which ends this program unless it fails.
///
/// # Safety
/// As for [`start_followed`].
unsafe fn exec_followed<T>(
    program: Program,
    asked: *const *const c_char,
    exec: impl FnOnce(Option<*const *const c_char>) -> T,
) -> T {
    announce(Leaving::OnPurpose);
    // SAFETY: the caller vouches for it.
    let failure = unsafe { start_followed(program, asked, exec) };
    announce(Leaving::NotYet);
    failure
}

/// `system` and `popen` take no environment, and ours is not to be changed under other threads. So
/// their shell sets the variables, and gives way to a second shell.
fn followed_shell_command(command: &CStr) -> Option<CString> {
    // SAFETY: libc is about to read the same environment.
    let additions = additions_for(Program::Path(c"/bin/sh"), unsafe { Environment::current() })?;
    let quoted = |text: &[u8]| {
        let parts: Vec<_> = text.split(|&byte| byte == b'\'').collect();
        [b" '", &parts.join(&br"'\''"[..])[..], b"'"].concat()
    };
    let mut script = b"export".to_vec();
    script.extend(additions.entries().flat_map(|(_, parts)| quoted(&parts.concat())));
    script.extend([b"; exec /bin/sh -c --", &quoted(command.to_bytes())[..], b" sh"].concat());
    CString::new(script).ok()
}
