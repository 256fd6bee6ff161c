//! The HTML report: one file that holds its style, its script and its data, and fetches nothing.

mod chain;
mod data;
mod devices;
mod sources;
mod stacks;
mod verdict;

use std::io::{self, Write};

use crate::text::{self, TextOptions};
use quick_xml::escape::partial_escape;

use hipleak_report::Report;
use hipleak_symbols::SymbolOptions;

/// They share one scope, and the last one starts the page.
const SCRIPTS: &[&str] = &[
    include_str!("script/format.js"),
    include_str!("script/elements.js"),
    include_str!("script/address.js"),
    include_str!("script/stack.js"),
    include_str!("script/devices.js"),
    include_str!("script/climb.js"),
    include_str!("script/verdict.js"),
    include_str!("script/plot.js"),
    include_str!("script/legend.js"),
    include_str!("script/chart.js"),
    include_str!("script/failures.js"),
    include_str!("script/details.js"),
    include_str!("script/findings.js"),
    include_str!("script/tests.js"),
    include_str!("script/flame.js"),
    include_str!("script/holds.js"),
    include_str!("script/accounts.js"),
    include_str!("script/main.js"),
];

/// `source` says where to find the lines of source code. Without it, the page has none.
pub fn write(
    report: &Report,
    all: bool,
    source: Option<&SymbolOptions>,
    out: &mut impl Write,
) -> io::Result<()> {
    // The text stands in wherever scripts are blocked, as some CI servers do for artifacts.
    let text = text::to_string(report, &TextOptions { all, ..TextOptions::default() });
    let data = data::of(report, source);
    let (title, tone) = verdict::heading(report);
    write!(
        out,
        include_str!("page.html"),
        title = title,
        tone = tone,
        details = partial_escape(text::verdict_details(report)),
        command = partial_escape(verdict::commands(report).into_iter().next().unwrap_or_default()),
        version = env!("CARGO_PKG_VERSION"),
        style = include_str!("style.css"),
        text = partial_escape(text),
        // Only a `<` can end a script element, and in JSON it occurs only inside strings.
        data = serde_json::to_string(&data)?.replace('<', "\\u003c"),
        script = SCRIPTS.concat(),
    )
}
