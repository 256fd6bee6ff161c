//! The text report. Each section is a file, and a line of [`SECTIONS`].

mod accounting;
mod allocators;
mod findings;
mod gaps;
mod gate;
mod heading;
mod keepers;
mod occurrences;
pub mod page;
mod pools;
pub mod stack;
mod summary;
mod usage;

use std::io;

pub use accounting::describe_scratch;
pub use findings::{missing_lines, related_heading};
pub use gaps::condensed;
pub use gate::exceeded_peak;
use hipleak_report::wording::{
    bytes, command_line, counted, duration, escape, frame_name, listed, number, site_name,
};
pub use keepers::command_for_finding as holders_command;
use page::Page;
pub use summary::{verdict_details, verdict_word};
pub use usage::describe as describe_failure;

use hipleak_report::{Finding, Report};

#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    /// Every finding and every frame, and not only the first ones.
    pub all: bool,
    pub color: bool,
    /// The command that reports on the same recordings, such as `hipleak report out/1`. The last
    /// line adds the flags that are worth running next. None where nothing was kept.
    pub report_command: Option<String>,
}

/// A table about less memory than this explains nothing, and is left to `--all`.
const TELLING_BYTES: u64 = 64 << 20;

/// A section with nothing to say writes nothing.
type Section = fn(&Report, &TextOptions, &mut Page) -> io::Result<()>;

/// The verdict comes last, where a terminal or a CI log leaves the reader.
const SECTIONS: &[Section] = &[
    findings::write,
    usage::write_failures,
    usage::write_peaks,
    allocators::write,
    accounting::write,
    pools::write,
    gate::write,
    gaps::write,
    summary::write,
];

pub fn to_string(report: &Report, options: &TextOptions) -> String {
    page::to_string(options.color, |page| {
        SECTIONS.iter().try_for_each(|section| section(report, options, page))
    })
}

/// Findings with one `id`, with every frame, for a format that carries text.
pub fn findings_in_full(group: &[&Finding], report: &Report) -> String {
    const MAX_SITES: usize = 20;
    page::to_string(false, |page| {
        heading::Headings::default().write("", group, page)?;
        findings::write_group(group, MAX_SITES, report, true, page)
    })
}

/// Colour is for terminals, unless the user has turned it off.
pub fn wants_color(is_terminal: bool) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    is_terminal && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}
