//! Saves the state of a running process tree.

mod image;
mod instant;
mod survivors;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use hipleak_recording::{Header, Note, Process, State, bundle};
use hipleak_report::wording::{counted, escape};

use crate::formats::write_whole;
use crate::processes::{self, HOW_TO_START, Sighting};

/// Saves what a running process and its descendants hold, without stopping or signalling them
///
/// `report`, `check` and `diff` read the result like any recording.
#[derive(clap::Args)]
pub struct Args {
    /// A process that runs under hipleak, or any ancestor of one
    pid: u32,
    /// Where to save it; end the name in .rec
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut files, mut hidden, mut is_waiting) = (Vec::new(), Vec::new(), false);
    for pid in processes::tree(args.pid)? {
        match processes::look_at(pid) {
            Sighting::Recording(file) => files.push((pid, file)),
            Sighting::Hidden(reason) => hidden.push((pid, reason)),
            Sighting::Waiting => is_waiting = true,
            Sighting::Unrelated => {}
        }
    }
    match (files.is_empty(), hidden.first()) {
        (false, _) => {}
        (true, Some((pid, reason))) => bail!("process {pid}: {reason}"),
        (true, None) if is_waiting => {
            bail!("process {} and its descendants have not called HIP yet", args.pid)
        }
        (true, None) => bail!("process {} does not run under hipleak; {HOW_TO_START}", args.pid),
    }
    for (pid, file) in &files {
        let output = args.output.display();
        ensure!(!is_same(file, &args.output), "process {pid} records into {output}; name another file");
    }
    write_whole(&args.output, |out| {
        out.write_all(&bundle::start(files.len() + hidden.len()))?;
        for (pid, file) in &files {
            out.write_all(&copy(file).with_context(|| format!("the recording of process {pid}"))?)?;
        }
        hidden.iter().try_for_each(|(pid, reason)| Ok(out.write_all(&stand_in(*pid, reason))?))
    })?;

    let missing = hidden.iter().map(|(pid, reason)| format!("process {pid} is missing: {reason}"));
    let saved = format!("saved {} to {}", counted(files.len() as u64, "process"), args.output.display());
    for message in missing.chain([saved]) {
        let _ = writeln!(io::stderr(), "hipleak: {}", escape(&message));
    }
    Ok(ExitCode::SUCCESS)
}

fn is_same(file: &File, path: &Path) -> bool {
    let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
    identity(file.metadata()) == identity(fs::metadata(path))
}

fn copy(file: &File) -> Result<Vec<u8>> {
    let mut image = instant::copy(file)?.map_or_else(|| survivors::copy(file), Ok)?;
    image.edit_header(|header| {
        if header.state == State::Open as u32 {
            header.state = State::Snapshot as u32;
            header.updated_ns = header.updated_ns.max(unix_ns().saturating_sub(header.started_unix_ns));
        }
    });
    let checksum = hipleak_recording::seal::checksum(&image.bytes.as_slice())?;
    image.edit_header(|header| header.checksum = checksum);
    Ok(image.bytes)
}

/// A recording that holds only a gap, so that the snapshot does not pass for the whole tree.
fn stand_in(pid: u32, reason: &str) -> Vec<u8> {
    let header = Header { state: State::Snapshot as u32, started_unix_ns: unix_ns(), ..Header::default() };
    let process = Process { pid, command: processes::command(pid), ..Process::default() };
    hipleak_recording::of_notes(header, &[Note::Process(process), Note::Gap { reason: reason.to_owned() }])
}

fn unix_ns() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
