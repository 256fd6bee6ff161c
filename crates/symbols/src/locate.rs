//! Finds the files that can name a module's addresses, and refuses those of another build.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use hipleak_recording::Module;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object};

use crate::SymbolOptions;

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// The folders that may hold a module's separate debug file, as gdb searches them.
pub fn debug_dirs(module: &Module, options: &SymbolOptions) -> Vec<PathBuf> {
    let beside = module.path.with_file_name(".debug");
    let usual = [beside, PathBuf::from(SYSTEM_DEBUG_DIR)];
    let rooted = usual.iter().filter_map(|dir| options.under_sysroot(dir));
    options.debug_dirs.iter().cloned().chain(rooted).chain(usual.iter().cloned()).collect()
}

/// Whether it is a shared library of which only the exports have names. Nobody can open its frames.
pub fn is_stripped_library(module: &Module, files: &[PathBuf], options: &SymbolOptions) -> bool {
    let has_names = |path: &PathBuf| {
        let Ok(file) = blazesym::Mmap::builder().open(path) else { return true };
        let Ok(elf) = ElfFile64::<LittleEndian>::parse(&*file) else { return true };
        let linked = elf.gnu_debuglink().ok().flatten().map(|(name, _)| OsStr::from_bytes(name));
        let mut folders = debug_dirs(module, options).into_iter().chain(path.parent().map(Path::to_owned));
        elf.symbols().next().is_some()
            || linked.is_some_and(|name| folders.any(|dir| dir.join(name).is_file()))
    };
    let is_shared = module.path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    is_shared && !files.is_empty() && !files.iter().any(has_names)
}

/// The files of the recorded build, those likeliest to have debug data first, or why there is none.
pub fn files(module: &Module, options: &SymbolOptions) -> Result<Vec<PathBuf>, String> {
    let binaries: Vec<_> =
        options.under_sysroot(&module.path).into_iter().chain([module.path.clone()]).collect();
    let mut candidates = Vec::new();
    if let Some((folder, rest)) = module.build_id.as_ref().and_then(|id| id.split_at_checked(2)) {
        let name = format!(".build-id/{folder}/{rest}.debug");
        candidates.extend(debug_dirs(module, options).iter().map(|dir| dir.join(&name)));
    }
    if let Some(name) = module.path.file_name() {
        let mut debug_name = name.to_owned();
        debug_name.push(".debug");
        candidates.extend(options.debug_dirs.iter().flat_map(|dir| [dir.join(&debug_name), dir.join(name)]));
    }
    candidates.extend(binaries.iter().cloned());
    candidates.retain(|path| is_recorded_build(path, module));
    if !candidates.is_empty() {
        return Ok(candidates);
    }
    let problem = match binaries.iter().find(|path| path.is_file()) {
        Some(path) => format!("{} has changed since it was recorded", path.display()),
        None => format!("{} is not on this machine", module.path.display()),
    };
    Err(format!(
        "{problem}, so its frames have no names; give the recorded build with --debug-dir or --sysroot"
    ))
}

fn is_recorded_build(path: &Path, module: &Module) -> bool {
    // Opening a FIFO or a device could wait for ever.
    let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { return false };
    match &module.build_id {
        Some(recorded) => {
            let found = blazesym::Mmap::builder()
                .open(path)
                .ok()
                .and_then(|file| hipleak_sys::build_id::of_file(&file));
            found.is_some_and(|found| found.eq_ignore_ascii_case(recorded))
        }
        None => {
            let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let is_same_time = |(recorded, found): (Duration, Duration)| {
                // Whole seconds are all that tar and some file systems keep of a copy.
                found == recorded || found == Duration::from_secs(recorded.as_secs())
            };
            module.file_bytes == Some(metadata.len())
                && module.modified_unix_ns.map(Duration::from_nanos).zip(modified).is_some_and(is_same_time)
        }
    }
}
