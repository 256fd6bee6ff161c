//! Runs the search, which is written in Python, in the program's own interpreter.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hipleak_sys::elf::{Object, for_each_object};

use crate::intercept::function;

/// The address of a `PyObject`, or 0.
pub type PyObject = usize;

const LOADER: &str = include_str!("python/load.py");
/// Each imports only earlier ones.
const MODULES: [(&CStr, &str); 6] = [
    (c"peek", include_str!("python/peek.py")),
    (c"owners", include_str!("python/owners.py")),
    (c"roots", include_str!("python/roots.py")),
    (c"steps", include_str!("python/steps.py")),
    (c"paths", include_str!("python/paths.py")),
    (c"search", include_str!("python/search.py")),
];
const FILE_INPUT: c_int = 257;
const NO_ARGUMENTS: c_int = 4;

macro_rules! api {
    ($($field:ident = $name:literal: $prototype:ty,)*) => {
        pub struct Python { $($field: $prototype,)* }

        impl Python {
            fn in_object(object: &Object) -> Option<Python> {
                // SAFETY: the fields have the prototypes of Python's headers.
                unsafe { Some(Python { $($field: function(object, $name)?,)* }) }
            }
        }
    };
}

api! {
    is_initialized = c"Py_IsInitialized": unsafe extern "C" fn() -> c_int,
    has_gil = c"PyGILState_Check": unsafe extern "C" fn() -> c_int,
    take_gil = c"PyGILState_Ensure": unsafe extern "C-unwind" fn() -> c_int,
    give_gil = c"PyGILState_Release": unsafe extern "C-unwind" fn(c_int),
    suspend = c"PyEval_SaveThread": unsafe extern "C" fn() -> usize,
    resume = c"PyEval_RestoreThread": unsafe extern "C-unwind" fn(usize),
    add_pending_call = c"Py_AddPendingCall": unsafe extern "C" fn(PendingCall, *mut c_void) -> c_int,
    new_dict = c"PyDict_New": unsafe extern "C" fn() -> PyObject,
    item = c"PyDict_GetItemString": unsafe extern "C" fn(PyObject, *const c_char) -> PyObject,
    run = c"PyRun_StringFlags": unsafe extern "C-unwind" fn(*const c_char, c_int, PyObject, PyObject, usize) -> PyObject,
    call = c"PyObject_CallFunction": unsafe extern "C-unwind" fn(PyObject, *const c_char, ...) -> PyObject,
    call_method = c"PyObject_CallMethod": unsafe extern "C-unwind" fn(PyObject, *const c_char, *const c_char, ...) -> PyObject,
    new_function = c"PyCFunction_NewEx": unsafe extern "C" fn(*const Method, PyObject, PyObject) -> PyObject,
    build = c"Py_BuildValue": unsafe extern "C" fn(*const c_char, ...) -> PyObject,
    utf8 = c"PyUnicode_AsUTF8": unsafe extern "C" fn(PyObject) -> *const c_char,
    release = c"Py_DecRef": unsafe extern "C-unwind" fn(PyObject),
    error = c"PyErr_Occurred": unsafe extern "C" fn() -> PyObject,
    type_name = c"PyExceptionClass_Name": unsafe extern "C" fn(PyObject) -> *const c_char,
    clear_error = c"PyErr_Clear": unsafe extern "C-unwind" fn(),
}

pub type PendingCall = extern "C-unwind" fn(*mut c_void) -> c_int;
pub type Callback = extern "C-unwind" fn(PyObject, PyObject) -> PyObject;

/// A `PyMethodDef`.
#[repr(C)]
struct Method(*const c_char, Callback, c_int, *const c_char);

/// None unless the process had an interpreter when it was first asked, and that is running now.
pub fn python() -> Option<&'static Python> {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    // Not `get_or_init`: a constructor may come here under the loader's lock, which the lookup takes.
    if PYTHON.get().is_none() {
        let mut found = None;
        for_each_object(|object| {
            found = Python::in_object(object);
            found.is_none()
        });
        let _ = PYTHON.set(found);
    }
    // SAFETY: it can be asked at any time.
    PYTHON.get()?.as_ref().filter(|python| unsafe { (python.is_initialized)() } != 0)
}

/// Proof that this thread has the GIL. An error is the name of a Python exception.
pub struct Gil(&'static Python);

impl Python {
    pub fn is_held_by_this_thread(&self) -> bool {
        // SAFETY: it needs no GIL.
        unsafe { (self.has_gil)() != 0 }
    }

    /// Has the main thread call it between two instructions, or at the latest before `atexit`.
    pub fn call_soon(&self, callback: PendingCall) -> bool {
        // SAFETY: it needs no GIL.
        unsafe { (self.add_pending_call)(callback, std::ptr::null_mut()) == 0 }
    }

    pub fn with_gil<T>(&'static self, work: impl FnOnce(&Gil) -> T) -> T {
        // SAFETY: the calls are paired, and the interpreter's exit waits for this thread.
        let state = unsafe { (self.take_gil)() };
        let result = work(&Gil(self));
        // SAFETY: as above.
        unsafe { (self.give_gil)(state) };
        result
    }

    /// # Safety
    /// Python has called the caller, with the GIL.
    pub unsafe fn without_gil(&self, work: impl FnOnce()) {
        // SAFETY: the caller's promise.
        unsafe {
            let state = (self.suspend)();
            work();
            (self.resume)(state);
        }
    }

    /// # Safety
    /// The caller has the GIL.
    pub unsafe fn none(&self) -> PyObject {
        // SAFETY: the caller's promise.
        unsafe { (self.build)(c"".as_ptr()) }
    }
}

fn terminated(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Gil {
    fn checked(&self, result: PyObject) -> Result<PyObject, String> {
        if result != 0 {
            return Ok(result);
        }
        // SAFETY: we have the GIL, and a call that returns null has set an exception.
        unsafe {
            let name = CStr::from_ptr((self.0.type_name)((self.0.error)())).to_string_lossy().into_owned();
            (self.0.clear_error)();
            Err(name)
        }
    }

    /// A function of `load.py`, which is never unloaded.
    fn of_loader(&self, name: &CStr) -> Result<PyObject, String> {
        static GLOBALS: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: we have the GIL, and only one thread searches at a time.
        unsafe {
            if GLOBALS.load(Relaxed) == 0 {
                let globals = self.checked((self.0.new_dict)())?;
                self.checked((self.0.run)(terminated(LOADER).as_ptr(), FILE_INPUT, globals, globals, 0))?;
                GLOBALS.store(globals, Relaxed);
            }
            Ok((self.0.item)(GLOBALS.load(Relaxed), name.as_ptr()))
        }
    }

    /// Keeps the collector, and as far as it can the other threads, from running meanwhile.
    pub fn paused<T>(&self, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
        let (pause, resume) = (self.of_loader(c"pause")?, self.of_loader(c"resume")?);
        // SAFETY: we have the GIL. A lone tuple is taken as the arguments.
        unsafe {
            let before = self.checked((self.0.call)(pause, std::ptr::null()))?;
            let result = work();
            let resumed = self.checked((self.0.call)(resume, c"N".as_ptr(), before));
            resumed.and(result)
        }
    }

    fn search_module(&self) -> Result<PyObject, String> {
        static LOADED: AtomicUsize = AtomicUsize::new(0);
        if LOADED.load(Relaxed) == 0 {
            let (load, mut module) = (self.of_loader(c"load")?, 0);
            for (name, source) in MODULES {
                let source = terminated(source);
                // SAFETY: we have the GIL, and the format describes the arguments.
                module = self.checked(unsafe {
                    (self.0.call)(load, c"ss".as_ptr(), name.as_ptr(), source.as_ptr())
                })?;
            }
            LOADED.store(module, Relaxed);
        }
        Ok(LOADED.load(Relaxed))
    }

    pub fn call_at_exit(&self, callback: Callback) -> Result<(), String> {
        let method =
            Box::leak(Box::new(Method(c"hipleak".as_ptr(), callback, NO_ARGUMENTS, std::ptr::null())));
        let module = self.search_module()?;
        // SAFETY: as above, and the definition lasts for ever.
        unsafe {
            let function = self.checked((self.0.new_function)(method, 0, 0))?;
            self.checked((self.0.call_method)(module, c"call_at_exit".as_ptr(), c"O".as_ptr(), function))
                .map(drop)
        }
    }

    /// `search.py` describes the request and the answer.
    pub fn search(&self, request: &str, focus: Option<u32>, seconds: f64) -> Result<String, String> {
        let (module, request) = (self.search_module()?, terminated(request));
        // SAFETY: as above, and the text is copied while its object lives.
        unsafe {
            let answer = (self.0.call_method)(
                module,
                c"answer".as_ptr(),
                c"sLd".as_ptr(),
                request.as_ptr(),
                focus.map_or(-1, i64::from),
                seconds,
            );
            let text = self.checked((self.0.utf8)(self.checked(answer)?).addr());
            let text = text.map(|text| CStr::from_ptr(text as *const c_char).to_string_lossy().into_owned());
            (self.0.release)(answer);
            text
        }
    }
}
