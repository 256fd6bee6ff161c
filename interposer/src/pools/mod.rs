//! Sees the blocks that allocators carve from a runtime's handles. Each framework has an adapter,
//! which tells its [`Pool`] what a program's own arena tells through `hipleak.h`.

pub mod arenas;
mod cupy;
mod ggml;
mod openmp;
mod pool;
mod pytorch;
mod xla;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipleak_sys::elf::{Object, for_each_object};

use self::pool::Pool;

/// Each is shown every loaded object, again and again, with its file's name.
const ADAPTERS: [fn(&Object, &str); 5] =
    [pytorch::attach, cupy::attach, xla::attach, ggml::attach, openmp::attach];
static POOLS: [&Pool; 5] = [&pytorch::POOL, &cupy::POOL, &xla::POOL, &ggml::POOL, &openmp::POOL];

/// It runs under the loader's lock, before the new objects' constructors.
pub fn attach_to_new_objects() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    let mut is_first = true;
    for_each_object(|object| {
        if std::mem::take(&mut is_first) && LOADS_SEEN.swap(object.loads, Relaxed) == object.loads {
            return false;
        }
        let file = object.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if let Ok(file) = str::from_utf8(file) {
            ADAPTERS.iter().for_each(|attach| attach(object, file));
        }
        true
    });
    note_unrecognised();
}

/// Tells the recording, if there is one by now, of the pools whose blocks cannot be seen.
pub fn note_unrecognised() {
    POOLS.iter().for_each(|pool| pool.note_if_unrecognised());
}

pub fn any_unrecognised() -> bool {
    POOLS.iter().any(|pool| pool.is_unrecognised())
}
