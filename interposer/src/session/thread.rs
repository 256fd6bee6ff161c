//! What the hooks keep for each thread. It has no destructor, because programs free GPU memory
//! from thread-local destructors that may run after ours would.

use std::cell::Cell;

use hipleak_recording::{Place, ScopeId};
use hipleak_tracker::Caller;

pub struct Thread {
    /// Our own code is running, and may hold a lock.
    pub busy: Cell<bool>,
    /// The hooked call that is inside the runtime now. Its stack is empty if it captured none.
    pub call: Cell<Option<Place>>,
    /// The id of the label that the program has open, or 0.
    pub scope: Cell<ScopeId>,
    pub caller: Caller,
    /// How many more launches and copies may pass before one reads the clock.
    pub untimed_calls: Cell<u8>,
}

thread_local! {
    pub static THREAD: Thread = const {
        Thread {
            busy: Cell::new(false),
            call: Cell::new(None),
            scope: Cell::new(ScopeId(0)),
            caller: Caller::new(),
            untimed_calls: Cell::new(0),
        }
    };
}

impl Thread {
    /// Unlike `THREAD.with`, this is always inlined, so a hook stays one frame.
    #[inline(always)]
    pub fn current() -> &'static Thread {
        // SAFETY: it is never destroyed, and as it is not `Sync`, the reference stays on this thread.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }
}
