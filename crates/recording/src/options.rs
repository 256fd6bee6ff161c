//! `HIPLEAK_OPTIONS`, written as the sanitizers' options are.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::layout::MAX_DEPTH;

/// What `hipleak run` has added to [`VARIABLE`], for a process whose parent has replaced that.
/// A child that is given it empty is not followed.
pub const RUN_VARIABLE: &str = "HIPLEAK_RUN";
pub const VARIABLE: &str = "HIPLEAK_OPTIONS";
pub const LIBRARY_NAME: &str = "libhipleak.so";
/// Without this in `ASAN_OPTIONS`, gcc's AddressSanitizer refuses to start behind any preload.
pub const ASAN_BEHIND_PRELOAD: &str = "verify_asan_link_order=0";
const DEFAULT_NAME: &str = "hipleak.%e.%p.rec";

pub const HELP: &str = "\
HIPLEAK_OPTIONS=key=value:key=value. Quote a value that holds a colon, a comma or a space.
  output=PATH        the recording: a file, or a folder if it ends in /. %p is the process id, %h the
                     host, %e the program, %q{VAR} a variable and %% a percent sign
  suppressions=FILE  findings to leave out of the report at exit
  baseline=FILE      findings that are accepted, from hipleak --write-baseline
  exitcode=N         the exit status when the program's is 0 and the verdict is not clean
  depth=N            frames kept of each stack (128; at most 1024)
  trace=1            also log every event, for the timeline formats
  holders=1          also find what keeps memory alive in Python, which pauses the program
  quiet=1            only record, and print no report at exit
  help=1             print this text
";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub output: Option<String>,
    pub suppressions: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub exitcode: Option<u8>,
    pub depth: usize,
    pub trace: bool,
    pub holders: bool,
    pub quiet: bool,
    pub help: bool,
    /// Set by `hipleak run`: the name of its socket. See [`crate::distress`].
    pub run: Option<String>,
    /// Set by `hipleak run`, so that the program's own checks leave out what its report does.
    pub run_suppressions: Vec<PathBuf>,
    pub run_default_suppressions: bool,
    pub run_baseline: Option<PathBuf>,
    /// The folder in which checks leave what a baseline would need to accept them.
    pub run_checks: Option<PathBuf>,
    pub run_own_code: Vec<String>,
    /// For tests of the driver's ledger: `views=0` leaves level views untracked.
    pub views: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            output: None,
            suppressions: None,
            baseline: None,
            exitcode: None,
            depth: 128,
            trace: false,
            holders: false,
            quiet: false,
            help: false,
            run: None,
            run_suppressions: Vec::new(),
            run_default_suppressions: true,
            run_baseline: None,
            run_checks: None,
            run_own_code: Vec::new(),
            views: true,
        }
    }
}

/// What the patterns of `output` stand for.
pub struct OutputNames<'a> {
    pub pid: u32,
    pub host: &'a str,
    pub program: &'a str,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Options {
    /// Every good option takes effect, whatever the others are: a typo must not lose a recording.
    /// Of two with one key, the later wins.
    pub fn parse(text: &str) -> (Options, Vec<anyhow::Error>) {
        let (mut options, mut errors) = (Options::default(), Vec::new());
        let mut rest = text.trim_start_matches(is_separator);
        while !rest.is_empty() {
            let (pair, after) = split_pair(rest);
            let written = &rest[..rest.len() - after.len()];
            if let Err(error) = pair.and_then(|(key, value)| options.set(key, &value)) {
                errors.push(error.context(format!("{VARIABLE}: {written:?}")));
            }
            rest = after.trim_start_matches(is_separator);
        }
        (options, errors)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let text =
            || if value.is_empty() { Err(anyhow!("the value is empty")) } else { Ok(value.to_owned()) };
        match key.to_ascii_lowercase().as_str() {
            "output" => {
                expand(value, &OutputNames { pid: 0, host: "", program: "", variable: &|_| None })?;
                self.output = Some(text()?);
            }
            "suppressions" => self.suppressions = Some(text()?.into()),
            "baseline" => self.baseline = Some(text()?.into()),
            "exitcode" => {
                self.exitcode = Some(value.parse().ok().context("expected a number from 0 to 255")?)
            }
            "depth" => {
                let depth = value.parse().ok().filter(|depth| (1..=MAX_DEPTH).contains(depth));
                self.depth = depth.with_context(|| format!("expected a number from 1 to {MAX_DEPTH}"))?;
            }
            "trace" => self.trace = switch(value)?,
            "holders" => self.holders = switch(value)?,
            "quiet" => self.quiet = switch(value)?,
            "help" => self.help = switch(value)?,
            "run" => self.run = Some(text()?),
            "run_suppressions" => self.run_suppressions.push(text()?.into()),
            "run_default_suppressions" => self.run_default_suppressions = switch(value)?,
            "run_baseline" => self.run_baseline = Some(text()?.into()),
            "run_checks" => self.run_checks = Some(text()?.into()),
            "run_own_code" => self.run_own_code.push(text()?),
            "views" => self.views = switch(value)?,
            _ => bail!("unknown option; help=1 lists them"),
        }
        Ok(())
    }

    /// The path of a process's recording, before any suffix that makes it unique.
    pub fn recording_path(&self, names: &OutputNames) -> Result<PathBuf> {
        let mut pattern = self.output.clone().unwrap_or_default();
        if pattern.is_empty() || pattern.ends_with('/') {
            pattern += DEFAULT_NAME;
        }
        expand(&pattern, names).map(PathBuf::from)
    }
}

/// Writes any text as an option's value.
pub fn quote(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}

/// Writes any path as a pattern for `output`.
pub fn literal_pattern(path: &str) -> String {
    path.replace('%', "%%")
}

fn is_separator(character: char) -> bool {
    matches!(character, ':' | ',') || character.is_whitespace()
}

/// The first key and its value, and the text after them. A key alone means `key=1`, and inside
/// quotes a doubled quote stands for one.
fn split_pair(text: &str) -> (Result<(&str, String)>, &str) {
    let (key, rest) = text.split_at(text.find(|c| c == '=' || is_separator(c)).unwrap_or(text.len()));
    let Some(rest) = rest.trim_start().strip_prefix('=') else {
        let is_switch =
            ["trace", "holders", "quiet", "help"].iter().any(|name| key.eq_ignore_ascii_case(name));
        return (if is_switch { Ok((key, "1".into())) } else { Err(anyhow!("expected key=value")) }, rest);
    };
    let rest = rest.trim_start();
    let Some(mark) = rest.chars().next().filter(|c| matches!(c, '\'' | '"')) else {
        let (value, rest) = rest.split_at(rest.find(is_separator).unwrap_or(rest.len()));
        return (Ok((key, value.into())), rest);
    };
    let (mut value, mut rest) = (String::new(), &rest[1..]);
    while let Some((part, after)) = rest.split_once(mark) {
        value += part;
        let Some(more) = after.strip_prefix(mark) else { return (Ok((key, value)), after) };
        value.push(mark);
        rest = more;
    }
    (Err(anyhow!("the quote is not closed")), "")
}

fn switch(value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => bail!("expected 0 or 1"),
    }
}

fn expand(pattern: &str, names: &OutputNames) -> Result<String> {
    let (mut path, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        path += before;
        let mut characters = after.chars();
        let letter = characters.next();
        rest = characters.as_str();
        match letter {
            Some('%') => path.push('%'),
            Some('p') => write!(path, "{}", names.pid)?,
            Some('h') => path += names.host,
            Some('e') => path += names.program,
            Some('q') => {
                let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
                let (name, after) = braced.context("%q needs a name in braces, as in %q{SLURM_JOB_ID}")?;
                ensure!(!name.is_empty(), "%q{{}} names no variable");
                path += &(names.variable)(name).unwrap_or_default();
                rest = after;
            }
            _ => bail!("% must be followed by p, h, e, q{{VAR}} or %"),
        }
    }
    Ok(path + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path_for(text: &str) -> PathBuf {
        let (options, errors) = Options::parse(text);
        assert!(errors.is_empty(), "{errors:?}");
        let variable = |name: &str| (name == "JOB").then(|| "17".to_owned());
        options
            .recording_path(&OutputNames { pid: 42, host: "node", program: "app", variable: &variable })
            .unwrap()
    }

    #[test]
    fn output_names_a_file_or_a_folder() {
        assert_eq!(path_for(""), PathBuf::from("hipleak.app.42.rec"));
        assert_eq!(path_for("output=out/%h/"), PathBuf::from("out/node/hipleak.app.42.rec"));
        assert_eq!(path_for("output=%q{JOB}-%q{UNSET}100%%.rec"), PathBuf::from("17-100%.rec"));
    }

    #[test]
    fn any_path_survives_quoting() {
        let path = "it's a \"b\":c,100%p.rec";
        assert_eq!(
            path_for(&format!("output={}:quiet=1", quote(&literal_pattern(path)))),
            PathBuf::from(path)
        );
    }

    #[test]
    fn spelling_does_not_matter() {
        let (clean, _) = Options::parse("depth=9:trace=1:exitcode=3");
        let (typed, errors) = Options::parse(" Depth = 9, TRACE\r\n:exitcode=\"3\": ");
        assert!(errors.is_empty(), "{errors:?}");
        assert_eq!(typed, clean);
        assert_eq!((clean.depth, clean.trace, clean.exitcode), (9, true, Some(3)));
    }

    #[test]
    fn a_bad_option_is_named_and_spares_the_others() {
        let (options, errors) = Options::parse("dept=3:depth=0:output=%x:quiet=1:suppressions='a");
        let messages: Vec<_> = errors.iter().map(|error| format!("{error:#}")).collect();
        assert_eq!(
            messages,
            [
                "HIPLEAK_OPTIONS: \"dept=3\": unknown option; help=1 lists them",
                "HIPLEAK_OPTIONS: \"depth=0\": expected a number from 1 to 1024",
                "HIPLEAK_OPTIONS: \"output=%x\": % must be followed by p, h, e, q{VAR} or %",
                "HIPLEAK_OPTIONS: \"suppressions='a\": the quote is not closed",
            ]
        );
        assert_eq!(options, Options { quiet: true, ..Options::default() });
    }
}
