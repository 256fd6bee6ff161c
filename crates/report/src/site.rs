//! What makes two stacks one site, and two findings one `id`.

use std::hash::{Hash, Hasher};

use hipleak_recording::kind::Kind;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::names;
use crate::{FindingType, Frame};

pub const NAMES_IN_ID: usize = 3;
const LAMBDA: &str = "operator()";

/// Equal for stacks with the same functions, files and lines. It is for merging, and never stored.
pub fn site_key(stack: &[Frame]) -> u64 {
    let mut hasher = Xxh3Default::new();
    for frame in stack {
        (&frame.function, &frame.file, frame.line).hash(&mut hasher);
        if let (None, Some(module)) = (&frame.function, &frame.module) {
            (module, frame.offset).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// Baselines store it, so what it hashes must never change.
pub fn finding_id(finding_type: FindingType, kind: Kind, call: Option<&str>, stack: &[Frame]) -> String {
    id_of_names(finding_type, kind, call, id_frames(stack).iter().map(|(name, _)| name.as_str()))
}

/// The same for any names, innermost first.
pub fn id_of_names<'a>(
    finding_type: FindingType,
    kind: Kind,
    call: Option<&str>,
    names: impl Iterator<Item = &'a str>,
) -> String {
    let finding_type = if finding_type == FindingType::Held { FindingType::Leak } else { finding_type };
    let text =
        format!("{finding_type}\n{kind}\n{}\n{}", call.unwrap_or_default(), Vec::from_iter(names).join("\n"));
    format!("{:012x}", xxh3_64(text.as_bytes()) >> 16)
}

/// Whether the text is written as [`finding_id`] writes one.
pub fn is_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The names that an `id` hashes, innermost first, each with its frame.
pub fn id_frames(stack: &[Frame]) -> Vec<(String, &Frame)> {
    let stack = &stack[..stack.iter().position(|frame| frame.started_thread).unwrap_or(stack.len())];
    stable_frames(stack, |frame| !frame.library || frame.was_own, NAMES_IN_ID)
}

/// All of the user's functions up to their thread's start, or the test runner, which may be built in any way.
pub fn own_frames(stack: &[Frame]) -> Vec<(String, &Frame)> {
    let first = stack.iter().position(|frame| !frame.library).unwrap_or(0);
    let is_beyond = |frame: &Frame| frame.is_test_runner() || frame.started_thread;
    let tested = stack.iter().skip(first + 1).position(is_beyond).map(|more| first + 1 + more);
    stable_frames(&stack[..tested.unwrap_or(stack.len())], |frame| !frame.library, usize::MAX)
}

fn stable_frames(stack: &[Frame], is_own: fn(&Frame) -> bool, limit: usize) -> Vec<(String, &Frame)> {
    let has_own_code = stack.iter().any(is_own);
    let mut names: Vec<(String, &Frame)> = Vec::new();
    for frame in stack.iter().filter(|frame| !(has_own_code && !is_own(frame) || is_generated(frame))) {
        let name = frame.stable_name();
        // A function stands twice in a row where gcc split it, and once where a loop replaced its
        // recursion.
        if names.last().is_none_or(|(last, _)| *last != name) {
            names.push((name, frame));
        }
        if names.len() == limit {
            break;
        }
    }
    // A thread's lambda has no caller to tell it from every other.
    if let [(name, frame)] = &mut names[..]
        && name == LAMBDA
        && let Some(file) = frame.file_name()
    {
        *name = format!("{LAMBDA} in {file}");
    }
    names
}

/// Functions that a compiler makes up, and names or leaves out as it likes.
fn is_generated(frame: &Frame) -> bool {
    const PREFIXES: [&str; 5] = [
        "_GLOBAL__",
        "__static_initialization_and_destruction",
        "__cxx_global_",
        "__tls_init",
        ".omp_outlined",
    ];
    const COMPREHENSIONS: [&str; 3] = ["<listcomp>", "<dictcomp>", "<setcomp>"];
    frame.function.as_deref().is_some_and(|name| {
        PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || COMPREHENSIONS.iter().any(|suffix| name.ends_with(suffix))
            || name == "_FUN"
            || name.ends_with("::_FUN")
            || name.ends_with("::__invoke")
    })
}

impl Frame {
    /// What every build calls it.
    pub fn stable_name(&self) -> String {
        match self.function.as_deref() {
            Some(function) if self.interpreted => function.rsplit('.').next().unwrap_or(function).to_owned(),
            Some(function) => names::stable(function, self.internal),
            None => self.module_name().unwrap_or_default().to_owned(),
        }
    }

    /// The module's file name, without its folder.
    pub fn module_name(&self) -> Option<&str> {
        self.module.as_deref()?.rsplit('/').next()
    }

    /// The source file's name, without its folder.
    pub fn file_name(&self) -> Option<&str> {
        self.file.as_deref()?.rsplit('/').next()
    }
}
