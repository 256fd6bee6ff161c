//! Each recorded stack against the one that libgcc finds at the same call, address by address.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use hipleak_e2e::{Outcome, Program, Runtime};
use hipleak_recording::{RawFrame, Recording};

const BUILDS: [&str; 3] = ["unwind/shapes", "unwind/shapes_frame_pointers", "unwind/shapes_unoptimised"];
const DEFAULT_DEPTH: usize = 128;

/// By the probe's serial number, from its caller outward.
type BySerial = BTreeMap<u64, Vec<String>>;

struct Probed {
    outcome: Outcome,
    recording: Recording,
}

impl Probed {
    fn run(program: Program, options: &str) -> Probed {
        let outcome =
            program.env("HIPLEAK_OPTIONS", format!("quiet=1:output=probed.rec:{options}")).preloaded();
        outcome.assert_code(0);
        let recording = Recording::open(&outcome.folder.join("probed.rec")).unwrap();
        assert_eq!(recording.gaps().next(), None);
        Probed { outcome, recording }
    }

    fn by_libgcc(&self) -> BySerial {
        let stack = |line: &str| {
            let mut words = line.split(' ');
            (words.next().unwrap().parse().unwrap(), words.map(String::from).collect())
        };
        self.outcome.stdout.lines().map(stack).collect()
    }

    fn recorded(&self) -> BySerial {
        let recording = &self.recording;
        let name = |frame: &RawFrame| match *frame {
            RawFrame::Native { module, offset } => {
                format!("{}+{offset:x}", recording.modules[&module].path.file_name().unwrap().display())
            }
            RawFrame::Unmapped { address } => format!("+{address:x}"),
            RawFrame::StartedBy { .. } => panic!("a thread of the program's own with a starter"),
            RawFrame::Interpreted { .. } => panic!("a Python frame in a native program"),
        };
        let stacks = recording.handles.records().map(|handle| {
            let stack = recording.stack(recording.sites.get(handle.site).unwrap().place.stack());
            (handle.bytes, stack[1..].iter().map(name).collect())
        });
        stacks.collect()
    }

    #[track_caller]
    fn assert_same_as_libgcc(&self, depth: usize, what: &str) {
        let (expected, recorded) = (self.by_libgcc(), self.recorded());
        assert!(!expected.is_empty() && expected.len() == recorded.len(), "{what}: {}", self.outcome);
        for (serial, stack) in &expected {
            assert_eq!(recorded[serial], stack[..stack.len().min(depth - 1)], "{what}, probe {serial}");
        }
        let distinct: BTreeSet<Vec<u64>> = self
            .recording
            .stacks
            .values()
            .map(|stack| stack.iter().map(|frame| frame.to_word()).collect())
            .collect();
        assert_eq!(distinct.len(), self.recording.stacks.len(), "{what}: a stack was stored twice");
    }
}

fn compare(shapes: &[&str]) {
    for build in BUILDS {
        for shape in shapes {
            Probed::run(Runtime::Mock.app(build).arg(shape), "")
                .assert_same_as_libgcc(DEFAULT_DEPTH, &format!("{build} {shape}"));
        }
    }
}

#[test]
fn random_walks_over_every_kind_of_frame() {
    compare(&["plain", "common", "unusual", "threads"]);
}

#[test]
fn alternate_stacks_fibers_and_code_without_rules() {
    compare(&["alternate_stack", "fibers", "unregistered_jit"]);
}

#[test]
fn destructors_and_exit_handlers() {
    compare(&["endings"]);
}

#[test]
fn depth_keeps_the_innermost_frames() {
    compare(&["recursion"]);
    for (shape, depth) in [("recursion", 1024), ("recursion", 1), ("common", 7), ("unusual", 7)] {
        Probed::run(Runtime::Mock.app(BUILDS[0]).arg(shape), &format!("depth={depth}"))
            .assert_same_as_libgcc(depth, &format!("{shape} at depth {depth}"));
    }
}

#[test]
fn stacks_on_which_libgcc_would_crash_are_right_as_far_as_they_go() {
    for build in BUILDS {
        for shape in ["call_into_nothing", "wrong_rules"] {
            let probed = Probed::run(Runtime::Mock.app(build).arg(shape), "");
            let (expected, recorded) = (probed.by_libgcc(), probed.recorded());
            assert!(!expected.is_empty());
            for (serial, inner) in expected {
                assert!(recorded[&serial].starts_with(&inner), "{build} {shape}: {recorded:?}");
            }
        }
    }
}

#[test]
fn a_plugin_in_anothers_place_has_its_own_name_and_rules() {
    for names in [&["small", "twin", "large", "small", "twin"][..], &["bare", "bare_twin", "bare"]] {
        let plugins: Vec<_> =
            names.iter().map(|name| Runtime::Mock.build(&format!("unwind/plugin_{name}.so"))).collect();
        let probed = Probed::run(Runtime::Mock.app("unwind/plugin_host").args(&plugins), "");
        probed.assert_same_as_libgcc(DEFAULT_DEPTH, &names.join(" "));
        for plugin in plugins {
            let path = plugin.canonicalize().unwrap();
            assert_eq!(probed.recording.modules.values().filter(|module| module.path == path).count(), 1);
        }
    }
}

#[test]
fn modules_say_which_build_they_are() {
    for (build, has_id) in [(BUILDS[0], true), (BUILDS[2], false)] {
        let path = Runtime::Mock.build(build).canonicalize().unwrap();
        let probed = Probed::run(Runtime::Mock.app(build).arg("endings"), "");
        let module = probed.recording.modules.values().find(|module| module.path == path).unwrap();
        let notes = Command::new("readelf").arg("--notes").arg(&path).output().unwrap().stdout;
        let notes = String::from_utf8(notes).unwrap();
        let id = notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: "));
        assert_eq!((module.build_id.as_deref(), id.is_some()), (id, has_id));
        let file = fs::metadata(&path).unwrap();
        let modified = file.modified().unwrap().duration_since(UNIX_EPOCH).unwrap();
        assert_eq!(module.file_bytes, Some(file.len()));
        assert_eq!(module.modified_unix_ns, Some(modified.as_nanos() as u64));
    }
}
