//! CuPy's pools, the default ones and the program's own, on every thread.
//!
//! Their functions call each other directly, but each block is an object, which Python makes and
//! destroys through its type. So once one of the two modules has run, we hook its types.

mod python;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

use hipleak_recording::{Layer, PoolLimit};
use hipleak_sys::SavedErrno;
use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;

use self::python::{PyObject, TP_ALLOC, TP_DEALLOC, TP_FINALIZE, TP_INIT, python, route, word};
use super::pool::{self, Facts, Pool};

pub static POOL: Pool = Pool::new(Facts {
    layer: Layer(2),
    name: "cupy",
    call: "cupy.cuda.MemoryPool.malloc",
    native_frames: 16,
    keeps_segments: true,
    blocks_are_owed: false,
    limit,
});

fn limit() -> Option<PoolLimit> {
    let limit = std::env::var("CUPY_GPU_MEMORY_LIMIT").ok()?;
    match limit.strip_suffix('%') {
        Some(percent) => pool::share_of_device(percent, 100.0),
        None => limit.trim().parse().ok().filter(|&bytes| bytes > 0).map(PoolLimit::Bytes),
    }
}

// The fields of `BaseMemory`.
const ADDRESS: usize = 16;
const BYTES: usize = 24;
const BASE_MEMORY_BYTES: u64 = 40;

type Start = unsafe extern "C-unwind" fn() -> PyObject;
type Execute = unsafe extern "C-unwind" fn(PyObject) -> c_int;
type Alloc = unsafe extern "C-unwind" fn(PyObject, isize) -> PyObject;
type Init = unsafe extern "C-unwind" fn(PyObject, PyObject, PyObject) -> c_int;
type Destroy = unsafe extern "C-unwind" fn(PyObject);
/// Fits each of the conventions by which Python calls a method.
type Method = unsafe extern "C-unwind" fn(PyObject, usize, usize, usize, usize) -> PyObject;

struct Module {
    start: Detour,
    execute: Detour,
    /// Changes nothing unless it finds all that it expects.
    hook_types: unsafe fn(PyObject) -> Option<()>,
    path: OnceLock<String>,
}

macro_rules! detour {
    ($name:literal, $hook:expr => $prototype:ty) => {
        // SAFETY: each stands in a place for which Python's headers give this prototype.
        unsafe { Detour::new($name, $hook as $prototype as _) }
    };
}

static MODULES: [Module; 2] = [
    Module {
        start: detour!(c"PyInit_memory", start::<0> => Start),
        execute: detour!(c"", execute::<0> => Execute),
        hook_types: hook_device_types,
        path: OnceLock::new(),
    },
    Module {
        start: detour!(c"PyInit_pinned_memory", start::<1> => Start),
        execute: detour!(c"", execute::<1> => Execute),
        hook_types: hook_pinned_type,
        path: OnceLock::new(),
    },
];
static NEW_MEMORY: Detour = detour!(c"", new_memory => Alloc);
static NEW_POINTER: Detour = detour!(c"", new_pointer => Alloc);
static DESTROY_MEMORY: Detour = detour!(c"", destroy_memory => Destroy);
static FREE_MEMORY: Detour = detour!(c"", free_memory => Method);
static SET_LIMIT: Detour = detour!(c"", set_limit => Method);
static NEW_ERROR: Detour = detour!(c"", new_error => Init);
static NEW_PINNED: Detour = detour!(c"", new_pinned => Init);
static DESTROY_PINNED: Detour = detour!(c"", destroy_pinned => Destroy);

thread_local! {
    /// A `PooledMemory` that is still blank. The pool fills it in, and then makes a pointer to it.
    static NEWEST: Cell<PyObject> = const { Cell::new(0) };
}

pub fn attach(library: &Object, file: &str) {
    let (module, version) = match file.split_once(".cpython-") {
        Some(("memory", version)) => (&MODULES[0], version),
        Some(("pinned_memory", version)) => (&MODULES[1], version),
        _ => return,
    };
    let path = library.path.to_string_lossy();
    if path.strip_suffix(file).is_some_and(|folder| folder.ends_with("cupy/cuda/")) {
        // A letter after the number marks a build of Python whose objects have another layout.
        let is_usual = version.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('-');
        let is_first = *module.path.get_or_init(|| path.to_string()) == path;
        if !(is_usual && is_first && pool::attach(&[&module.start], library)) {
            POOL.cannot_see_into(library);
        }
    }
}

fn give_up(module: &Module) {
    let _errno = SavedErrno::new();
    POOL.cannot_see_into_file(module.path.get().map_or("", String::as_str));
    POOL.note_if_unrecognised();
}

unsafe extern "C-unwind" fn start<const MODULE: usize>() -> PyObject {
    let module = &MODULES[MODULE];
    // SAFETY: it is attached, and returns an object or null.
    unsafe {
        let definition = module.start.real::<Start>()();
        match (definition != 0).then(|| python::execute_slot(definition)) {
            Some(Some(slot)) if *slot != (execute::<MODULE> as Execute) as usize => {
                route(slot, &module.execute)
            }
            Some(None) => give_up(module),
            _ => {}
        }
        definition
    }
}

unsafe extern "C-unwind" fn execute<const MODULE: usize>(object: PyObject) -> c_int {
    let module = &MODULES[MODULE];
    // SAFETY: it is attached, and the importer has the GIL.
    unsafe {
        let status = module.execute.real::<Execute>()(object);
        if status == 0 && (module.hook_types)(object).is_none() {
            give_up(module);
        }
        status
    }
}

/// # Safety
/// The caller has the GIL, and `module` is live.
unsafe fn hook_device_types(module: PyObject) -> Option<()> {
    let python = python()?;
    // SAFETY: the caller's promise. The size vouches for the fields, and a blank object owns no memory.
    unsafe {
        let [base, memory, pointer, error] =
            [c"BaseMemory", c"PooledMemory", c"MemoryPointer", c"OutOfMemoryError"]
                .map(|name| python.attribute(module, name));
        let (base, memory, pointer, error) = (base?, memory?, pointer?, error?);
        let is_derived = python.attribute(memory.0, c"__base__")?.0 == base.0;
        if !is_derived || python.number(base.0, c"__basicsize__")? != BASE_MEMORY_BYTES {
            return None;
        }
        let probe = python.call(base.0)?;
        (*word(probe.0, ADDRESS), *word(probe.0, BYTES)) = (1, 2);
        if (python.number(probe.0, c"ptr")?, python.number(probe.0, c"size")?) != (1, 2) {
            return None;
        }
        // Python runs a module's code again when it is imported anew.
        if *word(memory.0, TP_ALLOC) != (new_memory as Alloc) as usize {
            route(python::method(memory.0, c"free")?, &FREE_MEMORY);
            route(word(memory.0, TP_DEALLOC), &DESTROY_MEMORY);
            route(word(memory.0, TP_ALLOC), &NEW_MEMORY);
            route(word(pointer.0, TP_ALLOC), &NEW_POINTER);
            route(word(error.0, TP_INIT), &NEW_ERROR);
            let pools = python.attribute(module, c"MemoryPool");
            if let Some(method) = pools.and_then(|pools| python::method(pools.0, c"set_limit")) {
                route(method, &SET_LIMIT);
            }
        }
    }
    Some(())
}

/// # Safety
/// As for [`hook_device_types`].
unsafe fn hook_pinned_type(module: PyObject) -> Option<()> {
    // SAFETY: the caller's promise. Only a type has a `__basicsize__`.
    unsafe {
        let memory = python()?.attribute(module, c"PooledPinnedMemory")?;
        python()?.number(memory.0, c"__basicsize__")?;
        if *word(memory.0, TP_INIT) != (new_pinned as Init) as usize {
            route(Some(word(memory.0, TP_FINALIZE)).filter(|place| **place != 0)?, &DESTROY_PINNED);
            route(word(memory.0, TP_INIT), &NEW_PINNED);
        }
    }
    Some(())
}

unsafe extern "C-unwind" fn new_memory(class: PyObject, items: isize) -> PyObject {
    // SAFETY: it is attached.
    let memory = unsafe { NEW_MEMORY.real::<Alloc>()(class, items) };
    NEWEST.set(memory);
    memory
}

unsafe extern "C-unwind" fn new_pointer(class: PyObject, items: isize) -> PyObject {
    let memory = NEWEST.take();
    // SAFETY: it is attached, and the newest object is forgotten when it is destroyed.
    unsafe {
        if memory != 0 && *word(memory, ADDRESS) != 0 {
            POOL.made(*word(memory, ADDRESS) as u64, *word(memory, BYTES) as u64, None);
        }
        NEW_POINTER.real::<Alloc>()(class, items)
    }
}

unsafe extern "C-unwind" fn destroy_memory(memory: PyObject) {
    // SAFETY: it is attached, and the object is whole until the real function has run.
    unsafe {
        if NEWEST.get() == memory {
            NEWEST.set(0);
            // This version makes its pointers in another way.
            give_up(&MODULES[0]);
        }
        POOL.freed(*word(memory, ADDRESS) as u64);
        DESTROY_MEMORY.real::<Destroy>()(memory);
    }
}

unsafe extern "C-unwind" fn free_memory(
    memory: PyObject,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> PyObject {
    // SAFETY: it is attached, and Python has checked the object's type.
    unsafe {
        POOL.freed(*word(memory, ADDRESS) as u64);
        FREE_MEMORY.real::<Method>()(memory, a, b, c, d)
    }
}

unsafe extern "C-unwind" fn set_limit(pool: PyObject, a: usize, b: usize, c: usize, d: usize) -> PyObject {
    // SAFETY: it is attached, Python has checked the object's type, and no error is pending after its success.
    unsafe {
        let result = SET_LIMIT.real::<Method>()(pool, a, b, c, d);
        if let Some(bytes) =
            python().filter(|_| result != 0).and_then(|python| python.answer(pool, c"get_limit"))
        {
            POOL.set_limit(bytes);
        }
        result
    }
}

/// A pool raises it once it has emptied its cache and tried again.
unsafe extern "C-unwind" fn new_error(error: PyObject, arguments: PyObject, keywords: PyObject) -> c_int {
    // SAFETY: it is attached, and no error is pending after its success.
    unsafe {
        let status = NEW_ERROR.real::<Init>()(error, arguments, keywords);
        if let Some(bytes) =
            python().filter(|_| status == 0).and_then(|python| python.first_number(arguments))
        {
            POOL.ran_out(bytes, POOL.last_device(), None);
        }
        status
    }
}

unsafe extern "C-unwind" fn new_pinned(memory: PyObject, arguments: PyObject, keywords: PyObject) -> c_int {
    // SAFETY: as above.
    unsafe {
        let status = NEW_PINNED.real::<Init>()(memory, arguments, keywords);
        if let Some(python) = python().filter(|_| status == 0)
            && let Some((address, bytes)) = python.number(memory, c"ptr").zip(python.number(memory, c"size"))
        {
            POOL.made_for(memory, address, bytes);
        }
        status
    }
}

unsafe extern "C-unwind" fn destroy_pinned(memory: PyObject) {
    POOL.freed_by(memory);
    // SAFETY: it is attached.
    unsafe { DESTROY_PINNED.real::<Destroy>()(memory) }
}
