use std::path::PathBuf;
use std::time::{Duration, Instant};

use hipleak_e2e::{Folder, Mode, Program, Runtime, hipleak, hipleak_path, tool};

use crate::server::Server;

/// The words of the first line that has `text`.
fn line_with(output: &str, text: &str) -> String {
    let line = output.lines().find(|line| line.contains(text)).unwrap_or_default();
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn without_a_terminal_it_prints_lines_until_the_process_ends() {
    let mut server = Server::preloaded();
    server.tell(&["weights 2", "events 9"]);
    let mut watch = hipleak(["watch", &server.pid(), "--interval", "0.05"]).spawn(Mode::Bare);
    watch.wait_for_output("time_request");
    server.tell(&["worker 3"]);
    watch.wait_for_output("3 MiB        3 live");
    let pid = server.pid();
    server.finish();

    let watched = watch.wait();
    watched
        .assert_code(0)
        .assert_stdout_has(&format!("server (pid {pid}, exited): 11 handles; device 0: 16 MiB"));
    let row = format!("16 MiB 2 live 0 pid {pid} device 0 device hipMalloc in load_weights at server.cpp:");
    assert!(line_with(&watched.stdout, "load_weights").contains(&row), "{watched}");
    assert!(!watched.stdout.contains('\x1b'));
}

#[test]
fn a_folder_is_watched_from_before_its_first_recording() {
    let folder = Folder::default();
    let mut watch = hipleak(["watch", ".", "-i", "0.05", "--sort", "count", "--top", "1"])
        .in_folder(&folder)
        .spawn(Mode::Bare);
    watch.wait_for_output("no process is recording");
    let mut server = Server::start(Runtime::any(), Mode::Preloaded, &folder);
    server.tell(&["events 9", "weights 2"]);
    watch.wait_for_output("11 handles");
    let once = folder.hipleak(["watch", "out", "--count", "1", "--top", "1"]);
    assert_eq!(once.assert_code(0).assert_stdout_has("load_weights").stdout.lines().count(), 2);
    server.finish();
    assert!(!watch.wait().assert_code(0).assert_stdout_has("time_request").stdout.contains("load_weights"));
}

#[test]
fn a_climb_gets_the_judgment_of_a_report() {
    let mut server = Server::preloaded();
    server.tell(&["weights 100", "serve 100"]);
    let watched = hipleak(["watch", &server.pid(), "--count", "1"]).bare();
    let judgment = "sustained growth by 1 MiB a step, for 100 steps; the device is full in about";
    assert!(line_with(&watched.stdout, "cache_result").contains(judgment), "{watched}");
    assert_eq!(watched.stdout.matches("growth by").count(), 1, "{watched}");
    server.finish();
}

#[test]
fn what_cannot_be_watched_is_refused() {
    hipleak(["watch", "nowhere"])
        .bare()
        .assert_code(2)
        .assert_stderr_has("neither a process id nor a folder");
    hipleak(["watch", "4194305"]).bare().assert_code(2).assert_stderr_has("no running process");
    hipleak(["watch", ".", "--interval", "nan"]).bare().assert_code(2);
    let mut bare = Server::start(Runtime::any(), Mode::Bare, &Folder::default());
    let pid = bare.tell(&["cache 1"]).pid();
    hipleak(["watch", &pid]).bare().assert_code(2).assert_stderr_has("without hipleak");
}

/// A server of its own, on a socket in a temporary folder.
struct Tmux {
    program: PathBuf,
    folder: Folder,
}

impl Tmux {
    fn run(&self, args: &[&str]) -> String {
        let tmux =
            Program::new(&self.program).args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.join("socket"));
        tmux.args(args).in_folder(&self.folder).env("SHELL", "/bin/sh").bare().stdout
    }

    /// Presses a key, and waits until the screen is as `expected`.
    #[track_caller]
    fn press(&self, key: &str, expected: impl Fn(&str) -> bool) -> String {
        self.run(&["send-keys", key]);
        self.wait_for(key, expected)
    }

    #[track_caller]
    fn wait_for(&self, key: &str, expected: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.run(&["capture-pane", "-p"]);
            if expected(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "after {key:?}:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

fn rows(screen: &str) -> Vec<&str> {
    screen.lines().filter(|line| line.contains(" at server.cpp")).collect()
}

fn is_first(site: &str) -> impl Fn(&str) -> bool {
    move |screen| rows(screen).first().is_some_and(|row| row.contains(site)) && is_selected(site)(screen)
}

fn is_selected(site: &str) -> impl Fn(&str) -> bool {
    move |screen| screen.split_once("Made by").is_some_and(|(_, stack)| stack.contains(site))
}

#[test]
fn in_a_terminal_it_sorts_filters_and_shows_the_selected_stack() {
    let (Some(program), Some(hip)) = (tool("tmux"), Runtime::hip6()) else { return };
    let mut server = Server::start(hip, Mode::Preloaded, &Folder::default());
    let pid = server.tell(&["events 5000", "worker 1", "device 1", "weights 200"]).pid();
    let tmux = Tmux { program, folder: Folder::default() };
    let script = r#"before=$(stty -g); "$0" watch "$1" -i 0.1; echo "status $?"
        [ "$before" = "$(stty -g)" ] && echo restored; sleep 600"#;
    let command = ["sh", "-c", script, &hipleak_path().display().to_string(), &pid].map(String::from);
    tmux.run(
        &[&["new-session", "-d", "-x", "120", "-y", "30"][..], &command.each_ref().map(String::as_str)]
            .concat(),
    );

    let screen = tmux.press("b", is_first("load_weights"));
    assert!(
        line_with(&screen, "load_weights").starts_with(&format!("1.6 GiB 200 0 ▁▁▁▁▁▁▁▁▁▁ {pid} 1 device")),
        "{screen}"
    );
    assert!(screen.contains("device 1: 1.6 GiB of 16 GiB") && screen.contains("worker (pid"), "{screen}");
    tmux.press("Down", is_selected("cache_result"));
    tmux.press("c", is_first("time_request"));
    tmux.press("d", |screen| screen.contains("device: 0") && !screen.contains("load_weights"));
    tmux.press("d", |screen| rows(screen).len() == 1 && is_first("load_weights")(screen));
    tmux.press("d", |screen| rows(screen).len() == 3);
    tmux.press("p", |screen| {
        screen.contains("process: ") && !screen.contains("process: all") && rows(screen).len() < 3
    });
    tmux.run(&["send-keys", "p", "p"]);
    server.tell(&["climb 1000"]);
    tmux.press("t", |screen| {
        is_first("cache_result")(screen) && rows(screen)[0].contains("iB/s") && rows(screen)[0].contains('█')
    });

    tmux.run(&["resize-window", "-x", "10", "-y", "3"]);
    tmux.press("End", |screen| screen.lines().count() == 3);
    // One command, so that the key arrives together with the new size.
    tmux.run(&["resize-window", "-x", "80", "-y", "24", ";", "send-keys", "b"]);
    tmux.wait_for("b with a resize", |screen| {
        is_first("load_weights")(screen) && screen.lines().nth(23).is_some_and(|help| help.contains("q quit"))
    });
    let screen = tmux.press("q", |screen| screen.contains("restored"));
    assert!(screen.contains("status 0") && !screen.contains("BYTES"), "{screen}");
}
