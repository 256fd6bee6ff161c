//! Tells the exports of a newer runtime that may create or release what we do not track.

const TELLING_WORDS: [&str; 21] = [
    "Alloc",
    "Bind",
    "Clone",
    "Close",
    "Create",
    "Destroy",
    "Free",
    "Import",
    "Instantiate",
    "Load",
    "Malloc",
    "Map",
    "Open",
    "Register",
    "Release",
    "Reserve",
    "Retain",
    "Unbind",
    "Unload",
    "Unmap",
    "Unregister",
];

/// Names that have such a word and need no hook, with the reason.
pub const EXCUSED: [(&str, &str); 10] = [
    ("hipCreateChannelDesc", "returns a plain value"),
    ("hipGraphDestroyNode", "a node belongs to its graph"),
    ("hipGraphMemAllocNodeGetParams", "only reads"),
    ("hipGraphMemFreeNodeGetParams", "only reads"),
    ("hipGraphNodeFindInClone", "only reads"),
    ("hipMemMapArrayAsync", "the runtime always refuses it"),
    ("hipProfilerRegisterChunkCallbackExt", "sets a profiler's callback"),
    ("hipRegisterActivityCallback", "sets a profiler's callback"),
    ("hipRegisterApiCallback", "sets a profiler's callback"),
    ("hipRegisterTracerCallback", "sets a profiler's callback"),
];

/// `export` is not hooked.
pub fn is_suspect(export: &str) -> bool {
    let name = plain_name(export);
    let has_word = |word: &&str| {
        name.match_indices(word).any(|(at, _)| !name[at + word.len()..].starts_with(char::is_lowercase))
    };
    name.starts_with("hip")
        && TELLING_WORDS.iter().any(has_word)
        && EXCUSED.iter().all(|(excused, _)| *excused != name)
}

/// The function's name in an export, which old runtimes give some calls in C++ form.
pub fn plain_name(export: &str) -> &str {
    let demangled = export.strip_prefix("_Z").and_then(|rest| {
        let (length, rest) = rest.split_at(rest.find(|character: char| !character.is_ascii_digit())?);
        rest.get(..length.parse().ok()?)
    });
    demangled.unwrap_or(export)
}
