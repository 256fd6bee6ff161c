//! Tells the tracker when it is Python's cycle collector that frees a handle.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_sys::elf::for_each_object;
use hipleak_tracker::CollectorRun;
use hipleak_unwind::Collector;

use crate::session::Session;

static COLLECTOR: OnceLock<Collector> = OnceLock::new();
/// How many full collections had ended when an allocation last failed.
static BEFORE_FAILURE: AtomicU64 = AtomicU64::new(u64::MAX);

pub fn watch(session: &Session) {
    if COLLECTOR.get().is_none() {
        for_each_object(|object| Collector::in_object(object).map(|found| COLLECTOR.set(found)).is_none());
    }
    if COLLECTOR.get().is_some() {
        session.tracker.watch_collector(collector_run);
    }
}

pub fn ran_out() {
    BEFORE_FAILURE.store(COLLECTOR.get().map_or(u64::MAX, Collector::full_collections), Relaxed);
}

/// Only the first collection at exit frees garbage. The later ones free the modules' globals.
fn collector_run() -> Option<CollectorRun> {
    let collector = COLLECTOR.get()?;
    let collection = collector.collection()?;
    let is_first = || collection.is_enabled && collector.full_collections() == BEFORE_FAILURE.load(Relaxed);
    if collection.is_at_exit { is_first().then_some(CollectorRun::AtExit) } else { Some(CollectorRun::InRun) }
}
