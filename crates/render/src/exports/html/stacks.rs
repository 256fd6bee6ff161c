//! Stores each frame and each stack once, since thousands of sites share most of theirs.

use std::collections::HashMap;

use hipleak_report::wording::{escape, frame_name, is_thread_entry};
use hipleak_report::{Frame, culprit};
use serde::Serialize;

use super::sources::{Excerpts, SourceFiles};

#[derive(Serialize)]
pub struct Site {
    call: Option<String>,
    stack: usize,
    culprit: usize,
}

#[derive(Serialize)]
pub struct Tables {
    frames: Vec<ShownFrame>,
    stacks: Vec<Vec<usize>>,
    files: Vec<Excerpts>,
}

#[derive(Serialize)]
struct ShownFrame {
    name: String,
    /// Only where it says more than the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
    /// The source file, or else the module.
    file: Option<usize>,
    line: Option<u32>,
    origin: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thread_entry: bool,
}

pub struct StackTable<'a> {
    sources: SourceFiles<'a>,
    frame_numbers: HashMap<Frame, usize>,
    frames: Vec<ShownFrame>,
    stack_numbers: HashMap<Vec<usize>, usize>,
    stacks: Vec<Vec<usize>>,
}

impl<'a> StackTable<'a> {
    pub fn new(sources: SourceFiles<'a>) -> StackTable<'a> {
        let (frame_numbers, stack_numbers) = Default::default();
        StackTable { sources, frame_numbers, frames: Vec::new(), stack_numbers, stacks: Vec::new() }
    }

    pub fn site(&mut self, call: Option<&str>, stack: &'a [Frame]) -> Site {
        Site {
            call: call.map(|call| escape(call).into_owned()),
            stack: self.number(stack),
            culprit: culprit(stack).unwrap_or(0),
        }
    }

    fn number(&mut self, stack: &'a [Frame]) -> usize {
        let frames = stack.iter().map(|frame| self.frame_number(frame)).collect();
        *self.stack_numbers.entry(frames).or_insert_with_key(|frames| {
            self.stacks.push(frames.clone());
            self.stacks.len() - 1
        })
    }

    fn frame_number(&mut self, frame: &'a Frame) -> usize {
        *self.frame_numbers.entry(Frame { wrapper: false, ..frame.clone() }).or_insert_with(|| {
            let name = frame_name(frame);
            let signature = frame.signature.as_deref().or(frame.function.as_deref());
            self.frames.push(ShownFrame {
                signature: signature.filter(|&full| full != name).map(|full| escape(full).into_owned()),
                name: escape(&name).into_owned(),
                file: self.sources.file_of(frame),
                line: frame.line.filter(|_| frame.file.is_some()),
                origin: match (frame.library, frame.interpreted) {
                    (true, _) => "library",
                    (false, true) => "python",
                    (false, false) => "own",
                },
                note: [
                    (frame.inlined, "inlined"),
                    (frame.tail_call, "tail call"),
                    (frame.started_thread, "started the thread"),
                ]
                .into_iter()
                .find_map(|(applies, note)| applies.then_some(note)),
                thread_entry: is_thread_entry(frame),
            });
            self.frames.len() - 1
        })
    }

    pub fn into_tables(self) -> Tables {
        Tables { frames: self.frames, stacks: self.stacks, files: self.sources.read() }
    }
}
