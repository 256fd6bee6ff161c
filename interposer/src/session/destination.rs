//! Where the recording goes, and what to do when it cannot go there.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use hipleak_recording::distress::{self, Distress};
use hipleak_recording::journal::{self, Journal};
use hipleak_recording::options::{Options, OutputNames};
use hipleak_recording::{Header, Note, Process, Source, Trouble};

use super::startup::{program_name, startup};

/// How long to wait for `hipleak run` to make room in its socket's queue.
const DISTRESS_PATIENCE: Duration = Duration::from_secs(1);

pub enum Destination {
    /// The journal is mapped where it was wanted.
    Direct,
    /// The folder takes plain writes only. A placeholder stands here until the copy at exit, so
    /// that a process that is killed still leaves a gap.
    CopiedAtExit(PathBuf),
    /// The folder takes nothing, and the user has been told.
    Elsewhere,
}

impl Destination {
    pub fn open(options: &Options, process: &Process) -> io::Result<(Destination, Journal)> {
        let wanted = wanted_path(options)?;
        let folder_was_there = wanted.parent().is_some_and(Path::is_dir);
        let refusal = match Journal::create(Some(&wanted), process) {
            Ok(journal) => {
                if let Some(file) = journal.file.as_ref().filter(|_| !folder_was_there) {
                    announce_new_folder(options, &file.path);
                }
                return Ok((Destination::Direct, journal));
            }
            Err(error) => error,
        };

        let name = wanted.file_name().unwrap_or("hipleak.rec".as_ref());
        let local = startup().directory.join(env::temp_dir()).join(name);
        let journal = Journal::create(Some(&local), process).or_else(|_| Journal::create(None, process))?;
        let instead = match &journal.file {
            Some(file) => format!("recording to {}", file.path.display()),
            None => "recording in memory".to_owned(),
        };

        let problem = format!("cannot record to {}: {refusal}; {instead}", wanted.display());
        let whereabouts = Note::Gap { reason: format!("it was {instead} on {}", process.host) };
        let header = Header { troubles: Trouble::NotCopied.bit(), ..Header::default() };
        let placeholder = hipleak_recording::of_notes(header, &[Note::Process(process.clone()), whereabouts]);
        let Ok(path) = journal::write_whole(&wanted, false, |file| file.write_all(&placeholder)) else {
            cry_for_help(options, &problem);
            return Ok((Destination::Elsewhere, journal));
        };
        if options.run.is_some() {
            // Nothing is lost, so the report says it once, and the tests' own output stays as it is.
            let text =
                format!("the folder cannot hold a live recording ({refusal}), so each was copied at exit");
            let _ = journal.note(&Note::Remark { text });
        } else {
            startup().say(&format!("{problem}, to be copied at exit"));
        }
        Ok((Destination::CopiedAtExit(path), journal))
    }

    /// Brings the finished recording to its place. Returns where it now is.
    pub fn deliver(&self, options: &Options, journal: &Journal) -> Option<PathBuf> {
        if !hipleak_sys::sandbox::allows_files() {
            return journal.file.as_ref().map(|file| file.path.clone());
        }
        journal.file.iter().for_each(|file| file.set_writable(true));
        let mapped = journal.file.as_ref().filter(|file| file.is_in_place()).map(|file| file.path.clone());
        let target = match (self, &journal.file) {
            (Destination::CopiedAtExit(path), _) => path,
            // The program, or a clean-up beside it, has removed the file. A folder that it removed
            // comes back only if the user named it.
            (Destination::Direct, Some(file))
                if mapped.is_none() && (options.output.is_some() || startup().directory.is_dir()) =>
            {
                &file.path
            }
            _ => {
                // Without its checksum, it is still whole.
                let _ = journal.seal();
                return mapped;
            }
        };
        match copy(journal, target, matches!(self, Destination::CopiedAtExit(_))) {
            Ok(path) => {
                if matches!(self, Destination::Direct) {
                    announce_new_folder(options, &path);
                }
                mapped.map(fs::remove_file);
                Some(path)
            }
            Err(error) => {
                cry_for_help(options, &format!("cannot copy the recording to {}: {error}", target.display()));
                mapped
            }
        }
    }
}

fn wanted_path(options: &Options) -> io::Result<PathBuf> {
    let names = OutputNames {
        pid: std::process::id(),
        host: &hipleak_sys::host_name(),
        program: &program_name(),
        variable: &|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()),
    };
    Ok(startup().directory.join(options.recording_path(&names).map_err(io::Error::other)?))
}

fn copy(journal: &Journal, target: &Path, replace: bool) -> io::Result<PathBuf> {
    journal::write_whole(target, replace, |file| {
        let (size, mut block) = (journal.size()?, vec![0; hipleak_sys::mapping::PAGE_BYTES * 16]);
        for offset in (0..size).step_by(block.len()) {
            block.truncate((size - offset) as usize);
            journal.read_at(&mut block, offset)?;
            file.write_all(&block)?;
        }
        hipleak_recording::seal::seal(file)
    })
}

/// Tells the user, and `hipleak run` if it is there, that this process will be missing.
pub fn cry_for_help(options: &Options, reason: &str) {
    startup().say(reason);
    // Even with every character escaped, the datagram fits.
    let reason: String = reason.chars().take(distress::MAX_BYTES / 8).collect();
    // No descriptor is left, or `run` is on another host or network. An empty file takes neither a
    // descriptor nor space, and no reader will call it clean.
    let _: io::Result<()> = tell_run(options, &Distress::new(std::process::id(), program_name(), reason))
        .or_else(|_: io::Error| {
            hipleak_sys::make_empty_file(&wanted_path(options)?.with_extension("could-not-record.rec"))
        });
}

/// `hipleak run` no longer watches a folder that was removed, and would not miss this recording.
fn announce_new_folder(options: &Options, recording: &Path) {
    let recording_in_new_folder = recording.file_name().map(PathBuf::from);
    let about_us = Distress::new(std::process::id(), program_name(), "");
    let _ = tell_run(options, &Distress { recording_in_new_folder, ..about_us });
}

fn tell_run(options: &Options, distress: &Distress) -> io::Result<()> {
    let Some(socket_name) = &options.run else { return Ok(()) };
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(DISTRESS_PATIENCE))?;
    socket
        .send_to_addr(&serde_json::to_vec(distress)?, &SocketAddr::from_abstract_name(socket_name)?)
        .map(drop)
}
