//! Routes a runtime's calls to the hooks, without exporting any of its names.
//!
//! When a runtime is loaded, its own symbol table is pointed at the hooks, so every later lookup
//! finds them: by the loader, `dlsym`, `dlvsym` or `hipGetProcAddress`, under any `dlopen` flag.
//! Slots that were bound before that are rewritten. This runs under the loader's lock, so it makes
//! no `dlopen` and no HIP call.

mod missed;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

pub use missed::{missed_runtimes, note_missed_runtimes};

use crate::runtimes::hip::{COPIES, Family, Runtime};
use crate::session::note_gap;
use hipleak_sys::elf::{Object, for_each_object};

/// The loader's count of loads at the last look.
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

pub fn route_new_objects() {
    let mut gaps = Vec::new();
    let mut changed = false;
    // The outer visit only holds the loader's list lock, which is recursive, so that two threads
    // never route at once.
    for_each_object(|first| {
        changed = LOADS_SEEN.swap(first.loads, Ordering::Relaxed) != first.loads;
        if changed {
            for family in Family::ALL {
                route_family(family, &mut gaps);
            }
            crate::ledger::route_hsa();
        }
        false
    });
    if changed {
        hipleak_unwind::modules_changed();
    }
    gaps.into_iter().for_each(note_gap);
}

/// A copy's hooks are free again once it is unloaded, so which are taken is read from the objects.
fn route_family(family: Family, gaps: &mut Vec<String>) {
    let (mut taken, mut any_new) = ([false; COPIES], false);
    for_each_object(|object| {
        match family.recognise(object) {
            Some(Some(copy)) => taken[copy] = true,
            Some(None) => any_new = true,
            None => {}
        }
        true
    });
    if !any_new {
        return;
    }
    for_each_object(|object| {
        if family.recognise(object) == Some(None) {
            let routed = match taken.iter().position(|taken| !taken) {
                Some(copy) => {
                    taken[copy] = true;
                    route(object, family, copy)
                }
                None => Err(io::Error::other(format!("{COPIES} copies of the runtime are hooked already"))),
            };
            gaps.extend(
                routed.err().map(|error| unhooked(&object.path.to_string_lossy(), &error.to_string())),
            );
        }
        true
    });
}

fn route(runtime: &Object, family: Family, copy: usize) -> io::Result<()> {
    let mut hooks = FxHashMap::default();
    for (export, hook) in Runtime::load(runtime, family, copy) {
        // SAFETY: the hook table gives each hook the prototype of the call that it is named after.
        unsafe { runtime.redirect(&export, hook)? };
        hooks.insert(export.address, hook);
    }
    let mut result = Ok(());
    for_each_object(|object| {
        // SAFETY: as above.
        result = unsafe { object.rebind(|address| hooks.get(&address).copied()) };
        result.is_ok()
    });
    result
}

fn unhooked(path: &str, cause: &str) -> String {
    format!("the HIP runtime {path} could not be hooked: {cause}")
}
