//! The frame that a person would open first: past libraries, and past the program's own wrappers.

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serializer};

use crate::{Frame, Stack};

/// Its index. None for an empty stack.
pub fn culprit(stack: &[Frame]) -> Option<usize> {
    first_past(stack, |frame| frame.wrapper)
}

/// The same by names alone, and so whatever else the run did.
pub fn named_culprit(stack: &[Frame]) -> Option<usize> {
    first_past(stack, Frame::is_named_as_wrapper)
}

/// The stack from its culprit outward.
pub fn from_culprit(stack: &[Frame]) -> &[Frame] {
    &stack[culprit(stack).unwrap_or(0)..]
}

pub fn culprit_frame(stack: &[Frame]) -> Option<&Frame> {
    from_culprit(stack).first()
}

fn first_past(stack: &[Frame], is_wrapper: fn(&Frame) -> bool) -> Option<usize> {
    let last = stack.len().checked_sub(1)?;
    let first =
        |fits: &dyn Fn(&Frame) -> bool| stack.iter().position(|frame| fits(frame) && !is_wrapper(frame));
    let tells = |frame: &Frame| {
        frame.function.as_deref().is_some_and(|name| !name.starts_with("std::")) && !frame.is_test_runner()
    };
    // In an installed program, all is a library's, and a name says more than an offset.
    let found = first(&|frame| !frame.library)
        .or_else(|| stack.iter().position(|frame| !frame.library))
        .or_else(|| first(&|frame| frame.interpreted && tells(frame)))
        .or_else(|| first(&tells));
    found.or_else(|| Some(stack.iter().rposition(is_wrapper).map_or(0, |wrapper| last.min(wrapper + 1))))
}

/// For a flattened field: JSON has the `culprit` beside its `stack`, from which it follows.
pub(crate) fn serialize<S: Serializer>(stack: &Stack, out: S) -> Result<S::Ok, S::Error> {
    let mut fields = out.serialize_map(Some(2))?;
    fields.serialize_entry("culprit", &culprit(stack))?;
    fields.serialize_entry("stack", stack)?;
    fields.end()
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(fields: D) -> Result<Stack, D::Error> {
    #[derive(Deserialize)]
    struct Fields {
        #[serde(default)]
        stack: Stack,
    }
    Ok(Fields::deserialize(fields)?.stack)
}
