//! What each thread remembers between captures, so that the usual one takes no lock.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use hipleak_recording::StackId;

use crate::intern::RecentIds;
use crate::memo::Memo;
use crate::python::PythonFrames;
use crate::walk::Walker;

pub struct PerThread {
    pub walker: Walker,
    pub recent_ids: RecentIds,
    /// See [`crate::Unwinder::capture_briefly`].
    pub brief_ids: Memo<u64, StackId>,
    /// A stack that is not simply the walker's trail.
    pub frames: Vec<u64>,
    pub python: PythonFrames,
    /// The last word of this thread's stacks, once its first capture has settled that.
    pub link: Option<Option<u64>>,
}

thread_local! {
    /// Rust must not destroy it: programs call HIP from destructors that run later.
    static STATE: ManuallyDrop<Cell<Option<Box<PerThread>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// The state leaves its slot meanwhile, so that it never has two users.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut PerThread) -> T) -> T {
    // SAFETY: the slot is never destroyed, and the reference stays on this thread.
    let slot = unsafe { &*STATE.with(|slot| &raw const **slot) };
    let mut state = slot.take().unwrap_or_else(create);
    let result = work(&mut state);
    slot.set(Some(state));
    result
}

/// A key's destructor runs after the thread's C++ destructors. If another key's then calls HIP,
/// the state is made anew, and glibc runs ours again.
#[cold]
fn create() -> Box<PerThread> {
    extern "C" fn destroy(_: *mut c_void) {
        STATE.with(|slot| slot.set(None));
    }

    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for the write, and this library is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(destroy)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key exists. Its value only has to differ from null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
    Box::new(PerThread {
        walker: Walker::new(),
        recent_ids: RecentIds::default(),
        brief_ids: Memo::default(),
        frames: Vec::new(),
        python: PythonFrames::default(),
        link: None,
    })
}
