//! The verbs for memory that processes share. A *name* is the part that tells the block, of what an
//! exporter hands to an importer.

use std::cell::Cell;
use std::hash::BuildHasher;

use hipleak_recording::kind::Kind;
use rustc_hash::FxBuildHasher;

use super::call::Call;
use super::effects::{Before, Effect, OnSuccess, named};
use super::{SUCCESS, Status};

thread_local! {
    /// The name of the dma-buf that HSA last imported on the thread.
    static IMPORTED: Cell<Option<u64>> = const { Cell::new(None) };
}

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

/// A dma-buf is a file of its own, which every process that has it open knows by one inode. Before
/// Linux 5.3 all had the same, which has no size.
fn name_of_dma_buf(descriptor: i32) -> Option<u64> {
    let (_errno, file) = (hipleak_sys::SavedErrno::new(), hipleak_sys::sandbox::file_status(descriptor)?);
    (file.st_size > 0).then(|| FxBuildHasher.hash_one((file.st_dev, file.st_ino)))
}

pub fn exports_physical(handle: u64, descriptor: i32) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        let handle = call.runtime.handle(named(Kind::VmmHandle, handle));
        name_of_dma_buf(descriptor).map_or(Ok(()), |name| call.session.tracker.export_whole(handle, name))
    })
}

/// HIP's versions differ in how they take a descriptor, so it is read where HSA gets it.
pub fn opens_dma_buf(descriptor: i32, real: impl FnOnce() -> Status) -> Status {
    let name = name_of_dma_buf(descriptor);
    let status = real();
    IMPORTED.set(name.filter(|_| status == SUCCESS));
    status
}

/// It follows the effect that acquires the handle.
pub fn imports_physical(handle: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        let handle = call.runtime.handle(named(Kind::VmmHandle, handle));
        IMPORTED.take().map_or(Ok(()), |name| call.session.tracker.import(handle, name))
    })
}
