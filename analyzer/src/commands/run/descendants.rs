//! Looks from outside at the processes that the command starts, for those that the library cannot
//! tell of: ones that it did not get into, and ones that are still to do their work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;

use hipleak_recording::distress::Distress;

use crate::processes::{self, Status};

/// Servers that tools leave behind on purpose, by the first word of their process names.
const HELPERS: [&str; 17] = [
    "sccache",
    "ccache",
    "buildcache",
    "distccd",
    "iceccd",
    "watchman",
    "git",
    "ssh",
    "gpg-agent",
    "dirmngr",
    "keyboxd",
    "scdaemon",
    "dbus-daemon",
    "dbus-launch",
    "Xvfb",
    "bazel",
    "buck2d",
];
const RUNTIMES: [&str; 3] = ["libamdhip64", "libhsa-runtime64", "libcuda.so"];
const UNWATCHED: &str = "it loaded the GPU runtime without hipleak. A static, Go or set-user-ID launcher \
    must pass LD_PRELOAD and HIPLEAK_RUN on";
const OUTLIVED: &str = "it outlived the command, and what it does later is not in this report. Make the \
    command wait for it or stop it";

pub struct Descendants {
    strangers: HashSet<u32>,
    ours: BTreeMap<u32, Descendant>,
    unwatched: Vec<Distress>,
}

#[derive(Default)]
struct Descendant {
    status: Status,
    /// The program that it now runs has the library, was left out by the user, or has been named.
    is_settled: bool,
}

impl Descendants {
    /// Must come before the command starts: a child that we inherited, such as the `tee` of a shell's
    /// `>(tee log)`, is not the command's. None where `/proc` does not show our own processes.
    pub fn new() -> Option<Descendants> {
        let own_number = fs::read_link("/proc/self").ok()?;
        (own_number.to_str()?.parse() == Ok(std::process::id())).then(|| Descendants {
            strangers: processes::all().collect(),
            ours: BTreeMap::new(),
            unwatched: Vec::new(),
        })
    }

    pub fn look(&mut self) {
        self.take_in_new_processes();
        self.ours.retain(|&pid, descendant| {
            let Some(status) = processes::status(pid) else { return false };
            descendant.is_settled &= status.image == descendant.status.image;
            descendant.status = status;
            if !descendant.is_settled {
                self.unwatched.extend(descendant.examine(pid));
            }
            true
        });
    }

    /// Reads only the status of those that are new, as a large machine has thousands.
    fn take_in_new_processes(&mut self) {
        let all: HashSet<_> = processes::all().collect();
        self.strangers.retain(|pid| all.contains(pid));
        let new = all.into_iter().filter(|pid| !self.strangers.contains(pid) && !self.ours.contains_key(pid));
        let mut parents: HashMap<_, _> =
            new.filter_map(|pid| Some((pid, processes::status(pid)?.parent))).collect();
        let mut undecided = usize::MAX;
        while parents.len() < undecided {
            undecided = parents.len();
            parents.retain(|&pid, parent| {
                if *parent == std::process::id() || self.ours.contains_key(parent) {
                    self.ours.insert(pid, Descendant::default());
                } else if *parent == 0 || self.strangers.contains(parent) {
                    self.strangers.insert(pid);
                } else {
                    return true;
                }
                false
            });
        }
    }

    /// Those that ran at the last look, and may yet use the GPU.
    pub fn still_running(&self) -> impl Iterator<Item = Distress> {
        let running = self.ours.iter().filter(|&(&pid, descendant)| {
            !descendant.status.has_ended && !is_helper(pid, &descendant.status.name)
        });
        running.map(|(&pid, descendant)| Distress::new(pid, descendant.status.name.clone(), OUTLIVED))
    }

    pub fn into_unwatched(self) -> Vec<Distress> {
        self.unwatched
    }
}

impl Descendant {
    fn examine(&mut self, pid: u32) -> Option<Distress> {
        let loaded = LoadedLibraries::by(pid)?;
        let is_gap = loaded.runtime && !loaded.hipleak && !is_left_out(pid);
        // An `exec` or an exit may have cut the list or the environment short.
        processes::status(pid).filter(|now| now.image == self.status.image)?;
        self.is_settled = loaded.hipleak || loaded.runtime;
        is_gap.then(|| Distress::new(pid, self.status.name.clone(), UNWATCHED))
    }
}

struct LoadedLibraries {
    hipleak: bool,
    runtime: bool,
}

impl LoadedLibraries {
    fn by(pid: u32) -> Option<LoadedLibraries> {
        let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
        let code = hipleak_sys::maps::files(&maps).filter(|file| file.permissions.contains('x'));
        let names: Vec<_> = code.filter_map(|file| file.path.file_name()?.to_str()).collect();
        let has = |start: &str| names.iter().any(|name| name.starts_with(start));
        Some(LoadedLibraries { hipleak: has("libhipleak"), runtime: RUNTIMES.into_iter().any(has) })
    }
}

fn is_left_out(pid: u32) -> bool {
    let entry = format!("{}=", hipleak_recording::options::RUN_VARIABLE);
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|other| other == entry.as_bytes())
}

fn is_helper(pid: u32, name: &str) -> bool {
    let is_named = |helper: &&str| {
        name.strip_prefix(helper).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '(']))
    };
    // Some, such as `ssh-agent`, let nobody look inside.
    HELPERS.iter().any(is_named) && !LoadedLibraries::by(pid).is_some_and(|loaded| loaded.runtime)
}
