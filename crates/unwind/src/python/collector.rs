//! Whether CPython's cycle collector is running. It only reads the interpreter's state, with no GIL.

use std::ffi::{CStr, c_int};
use std::mem::transmute;

use hipleak_sys::elf::Object;

use super::Interpreter;

// Offsets in `struct _gc_runtime_state`. Since 3.14, `generation0` has not stood before the last two.
const ENABLED: usize = 12;
const GENERATIONS: usize = 24;
const GENERATION_0: usize = 96;
const COLLECTING: usize = 200;
const FULL_COLLECTIONS_BEFORE_COLLECTING: usize = 24;
/// The state lies within so many bytes of its interpreter's start.
const FARTHEST: usize = 16 << 10;
/// In 3.14's `_Py_DebugOffsets`, the word with that distance.
const DEBUG_OFFSET_OF_STATE: usize = 11;

pub struct Collector {
    main_interpreter: unsafe extern "C" fn() -> usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    state: usize,
    collecting: usize,
}

pub struct Collection {
    /// The interpreter has begun to shut down.
    pub is_at_exit: bool,
    /// Or else only the program, or the teardown of its modules, can have started it.
    pub is_enabled: bool,
}

impl Collector {
    /// None unless the object is a running CPython whose layout we know.
    pub fn in_object(object: &Object) -> Option<Collector> {
        Interpreter::in_object(object)?;
        let address = |name: &CStr| object.export(name).map(|export| export.address);
        // SAFETY: these are the functions' prototypes, and they need no GIL. The search for
        // `generation0`, which points at the first generation, ends inside the interpreter's state.
        unsafe {
            let main_interpreter =
                transmute::<usize, unsafe extern "C" fn() -> usize>(address(c"PyInterpreterState_Main")?);
            let is_initialized =
                transmute::<usize, unsafe extern "C" fn() -> c_int>(address(c"Py_IsInitialized")?);
            let start = Some(main_interpreter()).filter(|_| is_initialized() != 0)?;
            let minor =
                object.variable(c"Py_Version").map_or(0, |version| read::<usize>(version) >> 16 & 0xff);
            let (state, collecting) = if minor >= 14 {
                (read(object.variable(c"_PyRuntime")? + 8 * DEBUG_OFFSET_OF_STATE), COLLECTING - 8)
            } else {
                let is_state =
                    |&at: &usize| read::<usize>(start + at + GENERATION_0) == start + at + GENERATIONS;
                ((0..FARTHEST).step_by(8).find(is_state)?, COLLECTING)
            };
            (state < FARTHEST).then_some(Collector { main_interpreter, is_initialized, state, collecting })
        }
    }

    #[inline]
    fn field<T>(&self, offset: usize) -> Option<T> {
        // SAFETY: the interpreter is taken off the list before it is freed.
        unsafe {
            Some((self.main_interpreter)())
                .filter(|&start| start != 0)
                .map(|start| read(start + self.state + offset))
        }
    }

    #[inline]
    pub fn collection(&self) -> Option<Collection> {
        (self.field::<c_int>(self.collecting)? != 0).then(|| Collection {
            // SAFETY: it needs no GIL.
            is_at_exit: unsafe { (self.is_initialized)() } == 0,
            is_enabled: self.field::<c_int>(ENABLED) != Some(0),
        })
    }

    /// How many collections of every generation have ended.
    pub fn full_collections(&self) -> u64 {
        self.field(self.collecting - FULL_COLLECTIONS_BEFORE_COLLECTING).unwrap_or(0)
    }
}

/// # Safety
/// A live value of this type is there.
#[inline]
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_volatile() }
}
