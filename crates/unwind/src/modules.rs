//! Notes in the recording each module that a stack passes through, while it is still loaded.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use hipleak_recording::journal::Journal;
use hipleak_recording::{Module, ModuleId, Note, Tracked, Trouble};
use hipleak_sys::elf::Object;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// What a stored frame has room for.
const MAX_MODULES: usize = 1 << 22;

/// One load of a module, as the loader describes it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LoadedModule {
    pub bias: usize,
    start: usize,
    name: String,
    build_id: Option<String>,
    /// Without a build id, any unload may have made room for another file of the same name.
    unloads: Option<u64>,
}

pub struct Modules {
    journal: &'static Journal,
    by_load: Mutex<FxHashMap<LoadedModule, ModuleId>>,
    /// Without id and bias, so that a plugin that is loaded again and again is noted once.
    by_file: Mutex<FxHashMap<Module, ModuleId>>,
}

impl Modules {
    pub fn new(journal: &'static Journal) -> Modules {
        Modules { journal, by_load: Mutex::default(), by_file: Mutex::default() }
    }

    pub fn id(&self, loaded: &LoadedModule) -> Tracked<ModuleId> {
        if let Some(&id) = self.by_load.lock().get(loaded) {
            return Ok(id);
        }
        let id = self.note(loaded.file(), loaded.bias)?;
        let mut by_load = self.by_load.lock();
        by_load.retain(|earlier, _| earlier.start != loaded.start);
        by_load.insert(loaded.clone(), id);
        Ok(id)
    }

    fn note(&self, file: Module, bias: usize) -> Tracked<ModuleId> {
        let mut by_file = self.by_file.lock();
        if let Some(&id) = by_file.get(&file) {
            return Ok(id);
        }
        if by_file.len() == MAX_MODULES {
            return Err(Trouble::Limit);
        }
        let id = ModuleId(by_file.len() as u32);
        self.journal.note(&Note::Module(Module { id, load_bias: bias as u64, ..file.clone() }))?;
        by_file.insert(file, id);
        Ok(id)
    }
}

impl LoadedModule {
    pub fn of(object: &Object) -> LoadedModule {
        let build_id = hipleak_sys::build_id::of_loaded(object);
        LoadedModule {
            bias: object.bias,
            start: object.addresses().start,
            name: object.path.to_string_lossy().into_owned(),
            unloads: build_id.is_none().then_some(object.unloads),
            build_id,
        }
    }

    fn file(&self) -> Module {
        let name = if self.name.is_empty() { hipleak_sys::executable() } else { self.name.as_ref() };
        if !hipleak_sys::sandbox::allows_files() {
            return Module { path: name.to_owned(), build_id: self.build_id.clone(), ..Module::default() };
        }
        // The loader's name may be relative to a folder that the program has since left.
        let (path, is_deleted) = mapped_file(self.start).unwrap_or_else(|| {
            (fs::canonicalize(name).as_deref().unwrap_or(name).to_string_lossy().into_owned(), false)
        });
        // What now has a deleted file's name is another file.
        let metadata = fs::metadata(&path).ok().filter(|_| !is_deleted);
        Module {
            path: PathBuf::from(path),
            build_id: self.build_id.clone(),
            file_bytes: metadata.as_ref().map(fs::Metadata::len),
            modified_unix_ns: metadata.and_then(|file| {
                u64::try_from(i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec())).ok()
            }),
            ..Module::default()
        }
    }
}

/// Its path, and whether it has been deleted.
fn mapped_file(address: usize) -> Option<(String, bool)> {
    let _uncancellable = hipleak_sys::Uncancellable::new();
    let maps = fs::read("/proc/thread-self/maps").ok()?;
    let file = hipleak_sys::maps::files(&maps).find(|file| file.addresses.contains(&address))?;
    Some((file.path.to_string_lossy().into_owned(), file.is_deleted))
}
