//! The verbs for memory that processes share. A *name* is the part that tells the block, of what an
//! exporter hands to an importer.

use std::hash::BuildHasher;

use hipleak_recording::kind::Kind;
use rustc_hash::FxBuildHasher;

use super::call::Call;
use super::effects::{Before, Effect, OnSuccess, named};

pub fn exports_block(pointer: u64, name: Vec<u64>) -> impl Effect {
    OnSuccess(move |call: &mut Call| call.session.tracker.export(pointer, FxBuildHasher.hash_one(name)))
}

/// It follows the effect that acquires the mapping.
pub fn imports_block(mapping: u64, name: Vec<u64>) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        let mapping = call.runtime.handle(named(Kind::Ipc, mapping));
        call.session.tracker.import(mapping, FxBuildHasher.hash_one(name))
    })
}

/// It comes before the effect that releases the mapping.
pub fn closes_import(mapping: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        call.session.tracker.begin_closing(call.runtime.handle(named(Kind::Ipc, mapping)));
        Ok(())
    })
}
