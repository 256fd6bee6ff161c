//! What an export's name tells.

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

/// Whether a name in camel case says that its call creates or releases something.
pub fn has_telling_word(name: &str) -> bool {
    let has_word = |word: &&str| {
        name.match_indices(word).any(|(at, _)| !name[at + word.len()..].starts_with(char::is_lowercase))
    };
    TELLING_WORDS.iter().any(has_word)
}

/// The function's name in an export, which may be in C++ form.
pub fn demangled(export: &str) -> &str {
    let demangled = export.strip_prefix("_Z").and_then(|rest| {
        let (length, rest) = rest.split_at(rest.find(|character: char| !character.is_ascii_digit())?);
        rest.get(..length.parse().ok()?)
    });
    demangled.unwrap_or(export)
}
