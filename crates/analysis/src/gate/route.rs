//! The way by which a finding was made, in names that every build agrees on. Baselines and generated
//! rules keep its start, and match the findings whose routes start so.

use hipleak_report::{Frame, NAMES_IN_ID, culprit, named_culprit, own_frames};

use crate::library_entry::{Entries, Entry};

/// Each program has its own of these.
const ENTRY_POINTS: [&str; 4] = ["main", "MAIN__", "<module>", "TestBody"];
/// What GoogleTest, Catch2 and doctest call a test's function.
const TEST_BODIES: [&str; 4] = ["TestBody", "CATCH2_INTERNAL_TEST", "C_A_T_C_H_T_E_S_T", "DOCTEST_ANON_FUNC"];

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
    pub fn telling_length(&self) -> usize {
        self.length_to(culprit).max(NAMES_IN_ID).min(self.own.len())
    }

    /// The same for a baseline, past all that a name or the run shows to be a wrapper. A test that
    /// only reaches the culprit is left out, since the next test may reach it too.
    pub fn accepted_length(&self) -> usize {
        let to_culprit = self.length_to(culprit).max(self.length_to(named_culprit));
        let length = to_culprit.max(NAMES_IN_ID).min(self.own.len());
        match &self.own[..length] {
            [.., (_, tested), (_, test)] if to_culprit < length && is_test_of(test, tested) => length - 1,
            _ => length,
        }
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

/// A helper that is local to the test's file may share its name with another file's.
fn is_test_of(test: &Frame, tested: &Frame) -> bool {
    let name = test.stable_name();
    let is_test = if test.interpreted {
        name.starts_with("test")
    } else {
        TEST_BODIES.iter().any(|body| name.contains(body))
    };
    is_test && (tested.file != test.file || !tested.internal && !tested.interpreted)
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
