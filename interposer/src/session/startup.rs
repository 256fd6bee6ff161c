//! What the process started with. The program may change all of it before it first calls HIP.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use hipleak_recording::Process;
use hipleak_recording::options::{self, Options};
use hipleak_sys::stderr::Stderr;

/// A command line is cut here, so that it cannot dwarf the recording.
const COMMAND_BYTES: usize = 16 << 10;

pub struct Startup {
    options: String,
    /// What the process sets later names a case within it, and not all of it.
    test_variables: [Option<OsString>; 2],
    pub directory: PathBuf,
    pub stderr: Option<Stderr>,
}

/// Taken by our constructor, or earlier if another library's constructor calls HIP first.
pub fn startup() -> &'static Startup {
    static STARTUP: OnceLock<Startup> = OnceLock::new();
    STARTUP.get_or_init(|| Startup {
        options: options_text(),
        test_variables: Process::TEST_VARIABLES.map(env::var_os),
        directory: env::current_dir().unwrap_or_default(),
        stderr: Stderr::current(),
    })
}

fn options_text() -> String {
    let [given, of_run] = [options::VARIABLE, options::RUN_VARIABLE]
        .map(|name| env::var_os(name).unwrap_or_default().to_string_lossy().into_owned());
    if given.contains(&of_run) { given } else { format!("{given}:{of_run}") }
}

impl Startup {
    pub fn options(&self) -> (Options, Vec<anyhow::Error>) {
        let (mut options, errors) = Options::parse(&self.options);
        options.baseline = options.baseline.map(|path| self.directory.join(path));
        options.suppressions = options.suppressions.map(|path| self.directory.join(path));
        (options, errors)
    }

    pub fn print(&self, text: &str) {
        if let Some(stderr) = self.stderr {
            stderr.write(text);
        }
    }

    /// Prints one line of our own.
    pub fn say(&self, message: &str) {
        self.print(&format!("hipleak: {}\n", message.replace(char::is_control, " ")));
    }
}

/// The file name of the executable.
pub fn program_name() -> String {
    hipleak_sys::executable().file_name().unwrap_or_default().to_string_lossy().chars().take(48).collect()
}

/// Whether GoogleTest has forked this process for a death test, whose standard error it captures.
pub fn is_forked_to_die() -> bool {
    let stderr = || std::fs::read_link("/proc/thread-self/fd/2").unwrap_or_default();
    super::is_forked()
        && stderr().file_name().is_some_and(|name| name.to_string_lossy().contains("captured_stream."))
}

pub fn describe_process() -> Process {
    // `env::args` is empty until our own constructors have run.
    let command = std::fs::read("/proc/thread-self/cmdline").unwrap_or_else(|_| program_name().into());
    let current = env::vars_os().filter(|(name, _)| !Process::TEST_VARIABLES.iter().any(|test| name == test));
    let inherited = Process::TEST_VARIABLES.iter().zip(&startup().test_variables);
    let inherited = inherited.filter_map(|(name, value)| Some((name.into(), value.clone()?)));
    let environment = current.chain(inherited).filter_map(|(name, value)| {
        let name = name.into_string().ok().filter(|name| Process::is_context_variable(name))?;
        Some((name, value.to_string_lossy().into_owned()))
    });
    let mut process = Process {
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        host: hipleak_sys::host_name(),
        command: String::from_utf8_lossy(&command).split_terminator('\0').map(String::from).collect(),
        directory: startup().directory.to_string_lossy().into_owned(),
        environment: environment.collect(),
        is_forked_to_die: is_forked_to_die(),
    }
    .without_secrets();
    // Only now, since half of a secret might not be recognised.
    let mut room = COMMAND_BYTES;
    process.command.retain_mut(|word| {
        let (had_room, cut) = (room > 0, (0..=room.min(word.len())).rfind(|&at| word.is_char_boundary(at)));
        word.truncate(cut.unwrap_or(0));
        room = room.saturating_sub(word.len() + 1);
        had_room
    });
    process
}
