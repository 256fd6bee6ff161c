//! Routes a runtime's calls to the hooks, without exporting any of its names.
//!
//! When a runtime is loaded, its own symbol table is pointed at the hooks, so every later lookup
//! finds them: by the loader, `dlsym`, `dlvsym` or the runtime itself, under any `dlopen` flag.
//! Slots that were bound before that are rewritten. This runs under the loader's lock, so it makes
//! no `dlopen` and no call to a runtime.

mod missed;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hipleak_sys::elf::{Object, for_each_object};
use rustc_hash::FxHashMap;

pub use missed::{missed_runtimes, note_missed_runtimes};

use super::runtime::Runtime;
use super::table::{COPIES, Table, Tier};
use crate::session::note_gap;

static TABLES: OnceLock<&[&Table]> = OnceLock::new();
/// The loader's count of loads at the last look.
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
static HAS_ROUTED: AtomicBool = AtomicBool::new(false);

/// Whether a runtime has ever been loaded.
pub fn has_routed() -> bool {
    HAS_ROUTED.load(Ordering::Relaxed)
}

/// Names the runtimes to look for, once.
pub fn watch_for(tables: &'static [&Table]) {
    let _ = TABLES.set(tables);
}

fn tables() -> impl Iterator<Item = &'static Table> {
    TABLES.get().into_iter().flat_map(|tables| tables.iter().copied())
}

/// None for an object that is no runtime.
pub fn tier_of(object: &Object) -> Option<Tier> {
    tables().find(|table| table.recognise(object).is_some()).map(|table| table.tier)
}

/// Whether a runtime for these GPUs has been loaded, other than one that lies below.
pub fn has_runtime_for(gpus: hipleak_recording::Vendor) -> bool {
    tables().any(|table| {
        table.tier == Tier::Runtime && table.gpu_vendor == gpus && table.rows.loaded(0).is_some()
    })
}

pub fn route_new_objects() {
    let mut gaps = Vec::new();
    let mut changed = false;
    // The outer visit only holds the loader's list lock, which is recursive, so that two threads
    // never route at once.
    for_each_object(|first| {
        changed = LOADS_SEEN.swap(first.loads, Ordering::Relaxed) != first.loads;
        if changed {
            tables().for_each(|table| route_table(table, &mut gaps));
        }
        false
    });
    if changed {
        hipleak_unwind::modules_changed();
    }
    gaps.into_iter().for_each(note_gap);
}

/// A fault of ours may leave a runtime with only some of its calls routed.
fn route_table(table: &'static Table, gaps: &mut Vec<String>) {
    if catch_unwind(AssertUnwindSafe(|| route_copies(table, gaps))).is_err() {
        gaps.push(format!("hipleak hit a fault of its own while it hooked {}; please report it", table.name));
    }
}

/// A copy's hooks are free again once it is unloaded, so which are taken is read from the objects.
fn route_copies(table: &'static Table, gaps: &mut Vec<String>) {
    let (mut taken, mut any_new) = ([false; COPIES], false);
    for_each_object(|object| {
        match table.recognise(object) {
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
        if table.recognise(object) == Some(None) {
            let routed = match taken.iter().position(|taken| !taken) {
                Some(copy) => {
                    taken[copy] = true;
                    route(object, table, copy)
                }
                None => Err(io::Error::other(format!("{COPIES} copies of the runtime are hooked already"))),
            };
            let error = routed.err().filter(|_| table.tier != Tier::Below);
            gaps.extend(
                error.map(|error| unhooked(table, &object.path.to_string_lossy(), &error.to_string())),
            );
        }
        true
    });
}

fn route(runtime: &Object, table: &'static Table, copy: usize) -> io::Result<()> {
    HAS_ROUTED.store(true, Ordering::Relaxed);
    let mut hooks = FxHashMap::default();
    for (export, hook) in Runtime::load(runtime, table, copy) {
        // SAFETY: the table gives each hook the prototype of the call that it is named after.
        unsafe { runtime.redirect(&export, hook)? };
        hooks.insert(export.address, hook);
    }
    let mut result = Ok(());
    for_each_object(|object| {
        // SAFETY: as above.
        result = unsafe { object.rebind(|address| hooks.get(&address).copied()) };
        result.is_ok()
    });
    result.and_then(|()| super::seccomp::watch())
}

fn unhooked(table: &Table, path: &str, cause: &str) -> String {
    format!("the {} runtime {path} could not be hooked: {cause}", table.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::intercept::{Conventions, hooks};

    hooks! { |_libc|
        getpid() => { |real| real() };
    }

    #[test]
    fn a_panic_while_routing_is_a_gap() {
        static FAULTY: Table = Table {
            name: "libc",
            tier: Tier::Runtime,
            rows: &ROWS,
            library: "libc.so",
            telltales: &[],
            first_exports: &[],
            conventions: Conventions::out_of_memory(1),
            plain_name: |name| name,
            is_suspect: |_| false,
            advises: |_| (),
            gpu_vendor: hipleak_recording::Vendor::Amd,
            kind_rules: |_| Default::default(),
            inquiries: |_| panic!("a fault of ours"),
        };
        let mut gaps = Vec::new();
        route_table(&FAULTY, &mut gaps);
        assert_eq!(gaps, ["hipleak hit a fault of its own while it hooked libc; please report it"]);
    }
}
