//! Folded stacks, for flame graph tools: `outermost;…;innermost;call WEIGHT`, one site a line.

use std::collections::BTreeMap;
use std::io::{self, Write};

use hipleak_analysis::breakdown::StackShare;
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
    let shares: Vec<_> = if weight == Weight::Peak {
        report.processes.iter().flat_map(|process| &process.devices).flat_map(StackShare::at_peak).collect()
    } else {
        let findings = report.findings.iter().filter(|finding| all || finding.is_open());
        findings.flat_map(StackShare::lost).collect()
    };
    let mut lines = BTreeMap::<String, u64>::new();
    for share in shares {
        let leaf = share.call.unwrap_or(if share.is_rest { "[other sites]" } else { "[unknown call]" });
        let names = share.stack.iter().rev().map(label).chain([leaf.to_owned()]);
        // The format has no escape for its separator.
        let names: Vec<_> = names.map(|name| escape(&name).replace(';', ",")).collect();
        let total = lines.entry(names.join(";")).or_default();
        *total = total.saturating_add(if weight == Weight::Count { share.count } else { share.bytes });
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
