//! Steers `test-apps/live/server.cpp`.

use std::io::Write;
use std::process::Stdio;

use hipleak_e2e::{Folder, Mode, Outcome, Report, Running, Runtime};

pub struct Server(pub Running);

impl Server {
    /// Under [`Mode::Preloaded`] it records into `out`.
    pub fn start(hip: Runtime, mode: Mode, folder: &Folder) -> Server {
        let app = hip.app("live/server").in_folder(folder).env("HIPLEAK_OPTIONS", "output=out/:quiet=1");
        Server(app.spawn_with(mode, |command| {
            command.stdin(Stdio::piped());
        }))
    }

    pub fn preloaded() -> Server {
        Server::start(Runtime::any(), Mode::Preloaded, &Folder::default())
    }

    /// Gives each command, and waits for it.
    pub fn tell(&mut self, commands: &[&str]) -> &mut Server {
        for command in commands {
            let done = |running: &Running| running.stdout().matches("done ").count();
            let before = done(&self.0);
            writeln!(self.0.child.stdin.as_ref().unwrap(), "{command}").unwrap();
            self.0.wait_until(|running| {
                assert!(running.child.try_wait().unwrap().is_none(), "{}", running.stderr());
                (done(running) > before).then_some(())
            });
            if let Some(("worker" | "unwatched", count)) = command.split_once(' ') {
                self.0.wait_for_output(&format!("worker has {count}"));
            }
        }
        self
    }

    pub fn pid(&self) -> String {
        self.0.pid().to_string()
    }

    pub fn folder(&self) -> Folder {
        self.0.folder.clone()
    }

    pub fn try_snapshot(&self, name: &str) -> Outcome {
        self.0.folder.hipleak(["snapshot", &self.pid(), "--output", name])
    }

    /// Returns the snapshot's report.
    pub fn snapshot(&self, name: &str) -> Report {
        self.try_snapshot(name).assert_code(0);
        self.0.folder.hipleak(["report", name, "--format", "json"]).report()
    }

    pub fn finish(mut self) -> Outcome {
        self.0.child.stdin = None;
        self.0.wait()
    }
}
