//! A pool, such as Python's, ends its idle workers with SIGTERM. They cannot say that this was meant,
//! so the sender writes it into their recordings. That may be in a signal handler, so nothing here
//! takes a lock or the heap.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;

use hipleak_recording::{Header, seal};
use hipleak_sys::mapping::PAGE_BYTES;
use hipleak_sys::{Uncancellable, maps, sandbox};

/// The standard library copies a path of 384 bytes or more to the heap.
const MAX_PATH_BYTES: usize = 383;
const LINE_BYTES: usize = 1024;

/// Does nothing unless it is another process of this same program.
pub fn dismiss(pid: u32) {
    let may_write = || hipleak_sys::may_write_up_to(size_of::<Header>() as u64);
    if sandbox::allows_files()
        && sandbox::allows(&[libc::SYS_fchmod])
        && may_write()
        && pid != std::process::id()
    {
        let _uncancellable = Uncancellable::new();
        let _ = mark_recording_of(pid);
    }
}

fn mark_recording_of(pid: u32) -> io::Result<()> {
    let program = |file: fs::Metadata| (file.dev(), file.ino());
    if program(in_proc(pid, "exe", |path| fs::metadata(path))?) != program(fs::metadata("/proc/self/exe")?) {
        return Ok(());
    }
    let (mut lines, mut buffer, mut kept) =
        (in_proc(pid, "maps", |path| File::open(path))?, [0; LINE_BYTES], 0);
    while let read @ 1.. = lines.read(&mut buffer[kept..])? {
        let filled = kept + read;
        let whole = buffer[..filled].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        // A forked child keeps one page of its parent's recording.
        let is_recording = |file: &maps::MappedFile| {
            (file.permissions, file.offset) == ("rw-s", 0)
                && file.addresses.len() > PAGE_BYTES
                && file.path.extension().is_some_and(|extension| extension == "rec")
                && file.path.as_os_str().len() <= MAX_PATH_BYTES
        };
        if let Some(recording) = maps::files(&buffer[..whole]).find(is_recording) {
            return seal::excuse(recording.path);
        }
        buffer.copy_within(whole..filled, 0);
        kept = (filled - whole) % LINE_BYTES;
    }
    Ok(())
}

fn in_proc<T>(pid: u32, name: &str, open: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let mut path = io::Cursor::new([0; 32]);
    write!(path, "/proc/{pid}/{name}")?;
    open(str::from_utf8(&path.get_ref()[..path.position() as usize]).unwrap_or_default())
}
