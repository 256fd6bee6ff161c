//! A baseline as text: a header, and an entry on each line.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hipleak_report::{Entry, is_id};

use super::{Baseline, Key, Version, raise};
use crate::gate::file::{read_text, statements};

const MAGIC: &str = "hipleak-baseline";
const LEGEND: &str = "# Accepted findings: the id, the most handles and bytes in one process (/ in one test), and a description.";

impl Baseline {
    pub fn read(path: &Path) -> Result<Baseline> {
        Baseline::parse(&path.display().to_string(), &read_text(path)?)
    }

    /// The baselines of several shards may simply be concatenated, whatever their versions.
    pub fn parse(name: &str, text: &str) -> Result<Baseline> {
        let (mut baseline, mut version) = (Baseline { name: name.into(), ..Baseline::default() }, None);
        for (number, line) in statements(text) {
            let place = || format!("{name}:{number}");
            let (first, rest) = split_word(line);
            if first.eq_ignore_ascii_case(MAGIC) {
                version = Some(parse_version(rest).with_context(place)?);
                continue;
            }
            let version = version
                .with_context(|| format!("{}: not a baseline, which starts with \"{MAGIC} 2\"", place()))?;
            let entry = parse_entry(version, first, rest).with_context(place)?;
            raise(
                &mut baseline.entries,
                Key { version, id: entry.id.clone(), place: entry.place.clone() },
                entry,
            );
        }
        ensure!(version.is_some(), "{name} is empty; make a baseline with --write-baseline");
        Ok(baseline)
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = |version| {
            self.entries.iter().filter(move |(key, _)| key.version == version).map(|(_, entry)| entry)
        };
        let figure = |all: u64, in_test: u64| {
            if all == in_test { all.to_string() } else { format!("{all}/{in_test}") }
        };
        writeln!(out, "{MAGIC} 2\n{LEGEND}")?;
        for entry in of(Version::Second) {
            let place = entry.place.as_ref().map(|place| format!("@{place}")).unwrap_or_default();
            let (count, bytes) =
                (figure(entry.count, entry.count_in_test), figure(entry.bytes, entry.bytes_in_test));
            writeln!(out, "{}{place} {count} {bytes} {}", entry.id, entry.description)?;
        }
        // An incomplete run has kept them.
        if of(Version::First).next().is_some() {
            writeln!(out, "{MAGIC} 1")?;
        }
        of(Version::First)
            .try_for_each(|entry| writeln!(out, "{} {} {}", entry.id, entry.count, entry.description))
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn parse_version(text: &str) -> Result<Version> {
    match text.parse::<u32>() {
        Ok(1) => Ok(Version::First),
        Ok(2) => Ok(Version::Second),
        Ok(newer @ 3..) => bail!("this baseline has version {newer} and needs a newer hipleak"),
        _ => bail!("expected a version number after {MAGIC}"),
    }
}

fn parse_entry(version: Version, first: &str, rest: &str) -> Result<Entry> {
    let first = first.to_ascii_lowercase();
    let with_place = first.split_once('@').filter(|_| version != Version::First);
    let (id, place) = with_place.map_or((first.as_str(), None), |(id, place)| (id, Some(place.into())));
    ensure!(is_id(id), "expected an id of 12 hexadecimal digits, not {id:.40?}");
    let (count, rest) = split_word(rest);
    let (count, count_in_test) = parse_figure(count, "a count after the id")?;
    let entry = Entry { id: id.into(), place, count, ..Entry::default() };
    if version == Version::First {
        return Ok(Entry { description: rest.into(), ..entry });
    }
    let (bytes, description) = split_word(rest);
    let (bytes, bytes_in_test) = parse_figure(bytes, "a number of bytes after the count")?;
    Ok(Entry { count_in_test, bytes, bytes_in_test, description: description.into(), ..entry })
}

/// That of a process, and that of a test.
fn parse_figure(text: &str, expected: &str) -> Result<(u64, u64)> {
    let (all, in_test) = text.split_once('/').unwrap_or((text, text));
    all.parse()
        .ok()
        .zip(in_test.parse().ok())
        .with_context(|| format!("expected {expected}, not {text:.40?}"))
}
