//! The way by which a finding was made, in names that every build agrees on. Baselines and generated
//! rules keep its start, and match the findings whose routes start so.

use hipleak_report::{Frame, NAMES_IN_ID, own_frames};

use crate::library_entry::{Entries, Entry};

/// Each program has its own of these.
const ENTRY_POINTS: [&str; 4] = ["main", "MAIN__", "<module>", "TestBody"];

pub struct Route<'a> {
    /// The library's function that the user's code called.
    pub entry: Option<String>,
    /// The user's functions from there outward.
    pub own: Vec<(String, &'a Frame)>,
    outside: &'a [Frame],
}

impl<'a> Route<'a> {
    pub fn of(stack: &'a [Frame], entries: &mut Entries) -> Route<'a> {
        let entry = entries.of(stack).filter(|&entry| is_a_librarys(entry, stack)).map(|entry| entry.depth);
        let outside = &stack[entry.map_or(0, |depth| depth + 1)..];
        Route { entry: entry.map(|depth| entry_name(&stack[depth])), own: own_frames(outside), outside }
    }

    /// How many of the user's functions tell it from others: those of an id, and on to the culprit.
    pub fn telling_length(&self, culprit: fn(&[Frame]) -> Option<usize>) -> usize {
        self.length_to(culprit).max(NAMES_IN_ID).min(self.own.len())
    }

    /// Whether the culprit's name says nothing without its file or program.
    pub fn ends_at_entry_point(&self, culprit: fn(&[Frame]) -> Option<usize>) -> bool {
        self.length_to(culprit) >= self.own.len()
            && self.own.last().is_some_and(|(name, _)| ENTRY_POINTS.contains(&name.as_str()))
    }

    /// The entry, and so many of the user's functions.
    pub fn names(&self, length: usize) -> impl Iterator<Item = &str> {
        self.entry.iter().chain(self.own.iter().take(length).map(|(name, _)| name)).map(String::as_str)
    }

    fn length_to(&self, culprit: fn(&[Frame]) -> Option<usize>) -> usize {
        culprit(self.outside).map_or(0, |depth| own_frames(&self.outside[..=depth]).len())
    }
}

/// A header's functions and an interpreter's come and go from build to build.
fn is_a_librarys(entry: Entry, stack: &[Frame]) -> bool {
    let frame = &stack[entry.depth];
    let caller = stack[entry.depth..].iter().find(|frame| !frame.library);
    let is_export = caller.is_some_and(|caller| !caller.interpreted && caller.module != frame.module);
    entry.creates() || frame.library && (entry.known.is_some() || is_export)
}

/// Without a function, it is the library's name without its version.
fn entry_name(frame: &Frame) -> String {
    let name = frame.stable_name();
    match name.split_once(".so.") {
        Some((library, _)) if frame.function.is_none() => format!("{library}.so"),
        _ => name,
    }
}
