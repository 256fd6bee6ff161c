//! GoogleTest prints and flushes a line before and after each case. Reading that line in the
//! stream's buffer needs no symbol, so it works on a stripped suite.

use std::ffi::c_int;
use std::sync::atomic::{AtomicPtr, Ordering};

use hipleak_recording::TestEnd;

/// The start of glibc's `FILE`, which its ABI fixes.
#[repr(C)]
struct Stream {
    flags: c_int,
    reading: [*const u8; 3],
    pending_start: *const u8,
    pending_end: *const u8,
    room_end: *const u8,
    buffer_start: *const u8,
    buffer_end: *const u8,
}

const UNBUFFERED: c_int = 0x2;
const LINE_BUFFERED: c_int = 0x200;
/// A failed case's line goes on with its parameters.
pub const MAX_LINE_BYTES: usize = 4096;
const COLOUR: u8 = 0x1b;
const TAGS: [(&[u8; 13], Option<TestEnd>); 5] = [
    (b"[ RUN      ] ", None),
    (b"[       OK ] ", Some(TestEnd::Passed)),
    (b"[  FAILED  ] ", Some(TestEnd::Failed)),
    (b"[  SKIPPED ] ", Some(TestEnd::Skipped)),
    // After a suite, in case the line before was cut in two by a full buffer.
    (b"[----------] ", Some(TestEnd::Unknown)),
];

unsafe extern "C" {
    static stdout: AtomicPtr<libc::FILE>;
    fn flockfile(stream: *mut libc::FILE);
    fn funlockfile(stream: *mut libc::FILE);
}

pub fn standard_output() -> *mut libc::FILE {
    // SAFETY: libc defines it as a pointer.
    unsafe { stdout.load(Ordering::Relaxed) }
}

pub fn is_tag(text: &[u8]) -> bool {
    TAGS.iter().any(|(tag, _)| text == *tag)
}

/// # Safety
/// `stream` is open.
pub unsafe fn is_unbuffered(stream: *mut libc::FILE) -> bool {
    // SAFETY: the caller's contract.
    unsafe { (*stream.cast::<Stream>()).flags & UNBUFFERED != 0 }
}

/// # Safety
/// `stream` is null or open.
pub unsafe fn before_flush(stream: *mut libc::FILE) {
    if stream.is_null() || stream != standard_output() {
        return;
    }
    // SAFETY: the stream is open, and its lock keeps the buffer still while we copy from it.
    let news = unsafe {
        flockfile(stream);
        let news = last_line(&*stream.cast()).and_then(parse);
        funlockfile(stream);
        news
    };
    match news {
        Some((name, None)) => super::begin(&name),
        Some((_, Some(TestEnd::Unknown))) => super::end(None, TestEnd::Unknown),
        Some((name, Some(end))) => super::end(Some(&name), end),
        None => {}
    }
}

/// Without its line end.
///
/// # Safety
/// The caller holds the stream's lock for as long as it uses the line.
unsafe fn last_line(stream: &Stream) -> Option<&[u8]> {
    let bytes = |start: *const u8, end: *const u8| {
        // SAFETY: both lie in the stream's buffer.
        (!start.is_null() && start < end)
            .then(|| unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) })
    };
    if let Some(pending) = bytes(stream.pending_start, stream.pending_end) {
        let lines = pending[pending.len().saturating_sub(MAX_LINE_BYTES)..].strip_suffix(b"\n")?;
        return lines.rsplit(|&byte| byte == b'\n').next();
    }
    // On a terminal the line has been written already, and still lies at the buffer's start.
    let buffer =
        bytes(stream.buffer_start, stream.buffer_end).filter(|_| stream.flags & LINE_BUFFERED != 0)?;
    matches!(buffer[0], b'[' | COLOUR).then(|| buffer.split(|&byte| byte == b'\n').next())?
}

/// The case's name, and how it ended unless it begins.
fn parse(line: &[u8]) -> Option<(String, Option<TestEnd>)> {
    // The case may have left a line of its own unfinished.
    let (rest, end) = (0..line.len())
        .filter(|&at| line[at] == b'[')
        .find_map(|at| TAGS.iter().find_map(|(tag, end)| Some((line[at..].strip_prefix(*tag)?, *end))))?;
    let rest = rest.strip_prefix(b"\x1b[m").unwrap_or(rest);
    let name = rest.split(|byte| b" ,".contains(byte)).next()?;
    Some((String::from_utf8_lossy(name).into_owned(), end))
}
