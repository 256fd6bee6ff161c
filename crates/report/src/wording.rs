//! Numbers, lists and users' text, as every readable output writes them.

use std::borrow::Cow;

use crate::names;
use crate::{Frame, culprit_frame};

/// As in `512 B` or `66.6 MiB`.
pub fn bytes(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{bytes} B");
    }
    let (mut size, mut unit) = (bytes as f64, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"] {
        if size >= 1023.95 {
            (size, unit) = (size / 1024.0, larger);
        }
    }
    format!("{} {unit}", one_decimal(size))
}

/// As in `12 ms`, `4.5 s` or `3.2 h`.
pub fn duration(nanoseconds: u64) -> String {
    const UNITS: [(f64, &str); 6] =
        [(86_400e9, "d"), (3_600e9, "h"), (60e9, "min"), (1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let time = nanoseconds as f64;
    let (scale, unit) = UNITS.into_iter().find(|&(scale, _)| time >= scale).unwrap_or((1.0, "ns"));
    format!("{} {unit}", one_decimal(time / scale))
}

fn one_decimal(value: f64) -> String {
    format!("{value:.1}").trim_end_matches(".0").to_owned()
}

/// As in `1,234,567`.
pub fn number(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", number(thousands), value % 1000),
    }
}

/// As in `1 process` or `2,000 processes`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ries", number(count)),
        _ if noun.ends_with('s') => format!("{} {noun}es", number(count)),
        _ => format!("{} {noun}s", number(count)),
    }
}

/// As in `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Users' text, with all that a terminal would obey written as escapes.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A command as one would type it into a shell. It still needs [`escape`] for a terminal.
pub fn command_line<S: AsRef<str>>(words: &[S]) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// A path as a word of a command, which must not be taken for a flag.
pub fn path_word(path: &std::path::Path) -> String {
    let word = path.to_string_lossy();
    if word.starts_with('-') { format!("./{word}") } else { word.into_owned() }
}

/// Whether it is libc's first frame of a thread, whose name tells a user nothing.
pub fn is_thread_entry(frame: &Frame) -> bool {
    matches!(frame.function.as_deref(), Some("clone" | "clone3" | "start_thread"))
}

/// A frame's function, or else its module and offset.
pub fn frame_name(frame: &Frame) -> String {
    match (frame.function.as_deref(), frame.module_name(), frame.offset) {
        (Some(function), ..) => names::brief(function),
        (None, Some(module), Some(offset)) => format!("{module}+{offset:#x}"),
        (None, None, Some(address)) => format!("{address:#x}"),
        (None, module, None) => module.unwrap_or("??").to_owned(),
    }
}

/// A stack in a few words: its culprit, as in `upload at texture.cpp:41`.
pub fn site_name(stack: &[Frame]) -> String {
    let Some(frame) = culprit_frame(stack) else { return "an unknown place".to_owned() };
    let name = frame_name(frame);
    match (frame.file_name(), frame.line, frame.module_name()) {
        (Some(file), Some(line), _) => format!("{name} at {file}:{line}"),
        (Some(file), None, _) => format!("{name} in {file}"),
        (None, _, Some(module)) if frame.function.is_some() => format!("{name} in {module}"),
        _ => name,
    }
}
