//! Whether the program that is about to start will obey `LD_PRELOAD` and can load our library.

use std::ffi::{CStr, c_int};
use std::io::Write;

use libc::{Elf64_Ehdr, Elf64_Phdr};

use hipleak_sys::Uncancellable;

const LOADER: &[u8] = b"ld-linux-x86-64.so.2";
/// The kernel reads this much of a script, and follows this many interpreters.
const HEAD_BYTES: usize = 256;
const MAX_INTERPRETERS: u32 = 4;
/// Less than `PATH_MAX`, to spare small stacks. A longer candidate is passed over.
const CANDIDATE_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub enum Program<'a> {
    Path(&'a CStr),
    /// A name that is looked up in `PATH`.
    Searched(&'a CStr),
    /// Relative to a descriptor; with an empty path, that descriptor's own file.
    At(c_int, &'a CStr),
}

impl Program<'_> {
    /// False for a static, set-ID, 32-bit or musl program, and in a root that lacks the library.
    /// What cannot be read is taken for an ordinary program.
    #[inline(never)]
    pub fn would_load(self, library: &CStr) -> bool {
        let _uncancellable = Uncancellable::new();
        is_allowed(library, libc::R_OK) && self.uses_our_loader(MAX_INTERPRETERS).unwrap_or(true)
    }

    fn uses_our_loader(self, interpreters_left: u32) -> Option<bool> {
        let (folder, path) = match self {
            Program::At(descriptor, path) if path.is_empty() => {
                return inspect(descriptor, interpreters_left);
            }
            Program::At(folder, path) => (folder, path),
            Program::Searched(name) if !name.to_bytes().contains(&b'/') => return search(name),
            Program::Path(path) | Program::Searched(path) => (libc::AT_FDCWD, path),
        };
        if path.to_bytes().ends_with(LOADER) {
            return Some(true);
        }
        // Opening a device or a FIFO could have effects.
        status(folder, path)?;
        // SAFETY: the path is terminated, and the descriptor is ours to close.
        unsafe {
            let file = libc::openat(folder, path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            (file >= 0).then_some(())?;
            let answer = inspect(file, interpreters_left);
            libc::close(file);
            answer
        }
    }
}

#[inline(never)]
fn search(name: &CStr) -> Option<bool> {
    // SAFETY: libc is about to read the same variable.
    let folders = unsafe { libc::getenv(c"PATH".as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) };
    let mut buffer = [0; CANDIDATE_BYTES];
    for folder in folders.unwrap_or(c"/bin:/usr/bin").to_bytes().split(|&byte| byte == b':') {
        let parts = [if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes_with_nul()];
        let mut rest = &mut buffer[..];
        if parts.iter().all(|part| rest.write_all(part).is_ok())
            && let Ok(path) = CStr::from_bytes_until_nul(&buffer)
            && is_allowed(path, libc::X_OK)
            && status(libc::AT_FDCWD, path).is_some()
        {
            return Program::Path(path).uses_our_loader(MAX_INTERPRETERS);
        }
    }
    None
}

fn inspect(file: c_int, interpreters_left: u32) -> Option<bool> {
    let mut head = read::<[u8; HEAD_BYTES]>(file, 0)?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let start = 2 + line.iter().position(|byte| !b" \t".contains(byte))?;
        let length = head[start..].iter().position(|byte| b" \t\n\0".contains(byte))?;
        head[start + length] = 0;
        let interpreter = Program::Path(CStr::from_bytes_until_nul(&head[start..]).ok()?);
        return interpreter.uses_our_loader(interpreters_left.checked_sub(1)?);
    }
    head.starts_with(b"\x7fELF").then_some(())?;
    let header = read::<Elf64_Ehdr>(file, 0)?;
    if header.e_ident[libc::EI_CLASS] != libc::ELFCLASS64 || changes_identity(&status(file, c"")?) {
        return Some(false);
    }
    let offsets = (0..u64::from(header.e_phnum)).map(|index| index * u64::from(header.e_phentsize));
    let mut segments =
        offsets.map_while(|offset| read::<Elf64_Phdr>(file, header.e_phoff.checked_add(offset)?));
    let Some(loader) = segments.find(|segment| segment.p_type == libc::PT_INTERP) else { return Some(false) };
    let loader = read::<[u8; HEAD_BYTES]>(file, loader.p_offset)?;
    Some(CStr::from_bytes_until_nul(&loader).ok()?.to_bytes().ends_with(LOADER))
}

fn changes_identity(file: &libc::stat) -> bool {
    // SAFETY: these have no precondition.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    file.st_mode & libc::S_ISUID != 0 && file.st_uid != user
        || file.st_mode & libc::S_ISGID != 0 && file.st_gid != group
}

fn is_allowed(path: &CStr, access: c_int) -> bool {
    // SAFETY: the path is terminated.
    unsafe { libc::access(path.as_ptr(), access) == 0 }
}

/// None for anything but a regular file.
fn status(folder: c_int, path: &CStr) -> Option<libc::stat> {
    // SAFETY: zeros are a valid `stat`, which is valid for the write, and the path is terminated.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        let failed = libc::fstatat(folder, path.as_ptr(), &mut status, libc::AT_EMPTY_PATH) != 0;
        (!failed && status.st_mode & libc::S_IFMT == libc::S_IFREG).then_some(status)
    }
}

/// Types for which any bytes are a value.
trait Plain {}
impl Plain for [u8; HEAD_BYTES] {}
impl Plain for Elf64_Ehdr {}
impl Plain for Elf64_Phdr {}

/// What lies past the file's end reads as zero.
fn read<T: Plain>(file: c_int, offset: u64) -> Option<T> {
    // SAFETY: any bytes are a `T`, and the value is valid for the write.
    unsafe {
        let mut value: T = std::mem::zeroed();
        (libc::pread(file, (&raw mut value).cast(), size_of::<T>(), offset as i64) > 0).then_some(value)
    }
}
