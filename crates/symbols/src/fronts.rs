//! Folds the frames of an API through which a program reached the runtime, as `hipMalloc` and
//! `cudaMalloc` lead to NVIDIA's driver. To the user, the outermost of them is the call.

use hipleak_recording::{Front, Recording};
use hipleak_report::Frame;

/// Where a stack entered the outermost front.
pub struct Entry<'a> {
    front: &'a Front,
    /// None where that function ended in a jump, and left no frame.
    name: Option<String>,
}

impl Entry<'_> {
    pub fn call<'a>(&'a self, recorded: &'a str) -> &'a str {
        match &self.name {
            Some(name) if !self.front.has_call(recorded) => name,
            _ => self.front.translate(recorded),
        }
    }
}

pub fn fold<'a>(frames: &mut Vec<Frame>, recording: &'a Recording) -> Option<Entry<'a>> {
    let fronts = || recording.apis.values().flat_map(|api| &api.fronts);
    let (mut entry, mut folded) = (None::<Entry>, 0);
    for (depth, frame) in frames.iter().enumerate() {
        let inner = entry.as_ref().filter(|entry| entry.name.is_some());
        if let Some(front) = fronts().find(|front| is_call(frame, front, entry.as_ref())) {
            entry = Some(Entry { front, name: plain_name(frame).map(str::to_owned) });
        } else if let Some(front) = fronts().find(|front| is_internal(frame, front)) {
            entry = Some(Entry { front, name: None });
        } else if frame.function.is_none() && !frame.library && inner.is_none() {
            // A static build may have lost the names of its inner functions.
            continue;
        } else {
            break;
        }
        folded = depth + 1;
    }
    frames.drain(..folded);
    entry
}

/// Without a template's arguments.
fn plain_name(frame: &Frame) -> Option<&str> {
    frame.function.as_deref()?.split('<').next()
}

fn is_internal(frame: &Frame, front: &Front) -> bool {
    let is_named_so = |name: &str| front.internals.iter().any(|start| name.starts_with(start));
    frame.module.as_deref().is_some_and(|module| front.is_library(module))
        || frame.function.as_deref().is_some_and(is_named_so)
}

/// A program's own functions may be named like a front's.
fn is_call(frame: &Frame, front: &Front, inner: Option<&Entry>) -> bool {
    let Some(name) = plain_name(frame).filter(|name| front.has_call(name)) else { return false };
    if let Some(file) = frame.file.as_deref() {
        return front.headers.iter().any(|header| file.ends_with(header));
    }
    let passes_on = |inner: &Entry| match &inner.name {
        Some(inner_name) => inner_name.strip_prefix(&inner.front.prefix) == name.strip_prefix(&front.prefix),
        None => inner.front.prefix == front.prefix && !frame.internal && frame.signature.is_none(),
    };
    is_internal(frame, front) || front.is_known_call(name) || inner.is_some_and(passes_on)
}
