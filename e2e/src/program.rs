//! Starting a program in a temporary folder, with or without hipleak, under a time-out.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::outcome::Outcome;
use crate::paths::{hipleak_path, library_path};
use crate::runtime::Runtime;

/// Far above any test's need: it only turns a hang into a failure.
const TIME_OUT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(5);

/// A temporary working folder, which lasts as long as any program or outcome that uses it.
#[derive(Clone)]
pub struct Folder(Arc<TempDir>);

impl Default for Folder {
    fn default() -> Self {
        Self(Arc::new(TempDir::new().expect("a temporary folder")))
    }
}

impl std::ops::Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl Folder {
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::write(&path, contents).unwrap_or_else(|error| panic!("{name}: {error}"));
        path
    }

    pub fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Every file at any depth, sorted.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.to_path_buf()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).expect("a readable folder").flatten() {
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_folder { &mut folders } else { &mut files }.push(entry.path());
            }
        }
        files.sort();
        files
    }

    /// `hipleak ARGS`, to run in this folder.
    pub fn hipleak(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Outcome {
        hipleak(args).in_folder(self).bare()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As it is.
    Bare,
    /// With `libhipleak.so` first in `LD_PRELOAD`.
    Preloaded,
    /// Under `hipleak run --report report.json`.
    Run,
}

/// The `hipleak` command itself; finish with [`Program::bare`].
pub fn hipleak(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program {
    Program::new(hipleak_path()).args(args)
}

/// A command line and its surroundings. Each start has a fresh working folder unless one is given.
#[derive(Clone)]
#[must_use]
pub struct Program {
    words: Vec<OsString>,
    flags: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    preloads: Vec<PathBuf>,
    runtime: Option<Runtime>,
    folder: Option<Folder>,
    stdin: Vec<u8>,
    time_out: Duration,
}

fn owned(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| word.as_ref().to_owned())
}

impl Program {
    /// A command with no GPU. For one with a GPU, see [`Runtime::app`] and [`Runtime::command`].
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            words: vec![program.as_ref().to_owned()],
            flags: Vec::new(),
            env: Vec::new(),
            preloads: Vec::new(),
            runtime: None,
            folder: None,
            stdin: Vec::new(),
            time_out: TIME_OUT,
        }
    }

    /// Gives the command that runtime's GPU.
    pub fn on(mut self, runtime: Runtime) -> Self {
        self.runtime = Some(runtime);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(owned(args));
        self
    }

    /// Options for `hipleak run`.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.flags.extend(owned(flags));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// A further library for `LD_PRELOAD`, between hipleak's and the null GPU.
    pub fn preload(mut self, library: impl Into<PathBuf>) -> Self {
        self.preloads.push(library.into());
        self
    }

    pub fn in_folder(mut self, folder: &Folder) -> Self {
        self.folder = Some(folder.clone());
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    pub fn time_out(mut self, limit: Duration) -> Self {
        self.time_out = limit;
        self
    }

    pub fn bare(&self) -> Outcome {
        self.spawn(Mode::Bare).wait()
    }

    pub fn preloaded(&self) -> Outcome {
        self.spawn(Mode::Preloaded).wait()
    }

    pub fn run(&self) -> Outcome {
        self.spawn(Mode::Run).wait()
    }

    pub fn spawn(&self, mode: Mode) -> Running {
        self.spawn_with(mode, |_| {})
    }

    /// Like [`Self::spawn`], with a last word on the command: a pipe for stdin, a resource limit.
    pub fn spawn_with(&self, mode: Mode, adjust: impl FnOnce(&mut Command)) -> Running {
        let folder = self.folder.clone().unwrap_or_default();
        // Kept apart from the working folder, so that tests can see what else was left there.
        let logs = Folder::default();
        let log = |name| File::create(logs.join(name)).expect("a log file");
        let stdin = File::open(logs.write("stdin", &self.stdin)).expect("the input file");

        let mut command = self.command(mode);
        command
            .current_dir(&*folder)
            .env("NULLGPU_LEDGER", logs.join("ledger"))
            .envs(self.env.iter().cloned())
            .stdin(Stdio::from(stdin))
            .stdout(log("stdout"))
            .stderr(log("stderr"))
            .process_group(0);
        // SAFETY: it only makes system calls on integers.
        unsafe { command.pre_exec(heed_signals) };
        adjust(&mut command);
        let title = format!("{mode:?} {}", self.words.join(" ".as_ref()).display());
        Running {
            child: command.spawn().unwrap_or_else(|error| panic!("{title}: {error}")),
            deadline: Instant::now() + self.time_out,
            title,
            mode,
            folder,
            logs,
        }
    }

    fn command(&self, mode: Mode) -> Command {
        let mut words = Vec::new();
        if mode == Mode::Run {
            words.push(hipleak_path().into_os_string());
            words.extend(owned(["run", "--report", "report.json"]));
            words.extend(owned(&self.flags).chain(owned(["--"])));
        }
        words.extend(owned(&self.words));

        let ours = (mode == Mode::Preloaded).then(library_path);
        let null_gpu = self.runtime.and_then(Runtime::null_gpu).map(Path::to_owned);
        let preloads = ours.iter().chain(&self.preloads).chain(&null_gpu);
        let preloads = std::env::join_paths(preloads).expect("paths without a colon");

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        // Cargo points LD_LIBRARY_PATH at the target folder, which no user's shell would do.
        for name in ["LD_PRELOAD", "LD_LIBRARY_PATH", "HIPLEAK_OPTIONS", "HIPLEAK_RUN"] {
            command.env_remove(name);
        }
        if !preloads.is_empty() {
            command.env("LD_PRELOAD", preloads);
        }
        command
    }
}

/// A started program, in a process group of its own. Dropping it kills the group.
pub struct Running {
    pub child: Child,
    pub folder: Folder,
    title: String,
    mode: Mode,
    logs: Folder,
    deadline: Instant,
}

impl Running {
    /// Under [`Mode::Run`], this is the pid of `hipleak`.
    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    pub fn signal(&self, signal: i32) {
        send(self.pid(), signal);
    }

    /// Signals the whole process group, as Ctrl-C does.
    pub fn signal_group(&self, signal: i32) {
        send(-self.pid(), signal);
    }

    pub fn stdout(&self) -> String {
        self.logs.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.logs.read("stderr")
    }

    /// Waits until `ready` gives a value, and fails the test at the time-out.
    pub fn wait_until<T>(&mut self, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            if let Some(value) = ready(self) {
                return value;
            }
            assert!(
                Instant::now() < self.deadline,
                "{} timed out\n{}{}",
                self.title,
                self.stdout(),
                self.stderr()
            );
            thread::sleep(POLL);
        }
    }

    /// Waits until the program has printed `text` on stdout or stderr.
    pub fn wait_for_output(&mut self, text: &str) {
        self.wait_until(|running| {
            let ended = running.child.try_wait().expect("a child of ours");
            let output = running.stdout() + &running.stderr();
            let found = output.contains(text);
            assert!(found || ended.is_none(), "no {text:?} in:\n{output}");
            found.then_some(())
        });
    }

    pub fn wait(mut self) -> Outcome {
        let status = self.wait_until(|running| running.child.try_wait().expect("a child of ours"));
        Outcome {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
            folder: self.folder.clone(),
            title: self.title.clone(),
            mode: self.mode,
            logs: self.logs.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once the leader has been reaped, its number may be somebody else's.
        if let Ok(None) = self.child.try_wait() {
            self.signal_group(libc::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// Tests that were started with `&` or `nohup` ignore these, and a child would inherit that.
fn heed_signals() -> std::io::Result<()> {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

fn send(pid: i32, signal: i32) {
    // SAFETY: `kill` takes two integers and touches no memory of ours.
    unsafe { libc::kill(pid, signal) };
}
