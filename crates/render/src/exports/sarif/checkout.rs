//! Frames as places in the repository.

use std::env;
use std::path::{Path, PathBuf};

use hipleak_report::wording::frame_name;
use hipleak_report::{Frame, Report};
use hipleak_symbols::without_dots;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::message;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Code scanning wants paths from the root of the checkout.
pub struct Checkout {
    root: Option<PathBuf>,
}

impl Checkout {
    pub fn here() -> Checkout {
        let root_of = |folder: PathBuf| {
            folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&folder).to_owned()
        };
        Checkout { root: env::current_dir().ok().map(root_of) }
    }

    fn artifact(&self, path: &str) -> Value {
        let path = without_dots(Path::new(path));
        let path = self.root.as_ref().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(&path);
        let uri = utf8_percent_encode(&path.to_string_lossy(), NOT_IN_A_PATH).to_string();
        if path.is_absolute() {
            json!({"uri": format!("file://{uri}")})
        } else {
            json!({"uri": uri, "uriBaseId": "%SRCROOT%"})
        }
    }

    pub fn frame(&self, frame: &Frame) -> Value {
        let name = frame_name(frame);
        let mut location =
            json!({"message": message(&name), "logicalLocations": [{"fullyQualifiedName": name}]});
        if let Some(path) = frame.file.as_ref().or(frame.module.as_ref()) {
            location["physicalLocation"] = json!({"artifactLocation": self.artifact(path)});
        }
        if let (Some(_), Some(line @ 1..)) = (&frame.file, frame.line) {
            location["physicalLocation"]["region"] = region(line);
        }
        location
    }

    pub fn stack(&self, role: &Value, call: Option<&str>, stack: &[Frame]) -> Value {
        let frames: Vec<_> = stack.iter().map(|frame| json!({"location": self.frame(frame)})).collect();
        let title: Vec<_> = [role.as_str(), call].into_iter().flatten().collect();
        json!({"message": message(&title.join(": ")), "frames": frames})
    }

    /// For a result with no place in the source, since code scanning refuses one with no location.
    pub fn program(&self, report: &Report, process: Option<usize>) -> Value {
        let program = process.and_then(|process| report.processes.get(process)?.command.first());
        let artifact = self.artifact(program.map_or("unknown", String::as_str));
        json!({"physicalLocation": {"artifactLocation": artifact, "region": region(1)}})
    }
}

/// A whole line, since debug data has no reliable columns.
pub fn region(line: u32) -> Value {
    json!({"startLine": line, "startColumn": 1, "endLine": line})
}
