//! Releases that the CUDA runtime refuses because it has shut down. The driver never sees them.

use hipleak_recording::Place;
use hipleak_recording::kind::Kind::{self, *};

use crate::intercept::effects::named;
use crate::intercept::{COPIES, Conventions, NoInquiries, Status, Table, Tier, hooks};
use crate::session::started_session;
use crate::session::thread::Thread;

/// The runtime's status, and the driver's.
pub const SHUT_DOWN: Status = 4;

pub static TABLE: Table = Table {
    name: "CUDA",
    // A copy that cannot be hooked is no gap, since the driver still shows each leak.
    tier: Tier::Below,
    rows: &ROWS,
    library: "libcudart",
    telltales: &[],
    first_exports: &[],
    conventions: Conventions::out_of_memory(2),
    gpu_vendor: hipleak_recording::Vendor::Nvidia,
    kind_rules: |_| Default::default(),
    plain_name: super::plain_name,
    is_suspect: |_| false,
    advises: |_| (),
    inquiries: |_| Box::new(NoInquiries),
};

hooks! { |_runtime|
    cudaFree(value) => { |real| release(real(), "cudaFree", Device, value) };
    cudaFreeAsync | cudaFreeAsync_ptsz(value, stream) => { |real| release(real(), "cudaFreeAsync", Device, value) };
    cudaFreeHost(value) => { |real| release(real(), "cudaFreeHost", Pinned, value) };
    cudaHostUnregister(value) => { |real| release(real(), "cudaHostUnregister", Registered, value) };
    cudaIpcCloseMemHandle(value) => { |real| release(real(), "cudaIpcCloseMemHandle", Ipc, value) };
    cudaMemPoolDestroy(value) => { |real| release(real(), "cudaMemPoolDestroy", Pool, value) };
    cudaFreeArray(value) => { |real| release(real(), "cudaFreeArray", Array, value) };
    cudaFreeMipmappedArray(value) => { |real| release(real(), "cudaFreeMipmappedArray", Mipmap, value) };
    cudaDestroyTextureObject(value) => { |real| release(real(), "cudaDestroyTextureObject", Texture, value) };
    cudaDestroySurfaceObject(value) => { |real| release(real(), "cudaDestroySurfaceObject", Surface, value) };
    cudaStreamDestroy(value) => { |real| release(real(), "cudaStreamDestroy", Stream, value) };
    cudaEventDestroy(value) => { |real| release(real(), "cudaEventDestroy", Event, value) };
    cudaGraphDestroy(value) => { |real| release(real(), "cudaGraphDestroy", Graph, value) };
    cudaGraphExecDestroy(value) => { |real| release(real(), "cudaGraphExecDestroy", GraphExec, value) };
    cudaLibraryUnload(value) => { |real| release(real(), "cudaLibraryUnload", Library, value) };
    cudaDestroyExternalMemory(value) => { |real| release(real(), "cudaDestroyExternalMemory", External, value) };
    cudaDestroyExternalSemaphore(value) => { |real| release(real(), "cudaDestroyExternalSemaphore", Semaphore, value) };
}

#[inline]
fn release(status: Status, call: &str, kind: Kind, value: u64) -> Status {
    if status == SHUT_DOWN {
        note(call, kind, value);
    }
    status
}

#[cold]
fn note(call: &str, kind: Kind, value: u64) {
    let Some(session) = started_session() else { return };
    session.guarded(Thread::current(), || {
        let place = Place::new(session.calls.id(session.journal, call)?, session.stacks.capture()?.id);
        for driver in (0..COPIES).filter_map(|copy| super::TABLE.rows.loaded(copy)) {
            session.tracker.note_late_release(driver.handle(named(kind, value)), place);
        }
        Ok(())
    });
}
