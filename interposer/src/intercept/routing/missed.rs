//! Looks, at exit, for runtimes that were loaded without our being called.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use hipleak_sys::elf::for_each_object;

use super::{LOADS_SEEN, tables, unhooked};
use crate::intercept::{Table, Tier};
use crate::session::note_gap;

pub fn note_missed_runtimes() {
    missed_runtimes().into_iter().for_each(note_gap);
}

/// A gap for each of them.
pub fn missed_runtimes() -> Vec<String> {
    tables().filter(|table| table.tier == Tier::Runtime).flat_map(missed_copies).collect()
}

fn missed_copies(table: &Table) -> Vec<String> {
    let mut gaps = Vec::new();
    let (mut visible, mut loaded, mut unrouted) = (0, 0, Vec::new());
    for_each_object(|object| {
        visible += 1;
        loaded = object.loads.wrapping_sub(object.unloads);
        if object.loads != LOADS_SEEN.load(Ordering::Relaxed) && table.recognise(object) == Some(None) {
            unrouted.push(object.path.to_string_lossy().into_owned());
        }
        true
    });
    for path in unrouted {
        gaps.push(unhooked(
            table,
            &path,
            "the loader did not call hipleak, as happens in a program built with -pg",
        ));
    }
    if visible != loaded && hipleak_sys::sandbox::allows_files() {
        for path in runtimes_in_other_namespaces(table.library) {
            gaps.push(unhooked(
                table,
                &path,
                "it was loaded with dlmopen, into a namespace that no preload reaches",
            ));
        }
    }
    gaps
}

/// The loader shows us only our own namespace, so these are known by their file names.
fn runtimes_in_other_namespaces(library: &str) -> BTreeSet<String> {
    let mut ours = Vec::new();
    for_each_object(|object| {
        ours.push(object.addresses());
        true
    });
    let maps = std::fs::read("/proc/thread-self/maps").unwrap_or_default();
    let code = hipleak_sys::maps::files(&maps).filter(|file| file.permissions == "r-xp");
    let foreign = code.filter(|file| !ours.iter().any(|object| object.contains(&file.addresses.start)));
    foreign
        .map(|file| file.path.to_string_lossy().into_owned())
        .filter(|path| path.contains(library))
        .collect()
}
