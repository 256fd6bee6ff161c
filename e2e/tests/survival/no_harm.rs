//! The watched program behaves as it would alone.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hipleak_e2e::{Folder, Mode, Program, Runtime, leak, library_path, tool};

/// Runs the command alone and under the library, each time in a fresh folder with these files.
fn assert_unchanged(name: &str, arguments: &[&str], files: &[(&str, &str)]) {
    let Some(program) = tool(name) else { return };
    let [bare, preloaded] = [Program::bare, Program::preloaded].map(|start| {
        let folder = Folder::default();
        files.iter().for_each(|(name, text)| drop(folder.write(name, text)));
        let outcome = start(&Program::new(&program).args(arguments).in_folder(&folder));
        outcome.assert_stdout_has("42").assert_code(0);
        assert_eq!(outcome.recordings().len(), 0);
        (outcome.stdout, outcome.stderr, folder.files().len())
    });
    assert_eq!(preloaded, bare);
}

#[test]
fn shells() {
    let script = "exec 3>file; (echo $((6 * 7)) | cat) & wait; echo warning >&2; ls /proc/self/fd; \
                  grep -E 'Sig(Blk|Ign|Cgt)|Threads' /proc/self/status";
    assert_unchanged("sh", &["-c", script], &[]);
    assert_unchanged("bash", &["-c", script], &[]);
}

#[test]
fn make_and_a_compiler() {
    let source = "#include <stdio.h>\nint main(void) { return puts(\"42\") < 0; }\n";
    assert_unchanged("make", &["-j2"], &[("Makefile", "all: answer\n\t./answer\n"), ("answer.c", source)]);
}

#[test]
fn cargo() {
    let manifest = "package = { name = 'answer', edition = '2021' }\nbin = [{ name = 'a', path = 'a.rs' }]\n";
    let files = [("Cargo.toml", manifest), ("a.rs", "fn main() { println!(\"42\") }")];
    assert_unchanged("cargo", &["run", "--quiet", "--offline", "--target-dir", "target"], &files);
}

#[test]
fn python() {
    let script = "import ctypes, multiprocessing, ssl\n\
                  print(hasattr(ctypes.CDLL(None), 'hipMalloc'))\n\
                  with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(abs, [-42]))";
    assert_unchanged("python3", &["-c", script], &[]);
}

#[test]
fn node() {
    let script = "new (require('worker_threads').Worker)(\
                  `console.log(require('child_process').execSync('echo 42').toString())`, {eval: true})";
    assert_unchanged("node", &["-e", script], &[]);
}

#[test]
fn java() {
    // The virtual machine turns a null pointer into an exception through its own SIGSEGV handler.
    let source = "class A { public static void main(String[] a) { String s = null; \
                  try { s.length(); } catch (NullPointerException e) { System.out.println(42); } } }";
    assert_unchanged("java", &["A.java"], &[("A.java", source)]);
}

#[test]
fn no_signal_handler_or_thread_is_added_to_a_hip_program() {
    let [bare, preloaded] = [Mode::Bare, Mode::Preloaded].map(|mode| {
        let mut running = Runtime::Mock.app("survival/signals").spawn(mode);
        running.wait_for_output("ready");
        let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
        let wanted = |line: &&str| ["SigCgt", "SigIgn", "Threads"].iter().any(|key| line.starts_with(key));
        status.lines().filter(wanted).collect::<String>()
    });
    assert_eq!(preloaded, bare);
}

#[test]
fn a_thousand_forks_among_allocating_threads() {
    let outcome = Runtime::Mock.app("survival/forks").arg("storm").preloaded();
    outcome.assert_code(0).report().assert_findings(&[leak("device").count(1).site("leak_in_parent")]);
    assert_eq!(outcome.stderr.matches("leak in leak_in_parent").count(), 1, "{outcome}");
}

#[test]
fn a_child_forked_before_hip_was_used_is_tracked_in_full() {
    for hip in Runtime::all() {
        let report = hip.app("survival/forks").arg("before").run().report();
        let [parent, child] = [("leak_in_parent", 1401), ("leak_in_child", 1402)];
        report.assert_findings(&[parent, child].map(|(site, bytes)| leak("device").bytes(bytes).site(site)));
        assert_eq!(report["processes"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_child_forked_later_leaves_its_parents_handles_alone() {
    let parents = [leak("device").count(1).bytes(1401)];
    Runtime::Mock.app("survival/forks").arg("releasing").run().report().assert_findings(&parents);
    let creating = Runtime::Mock.app("survival/forks").arg("after").run().report();
    assert!(creating.assert_only(&parents)["incomplete"].to_string().contains("forked"), "{creating}");
}

#[test]
fn no_hook_needs_the_loaders_lock() {
    let host = Runtime::Mock.app("hostile/plugin_host").args(["local", "now"]);
    let outcome = host.arg(Runtime::Mock.build("survival/waiting_plugin.so")).preloaded();
    outcome.assert_code(0).report().assert_findings(&[leak("device").bytes(1961)]);
}

#[test]
fn plugins_come_and_go_among_threads_that_call_hip() {
    let hip = Runtime::any();
    let outcome = hip.app("survival/reloading").arg(hip.build("hostile/plugin_eager.so")).preloaded();
    outcome.assert_code(0).report().assert_findings(&[leak("device").count(200).site("load")]);
}

#[test]
fn a_stderr_that_nobody_reads_does_not_kill_the_program() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let app = Runtime::Mock.app("hostile/linked").arg("77");
    let outcome = app.spawn_with(Mode::Preloaded, |command| _ = command.stderr(writer)).wait();
    outcome.assert_code(0).report().assert_findings(&[leak("device").bytes(77)]);
}

#[test]
fn a_non_blocking_stderr_that_is_full_still_gets_the_report() {
    let (mut reader, mut writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(&[b' '; 4096]).is_ok() {}
    let app = Runtime::Mock.app("survival/grow").arg("1");
    let mut running = app.spawn_with(Mode::Preloaded, |command| _ = command.stderr(OwnedFd::from(writer)));
    running.wait_for_output("finished");
    std::thread::sleep(Duration::from_secs(1));
    let mut stderr = String::new();
    reader.read_to_string(&mut stderr).unwrap();
    assert!(stderr.contains("grow.c"), "{}", stderr.trim());
}

#[test]
fn a_small_thread_that_outlives_main_starts_and_ends_the_recording() {
    let outcome = Runtime::Mock.app("survival/threaded").preloaded();
    let report = outcome.assert_code(0).assert_stderr_has("threaded.c").report();
    report.assert_findings(&[leak("device").bytes(1971).site("outlive")]);
    assert!(report.process()["command"].to_string().contains("threaded"), "{report}");
}

#[test]
fn a_pending_cancellation_waits_for_the_programs_own_call() {
    let outcome = Runtime::Mock.app("survival/cancelled").preloaded();
    outcome.assert_code(0).report().assert_findings(&[leak("device").bytes(1951)]);
}

#[test]
fn beside_address_sanitizer() {
    // The runtimes leak host memory of their own.
    let app = Runtime::any().app("survival/sanitized").env("ASAN_OPTIONS", "detect_leaks=0:exitcode=9");
    app.run().assert_code(23).report().assert_findings(&[leak("device").bytes(1901).site("main")]);
    app.arg("overflow").run().assert_code(9).assert_stderr_has("heap-buffer-overflow");
}

#[test]
fn leak_sanitizer_finds_nothing_of_ours() {
    let app = Runtime::Mock.app("survival/sanitized").env("ASAN_OPTIONS", "verify_asan_link_order=0");
    app.preloaded().assert_code(0).report().find(&leak("device").bytes(1901));
}

#[test]
fn beside_another_preload_in_either_order() {
    let hip = Runtime::any();
    let app = hip.app("hostile/linked").arg("77").preload(hip.build("survival/wrapper.so"));
    for outcome in [app.preloaded(), app.preload(library_path()).bare()] {
        assert_eq!(outcome.stdout, "wrapped 4096\nwrapped 77\n");
        let json = outcome.folder.hipleak(["report", "--format", "json", "."]).report();
        assert_eq!(json.assert_findings(&[leak("device").count(1).bytes(77)]).created("device"), 2);
    }
}

#[test]
fn the_exports_are_pinned() {
    let listing =
        Program::new("nm").args(["-D", "--defined-only", "--format=posix"]).arg(library_path()).bare();
    let names = listing.assert_code(0).stdout.lines().filter_map(|line| line.split(' ').next());
    // Each of these takes the place of any function of that name, in every library of the process.
    let foreign: Vec<_> = names.filter(|name| !name.starts_with("hipleak_")).collect();
    let starts_programs = |name: &&str| {
        name.contains("exec") || name.starts_with("posix_spawn") || ["system", "popen"].contains(name)
    };
    let (starters, foreign): (Vec<_>, Vec<_>) = foreign.into_iter().partition(starts_programs);
    assert_eq!(
        starters.join(" "),
        "execl execle execlp execv execve execveat execvp execvpe fexecve popen posix_spawn posix_spawnp system"
    );
    assert_eq!(
        foreign.join(" "),
        "_Exit __gmon_start__ __vfprintf_chk __vprintf_chk _exit dlclose fflush ioctl kill pthread_create \
         quick_exit setenv unsetenv vfprintf vprintf"
    );
}

#[test]
fn the_library_links_only_libc_and_libgcc() {
    let headers = Program::new("objdump").arg("-p").arg(library_path()).bare();
    let needed = headers.stdout.lines().filter_map(|line| line.trim().strip_prefix("NEEDED"));
    let of_glibc =
        |name: &&str| ["ld-linux", "libdl.", "libpthread."].iter().any(|part| name.starts_with(part));
    let others: Vec<_> = needed.map(str::trim).filter(|name| !of_glibc(name)).collect();
    assert_eq!(others, ["libgcc_s.so.1", "libc.so.6"]);
}
