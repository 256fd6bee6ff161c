//! Folded stacks, for flame graph tools: `outermost;…;innermost;call WEIGHT`, one site a line.

use std::collections::BTreeMap;
use std::io::{self, Write};

use hipleak_report::wording::{escape, frame_name};
use hipleak_report::{Frame, Report};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Weight {
    /// The bytes that were never given back
    #[default]
    Leaked,
    /// The bytes that were live at each device's peak
    Peak,
    /// The number of handles that were never given back
    Count,
}

/// With `all`, suppressed and known findings count too.
pub fn write(report: &Report, weight: Weight, all: bool, out: &mut impl Write) -> io::Result<()> {
    let mut lines = BTreeMap::<String, u64>::new();
    let mut add = |stack: &[Frame], leaf: &str, amount: u64| {
        let names = stack.iter().rev().map(label).chain([leaf.to_owned()]);
        // The format has no escape for its separator.
        let names: Vec<_> = names.map(|name| escape(&name).replace(';', ",")).collect();
        let total = lines.entry(names.join(";")).or_default();
        *total = total.saturating_add(amount);
    };
    let leaf = |call: &Option<String>| call.clone().unwrap_or_else(|| "[unknown call]".to_owned());
    if weight == Weight::Peak {
        for device in report.processes.iter().flat_map(|process| &process.devices) {
            let mut rest = device.peak_bytes;
            for holder in &device.peak_holders {
                add(&holder.stack, &leaf(&holder.call), holder.bytes);
                rest = rest.saturating_sub(holder.bytes);
            }
            add(&[], "[other sites]", rest);
        }
    } else {
        for finding in
            report.findings.iter().filter(|finding| finding.is_lost() && (all || finding.is_open()))
        {
            for part in finding.leaves() {
                add(
                    &part.stack,
                    &leaf(&part.call),
                    if weight == Weight::Count { part.count } else { part.bytes },
                );
            }
        }
    }
    lines
        .iter()
        .filter(|(_, total)| **total > 0)
        .try_for_each(|(stack, total)| writeln!(out, "{stack} {total}"))
}

fn label(frame: &Frame) -> String {
    match (frame.file_name(), frame.line) {
        (Some(file), Some(line)) => format!("{} ({file}:{line})", frame_name(frame)),
        _ => frame_name(frame),
    }
}
