//! What the runtimes export and what hipleak exports, as `nm` lists them.

use std::collections::BTreeSet;
use std::path::Path;

use hipleak_e2e::{Program, Runtime, library_path};
use serde_json::json;

use crate::scenario;

/// Parts of names that may create or release something. They are looser than the library's own.
const VERBS: [&str; 27] = [
    "alloc",
    "arraygetlevel",
    "arraylevel",
    "bind",
    "clone",
    "close",
    "create",
    "destroy",
    "endcapture",
    "export",
    "free",
    "import",
    "instantiate",
    "hipipc",
    "load",
    "map",
    "open",
    "register",
    "release",
    "remove",
    "reserve",
    "reset",
    "retain",
    "texrefsetaddress",
    "texrefsetarray",
    "trim",
    "userobject",
];

/// Starts of names that need no hook, with the reason.
const EXCUSED: [(&str, &str); 24] = [
    ("__hipRegister", "the compiler's own registration, undone at exit"),
    ("__hipUnregisterFatBinary", "the same"),
    ("hipCreateChannelDesc", "returns a plain value"),
    ("hipDeviceGraphMemTrim", "lowers only what is kept in reserve"),
    ("hipDevicePrimaryCtxReset", "does nothing"),
    ("hipGraphDestroyNode", "a node belongs to its graph"),
    ("hipGraphMemAllocNodeGetParams", "only reads"),
    ("hipGraphMemFreeNodeGetParams", "only reads"),
    ("hipGraphNodeFindInClone", "only reads"),
    ("hipGraphRemoveDependencies", "an edge belongs to its graph"),
    ("hipGraphicsResourceGetMappedPointer", "the pointer is borrowed"),
    ("hipIpcGetEventHandle", "gives a name, which needs no release"),
    ("hipMemGetAllocation", "only reads"),
    ("hipMemMapArrayAsync", "the runtime always refuses it"),
    ("hipMemPoolExportToShareableHandle", "gives a descriptor, which no HIP call closes"),
    ("hipMemPoolTrimTo", "lowers only what is kept in reserve"),
    ("hipMipmappedArrayGetMemoryRequirements", "only reads"),
    ("hipProfilerRegister", "sets a profiler's callback"),
    ("hipRegister", "the same"),
    ("hipRemove", "clears a profiler's callback"),
    ("hipTexRefGet", "only reads"),
    ("hipTexRefSetAddressMode", "sets how a texture is sampled"),
    ("hipTexRefSetMipmapFilterMode", "the same"),
    ("hipTexRefSetMipmapLevel", "the same"),
];

fn exports(library: &Path) -> BTreeSet<String> {
    let listed =
        Program::new("nm").args(["--dynamic", "--defined-only", "--format=posix"]).arg(library).bare();
    let names = listed.assert_code(0).stdout.lines().filter_map(|line| line.split([' ', '@']).next());
    names.map(String::from).collect()
}

fn needs_a_hook(name: &str) -> bool {
    // A C++ name goes on with its parameters' types.
    let function = name.split_once("PP").map_or(name, |(function, _)| function).to_lowercase();
    let function = function.replace("semaphores", "");
    VERBS.iter().any(|verb| function.contains(verb))
        && !EXCUSED.iter().any(|(start, _)| name.starts_with(start))
}

#[test]
fn each_creating_or_releasing_export_is_hooked_or_excused() {
    for hip in Runtime::all() {
        let names: Vec<_> = exports(&hip.library()).into_iter().filter(|name| needs_a_hook(name)).collect();
        assert!(names.len() > 80, "{names:?}");
        let outcome = scenario(hip, "hooked").stdin(names.join("\n")).flags(["--allow-no-hip"]).run();
        let (hooked, missed): (Vec<_>, Vec<_>) =
            outcome.stdout.lines().partition(|line| line.ends_with("/libhipleak.so"));
        assert_eq!((missed, hooked.len()), (Vec::new(), names.len()), "on {hip}");
        assert_eq!(outcome.report().assert_clean().process()["runtimes"][0]["unknown_calls"], json!([]));
    }
}

#[test]
fn the_report_names_such_exports_of_a_newer_runtime() {
    let Some(mock) = Runtime::mock() else { return };
    let outcome = scenario(mock, "interop fixed").run();
    let unknown = json!(["hipNoveltyCreate", "hipNoveltyDestroy"]);
    assert_eq!(outcome.report().process()["runtimes"][0]["unknown_calls"], unknown);
    outcome.assert_stderr_has("hipNoveltyCreate").assert_stderr_has("hipNoveltyDestroy");
}

/// Whatever a preloaded library exports takes the place of the program's own.
#[test]
fn the_library_exports_only_its_entry_points() {
    let start_up = ["__gmon_start__"];
    let libc = [
        "dlclose",
        "ioctl",
        "_exit",
        "_Exit",
        "quick_exit",
        "kill",
        "fflush",
        "vprintf",
        "vfprintf",
        "__vprintf_chk",
        "__vfprintf_chk",
        "setenv",
        "unsetenv",
        "pthread_create",
    ];
    let starters = "execl execle execlp execv execve execveat execvp execvpe fexecve popen posix_spawn posix_spawnp system";
    let libc: Vec<_> = libc.into_iter().chain(starters.split(' ')).collect();
    let api = [
        "check",
        "check_but",
        "end_warmup",
        "find_holders",
        "ignore",
        "block_alloc",
        "block_free",
        "arena_reset",
        "mark",
        "scope_begin",
        "scope_end",
    ];
    let plain = [&start_up[..], &libc].concat().into_iter().map(String::from);
    let expected = plain.chain(api.map(|name| format!("hipleak_v1_{name}")));
    assert_eq!(exports(&library_path()), expected.collect());
}
