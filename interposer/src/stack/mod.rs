//! Captures and interns stacks.

use std::time::UNIX_EPOCH;

use hipleak_core::recording::layout::MAX_STACKS;
use hipleak_core::recording::{Module, Note, RawFrame, StackId, Trouble};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Tracked;
use crate::journal::Journal;
use crate::sys::elf::for_each_object;

pub struct Captured {
    pub id: StackId,
    /// The return address of the innermost frame that is not ours.
    pub caller: usize,
}

pub struct Stacks {
    journal: &'static Journal,
    depth: usize,
    own: std::ops::Range<usize>,
    known: Mutex<FxHashMap<Vec<usize>, StackId>>,
    modules: Mutex<FxHashMap<Module, u32>>,
}

/// Called when the loader has added objects, before their constructors run.
pub fn modules_changed() {}

impl Stacks {
    pub fn new(journal: &'static Journal, depth: usize) -> Stacks {
        let mut own = 0..0;
        for_each_object(|object| {
            own = object.addresses();
            !own.contains(&(modules_changed as *const () as usize))
        });
        Stacks { journal, depth, own, known: Mutex::default(), modules: Mutex::default() }
    }

    /// The calling thread's stack, without our own frames.
    pub fn capture(&self) -> Tracked<Captured> {
        let mut addresses = Vec::new();
        // SAFETY: libgcc's unwinder is thread-safe.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                let address = frame.ip().addr();
                if address != 0 && !self.own.contains(&address) {
                    addresses.push(address);
                }
                addresses.len() < self.depth
            });
        }
        let caller = addresses.first().copied().unwrap_or(0);
        if let Some(&id) = self.known.lock().get(&addresses) {
            return Ok(Captured { id, caller });
        }
        let frames = addresses.iter().map(|&address| self.locate(address)).collect::<Tracked<Vec<_>>>()?;
        let mut known = self.known.lock();
        let next = StackId(known.len() as u32 + 1);
        if next.0 > MAX_STACKS {
            return Err(Trouble::Limit);
        }
        let id = *known.entry(addresses).or_insert(next);
        if id == next {
            self.journal.stack(id, frames.into_iter())?;
        }
        Ok(Captured { id, caller })
    }

    fn locate(&self, address: usize) -> Tracked<RawFrame> {
        let mut found = None;
        for_each_object(|object| {
            if object.addresses().contains(&address) {
                found = Some((object.path.to_string_lossy().into_owned(), object.bias as u64));
            }
            found.is_none()
        });
        let Some((path, load_bias)) = found else {
            return Ok(RawFrame::Unmapped { address: address as u64 });
        };
        let path = std::fs::canonicalize(if path.is_empty() { "/proc/self/exe" } else { &path })
            .unwrap_or(path.into());
        let file = std::fs::metadata(&path).ok();
        let modified = file.as_ref().and_then(|file| file.modified().ok()?.duration_since(UNIX_EPOCH).ok());
        let (file_bytes, modified_unix_ns) =
            (file.map(|file| file.len()), modified.map(|time| time.as_nanos() as u64));
        let module = Module { path, load_bias, file_bytes, modified_unix_ns, ..Module::default() };
        let mut modules = self.modules.lock();
        let next = modules.len() as u32;
        let id = *modules.entry(module.clone()).or_insert(next);
        if id == next {
            self.journal.note(&Note::Module(Module { id, ..module }))?;
        }
        Ok(RawFrame::Native { module: id, offset: address as u64 - load_bias })
    }
}
