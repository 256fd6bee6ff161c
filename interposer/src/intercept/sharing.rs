//! The verbs for memory that processes share.

use std::hash::BuildHasher;

use hipleak_recording::kind::Kind;
use rustc_hash::FxBuildHasher;

use super::arguments::field;
use super::call::Call;
use super::effects::{Before, Effect, OnSuccess, named};

/// What an exporter hands to an importer starts with this much that tells the block. A runtime on top
/// passes it on from the one below, so the two ends may use different runtimes.
type Name = [u64; 4];

/// # Safety
/// `name` is the address of what the runtime has stored, or is given.
unsafe fn hash_at(name: u64) -> u64 {
    // SAFETY: as the caller vouches.
    FxBuildHasher.hash_one(unsafe { field::<Name>(name, 0) })
}

/// # Safety
/// As for [`hash_at`].
pub unsafe fn exports_block(pointer: u64, name: u64) -> impl Effect {
    // SAFETY: as the caller vouches.
    let name = unsafe { hash_at(name) };
    OnSuccess(move |call: &mut Call| call.session.tracker.export(pointer, name))
}

/// It follows the effect that acquires the mapping.
///
/// # Safety
/// As for [`hash_at`].
pub unsafe fn imports_block(mapping: u64, name: u64) -> impl Effect {
    // SAFETY: as the caller vouches.
    let name = unsafe { hash_at(name) };
    OnSuccess(move |call: &mut Call| call.session.tracker.import(call.runtime.handle(named(Kind::Ipc, mapping)), name))
}

/// It comes before the effect that releases the mapping.
pub fn closes_import(mapping: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        call.session.tracker.begin_closing(call.runtime.handle(named(Kind::Ipc, mapping)));
        Ok(())
    })
}
