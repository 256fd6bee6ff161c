//! The JSON report, which is both an output and an input.

use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, ensure};
use hipleak_recording::secrets::{scrub_command, scrub_text};
use serde::Deserialize;

use crate::{Report, SCHEMA};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

impl Report {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }

    pub fn from_json(bytes: &[u8]) -> Result<Report> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }

        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        ensure!(!bytes.trim_ascii().is_empty(), "the file is empty");
        // The version comes first, since a later one may not fit this release's fields.
        let Versioned { schema } = serde_json::from_slice(bytes).map_err(|error| match error.is_eof() {
            true => anyhow!("the report is truncated: {error}"),
            false => anyhow!("this is neither a hipleak recording nor a hipleak JSON report: {error}"),
        })?;
        ensure!(
            schema <= SCHEMA,
            "the report has schema version {schema}, and this hipleak reads up to {SCHEMA}; use a newer hipleak"
        );
        let mut report: Report = serde_json::from_slice(bytes).context("the report is damaged")?;
        // The first release stored secrets.
        for process in &mut report.processes {
            process.command = scrub_command(&process.command);
            process.test = process.test.as_deref().map(scrub_text);
        }
        for finding in report.findings.iter().flat_map(|finding| finding.parts.iter().chain([finding])) {
            ensure!(
                finding.occurrences.iter().all(|occurrence| occurrence.process < report.processes.len())
                    && finding.parts.iter().all(|part| part.parts.is_empty()),
                "the report is damaged: finding {:?} occurs in a process that is not listed",
                finding.id
            );
        }
        Ok(report)
    }
}
