//! Memory mappings that last as long as the process: hooks still run during and after its exit.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

pub const PAGE_BYTES: usize = 4096;

/// Zeroed or file-backed memory, readable and writable, and never unmapped.
#[derive(Clone, Copy)]
pub struct Mapping {
    start: NonNull<u8>,
    pub bytes: usize,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: shared access is atomic, or through raw pointers whose users say why it is sound.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(bytes: usize, flags: libc::c_int, descriptor: libc::c_int, offset: u64) -> io::Result<Mapping> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks the address, so no existing memory changes.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, descriptor, offset as i64) };
        match NonNull::new(start.cast()) {
            Some(address) if start != libc::MAP_FAILED => Ok(Mapping { start: address, bytes }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn of_file(file: &File, offset: u64, bytes: usize) -> io::Result<Mapping> {
        Mapping::new(bytes, libc::MAP_SHARED, file.as_raw_fd(), offset)
    }

    /// Shared with forked children, as a file's mapping is.
    pub fn shared(bytes: usize) -> io::Result<Mapping> {
        Mapping::new(bytes, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, 0)
    }

    pub fn private(bytes: usize) -> io::Result<Mapping> {
        Mapping::new(bytes, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0)
    }

    /// Keeps its bytes, and from now on keeps what is written to it from the file. It must be the
    /// mapping of that file at that offset.
    pub fn detach_from(self, file: &File, offset: u64) -> io::Result<()> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
        let start = self.start().cast();
        // SAFETY: it replaces this mapping alone, in one step, by one with the same content.
        let result =
            unsafe { libc::mmap(start, self.bytes, protection, flags, file.as_raw_fd(), offset as i64) };
        if result == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    pub fn start(self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// A child must not touch this mapping afterwards.
    pub fn keep_from_children(self) -> Mapping {
        self.advise(libc::MADV_DONTFORK);
        self
    }

    /// A child finds zeros in it.
    pub fn wiped_in_children(self) -> Mapping {
        self.advise(libc::MADV_WIPEONFORK);
        self
    }

    fn advise(self, advice: libc::c_int) {
        // SAFETY: the range is this mapping, and the advice given changes only what children see.
        unsafe { libc::madvise(self.start().cast(), self.bytes, advice) };
    }

    #[inline]
    pub fn word(self, offset: usize) -> &'static AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.bytes);
        // SAFETY: the word is aligned, lies in the mapping, and is never unmapped.
        unsafe { AtomicU64::from_ptr(self.start().add(offset).cast()) }
    }
}

/// Takes the disk space now, since a write to a mapped hole on a full disk is a SIGBUS.
pub fn reserve(file: &File, offset: u64, bytes: usize) -> io::Result<()> {
    if super::resource_limit(libc::RLIMIT_FSIZE).is_some_and(|limit| offset + bytes as u64 > limit) {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    // SAFETY: the descriptor is open, and no memory is passed.
    while unsafe { libc::fallocate(file.as_raw_fd(), 0, offset as i64, bytes as i64) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// Whether the limit on address space leaves room for this much more.
pub fn has_address_space(bytes: usize) -> bool {
    super::resource_limit(libc::RLIMIT_AS).is_none()
        || Mapping::private(bytes).is_ok_and(|trial| {
            // SAFETY: nothing else knows of the trial mapping.
            unsafe { libc::munmap(trial.start().cast(), bytes) == 0 }
        })
}
