//! A stack, with each run of library frames folded into one line.

use std::{io, slice};

use hipleak_report::wording::is_thread_entry;
use hipleak_report::{Frame, culprit, site_key};

use super::page::{FAINT, PLAIN, Page};
use super::{counted, frame_name, listed};

const MAX_LINES: usize = 10;
/// Where no frame has a name, more offsets tell no more.
const MAX_NAMELESS_LINES: usize = 3;
const MIN_SHARED: usize = 2;
/// A longer name pushes only its own location to the right.
const MAX_ALIGNED: usize = 40;

enum Row<'a> {
    Frame(&'a Frame),
    Folded(&'a [Frame]),
}

/// Writes a stack that stands below another, without the long runs of frames that they share at
/// either end. What is left is where the two differ.
pub fn write_below(
    stack: &[Frame],
    above: &[Frame],
    indent: usize,
    all: bool,
    page: &mut Page,
) -> io::Result<()> {
    let same =
        |(one, other): &(&Frame, &Frame)| site_key(slice::from_ref(one)) == site_key(slice::from_ref(other));
    let head = culprit(stack).unwrap_or(0) + 1;
    let worth_folding = |frames: usize| if all || frames < MIN_SHARED { 0 } else { frames };
    let outer = stack.iter().skip(head).rev().zip(above.iter().rev()).take_while(same).count();
    let (stack, outer) = stack.split_at(stack.len() - worth_folding(outer));
    // The last shared inner frame stays, to say what the first different one calls.
    let inner = stack.iter().zip(above).take_while(same).count().saturating_sub(1);
    let (inner, stack) = stack.split_at(worth_folding(inner));
    if !inner.is_empty() {
        page.styled(indent, &[(FAINT, &format!("… {} as above", counted(inner.len() as u64, "frame")))])?;
    }
    write(stack, indent, all, page)?;
    if !outer.is_empty() {
        page.styled(indent, &[(FAINT, "… called as above")])?;
    }
    Ok(())
}

/// With `all`, nothing is folded or left out.
pub fn write(stack: &[Frame], indent: usize, all: bool, page: &mut Page) -> io::Result<()> {
    if stack.is_empty() {
        return page.styled(indent, &[(FAINT, "(no stack was recorded)")]);
    }
    let fold = !all && stack.iter().any(|frame| !frame.library);
    let runs = stack.chunk_by(|inner, outer| fold && inner.library && outer.library);
    let rows: Vec<_> =
        runs.map(|run| if let [frame] = run { Row::Frame(frame) } else { Row::Folded(run) }).collect();
    let inner =
        stack[..culprit(stack).unwrap_or(0)].chunk_by(|inner, outer| fold && inner.library && outer.library);
    let is_nameless = stack.iter().all(|frame| frame.function.is_none());
    let limit = if is_nameless { MAX_NAMELESS_LINES } else { MAX_LINES }.max(inner.count() + 2);
    let (shown, hidden) = rows.split_at(if all || rows.len() <= limit + 1 { rows.len() } else { limit });
    let widths = shown.iter().filter_map(|row| match row {
        Row::Frame(frame) => Some(frame_name(frame).chars().count()),
        Row::Folded(_) => None,
    });
    let width = widths.filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0);
    for row in shown {
        match row {
            Row::Frame(frame) => {
                let line = format!("{:width$}  {}", frame_name(frame), location(frame));
                page.styled(
                    indent,
                    &[(if frame.library || frame.wrapper { FAINT } else { PLAIN }, line.trim_end())],
                )?;
            }
            Row::Folded(run) => page.styled(indent, &[(FAINT, &folded(run))])?,
        }
    }
    let frames = hidden.iter().map(|row| if let Row::Folded(run) = row { run.len() } else { 1 });
    match frames.sum::<usize>() {
        0 => Ok(()),
        more => page.styled(indent, &[(FAINT, &format!("… {}", counted(more as u64, "more frame")))]),
    }
}

fn location(frame: &Frame) -> String {
    let place = match (&frame.file, frame.line, &frame.module, frame.offset) {
        (Some(file), Some(line), ..) => format!("{file}:{line}"),
        (Some(file), None, ..) => file.to_string(),
        (None, _, Some(module), Some(offset)) if frame.function.is_some() => format!("{module}+{offset:#x}"),
        (None, _, Some(module), _) => module.to_string(),
        (None, _, None, _) if frame.interpreted => String::new(),
        (None, _, None, _) => "(generated code)".to_owned(),
    };
    match (frame.inlined, frame.tail_call) {
        (true, _) => place + " (inlined)",
        (_, true) => place + " (tail call)",
        _ if frame.started_thread => place + " (started the thread)",
        _ => place,
    }
}

/// Names the outermost function, since that is the one that the user's code called.
fn folded(run: &[Frame]) -> String {
    let mut origins: Vec<&str> = Vec::new();
    for origin in run.iter().rev().filter_map(origin) {
        if origins.len() < 3 && !origins.contains(&origin) {
            origins.push(origin);
        }
    }
    let entry =
        run.iter().rev().find(|frame| frame.function.as_deref().is_some_and(|name| !name.starts_with("__")));
    let entry = match entry {
        Some(frame) if is_thread_entry(frame) => " on another thread".to_owned(),
        Some(frame) => format!(" under {}", frame_name(frame)),
        None => String::new(),
    };
    let origins = listed(origins.into_iter().map(str::to_owned));
    format!("… {}{entry}, in {origins}", counted(run.len() as u64, "library frame"))
}

/// Header code is in the user's own module, so there the file says more.
fn origin(frame: &Frame) -> Option<&str> {
    let shared_library = frame.module_name().filter(|name| name.contains(".so"));
    let shared_library = shared_library.map(|name| name.split(".cpython-").next().unwrap_or(name));
    package(frame).or(shared_library).or(frame.file_name()).or(frame.module_name())
}

/// A Python user knows `cupy`, and not its modules `core` and `memory`.
fn package(frame: &Frame) -> Option<&str> {
    let path = if frame.interpreted { &frame.file } else { &frame.module }.as_deref()?;
    Some(path.rsplit_once("-packages/")?.1.split_once('/')?.0)
}
