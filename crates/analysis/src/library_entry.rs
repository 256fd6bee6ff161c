//! The call by which a stack enters a library.

use std::sync::Arc;

use hipleak_report::Frame;
use rustc_hash::FxHashMap;

use crate::libraries::{LIBRARIES, Library, Object};

#[derive(Clone, Copy)]
pub struct Entry {
    /// The position in the stack of the library's function.
    pub depth: usize,
    pub known: Option<KnownCall>,
}

/// A call that a library's file lists.
#[derive(Clone, Copy)]
pub struct KnownCall {
    pub library: &'static Library,
    pub object: &'static Object,
    /// Or else it adds to an object that exists.
    pub creates: bool,
}

impl Entry {
    pub fn creates(self) -> bool {
        self.known.is_some_and(|known| known.creates)
    }

    pub fn is_for_same_kind(self, other: Entry) -> bool {
        self.known.zip(other.known).is_some_and(|(one, other)| std::ptr::eq(one.object, other.object))
    }
}

/// Looks each function up once.
#[derive(Default)]
pub struct Entries(FxHashMap<Arc<str>, Option<KnownCall>>);

impl Entries {
    pub fn of(&mut self, stack: &[Frame]) -> Option<Entry> {
        let own = stack.iter().position(|frame| !frame.library);
        // Such as `std::make_unique`, between the user's line and the library.
        let is_header = |frame: &Frame| {
            frame.library
                && own.is_some_and(|own| frame.module.is_some() && frame.module == stack[own].module)
        };
        let is_the_users_call = |depth: usize| {
            own.is_none()
                || stack[depth + 1..]
                    .iter()
                    .find(|frame| !is_header(frame))
                    .is_some_and(|frame| !frame.library)
        };
        let entries: Vec<_> =
            (0..stack.len()).rev().map(|depth| Entry { depth, known: self.known(&stack[depth]) }).collect();
        // A known library may also be the user's own build.
        let creation = entries.iter().find(|entry| entry.creates() && is_the_users_call(entry.depth));
        let inside = || entries.iter().filter(|entry| own.is_some_and(|own| entry.depth < own));
        let boundary = || inside().find(|entry| !is_header(&stack[entry.depth])).or_else(|| inside().next());
        let is_export =
            |depth: usize| stack.get(depth + 1).is_some_and(|caller| caller.module != stack[depth].module);
        let later = || entries.iter().find(|entry| entry.known.is_some() && is_export(entry.depth));
        let entry = *creation.or_else(boundary).or_else(later)?;
        Some(Entry { known: entry.known.or_else(|| known_by_module(&stack[entry.depth])), ..entry })
    }

    fn known(&mut self, frame: &Frame) -> Option<KnownCall> {
        *self.0.entry(frame.function.clone()?).or_insert_with_key(|function| {
            let find = |creates| {
                let objects = LIBRARIES.iter().flat_map(|library| {
                    library.objects.iter().map(move |object| KnownCall { library, object, creates })
                });
                objects.into_iter().find(|KnownCall { object, .. }| {
                    if creates { &object.create } else { &object.later }.has(function)
                })
            };
            find(true).or_else(|| find(false))
        })
    }
}

pub fn unknown_advice(entry: &str) -> String {
    format!(
        "{entry} made this for your code. Release what that call gave you, with the library's own \
         function. If the library keeps it as a cache, --format suppressions writes a rule for it."
    )
}

fn known_by_module(frame: &Frame) -> Option<KnownCall> {
    let file = frame.module_name().filter(|_| frame.function.is_none())?;
    LIBRARIES.iter().find_map(|library| {
        let is_its = |object: &&Object| object.module.as_ref().is_some_and(|start| file.starts_with(start));
        Some(KnownCall { library, object: library.objects.iter().find(is_its)?, creates: false })
    })
}
