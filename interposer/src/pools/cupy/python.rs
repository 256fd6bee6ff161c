//! The little of CPython's C interface that the adapter needs. All of it wants the GIL.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use hipleak_sys::detour::Detour;
use hipleak_sys::elf::{Object, for_each_object};

use crate::intercept::function;

/// The address of a `PyObject`, or 0.
pub type PyObject = usize;

// Offsets in `PyTypeObject`, which no release with a GIL has changed.
pub const TP_DEALLOC: usize = 48;
pub const TP_METHODS: usize = 232;
pub const TP_INIT: usize = 296;
pub const TP_ALLOC: usize = 304;
pub const TP_FINALIZE: usize = 392;
const MODULE_SLOTS: usize = 72;
const EXECUTE_SLOT: c_int = 2;

pub struct Python {
    attribute: unsafe extern "C-unwind" fn(PyObject, *const c_char) -> PyObject,
    call: unsafe extern "C-unwind" fn(PyObject, PyObject) -> PyObject,
    item: unsafe extern "C-unwind" fn(PyObject, isize) -> PyObject,
    to_number: unsafe extern "C-unwind" fn(PyObject) -> u64,
    release: unsafe extern "C-unwind" fn(PyObject),
    clear_error: unsafe extern "C-unwind" fn(),
}

pub fn python() -> Option<&'static Python> {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    let find = || {
        let mut found = None;
        for_each_object(|object| {
            found = Python::in_object(object);
            found.is_none()
        });
        found
    };
    PYTHON.get_or_init(find).as_ref()
}

/// A reference of ours.
pub struct Owned(pub PyObject, &'static Python);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it was made with the GIL, in the same call.
        unsafe { (self.1.release)(self.0) }
    }
}

impl Python {
    fn in_object(object: &Object) -> Option<Python> {
        // SAFETY: the fields have the prototypes of Python's headers.
        unsafe {
            Some(Python {
                attribute: function(object, c"PyObject_GetAttrString")?,
                call: function(object, c"PyObject_CallObject")?,
                item: function(object, c"PySequence_GetItem")?,
                to_number: function(object, c"PyLong_AsUnsignedLongLong")?,
                release: function(object, c"Py_DecRef")?,
                clear_error: function(object, c"PyErr_Clear")?,
            })
        }
    }

    /// # Safety
    /// This, and each method below, needs the GIL, live objects, and no error to be pending.
    unsafe fn own(&'static self, result: PyObject) -> Option<Owned> {
        if result == 0 {
            // SAFETY: the caller's promise.
            unsafe { (self.clear_error)() };
        }
        (result != 0).then(|| Owned(result, self))
    }

    pub unsafe fn attribute(&'static self, object: PyObject, name: &CStr) -> Option<Owned> {
        // SAFETY: the caller's promise.
        unsafe { self.own((self.attribute)(object, name.as_ptr())) }
    }

    pub unsafe fn call(&'static self, callable: PyObject) -> Option<Owned> {
        // SAFETY: the caller's promise.
        unsafe { self.own((self.call)(callable, 0)) }
    }

    pub unsafe fn first_number(&'static self, sequence: PyObject) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.to_number(self.own((self.item)(sequence, 0))?) }
    }

    pub unsafe fn number(&'static self, object: PyObject, name: &CStr) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.to_number(self.attribute(object, name)?) }
    }

    /// The number that a method without arguments returns.
    pub unsafe fn answer(&'static self, object: PyObject, method: &CStr) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.to_number(self.call(self.attribute(object, method)?.0)?) }
    }

    unsafe fn to_number(&self, object: Owned) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe {
            let number = Some((self.to_number)(object.0)).filter(|&number| number != u64::MAX);
            (self.clear_error)();
            number
        }
    }
}

/// The word at an offset of an object or a table.
///
/// # Safety
/// It has one there.
#[inline]
pub unsafe fn word<'a>(object: usize, offset: usize) -> &'a mut usize {
    // SAFETY: the caller's promise.
    unsafe { &mut *((object + offset) as *mut usize) }
}

/// # Safety
/// The place holds a function with the detour's prototype.
pub unsafe fn route(place: &mut usize, detour: &Detour) {
    *place = detour.stand_for(*place);
}

/// The place of the function that runs a module's code.
///
/// # Safety
/// `definition` is what a module's `PyInit` has returned.
pub unsafe fn execute_slot<'a>(definition: PyObject) -> Option<&'a mut usize> {
    // SAFETY: every object has a type with a name, and a definition's slots end with a zero.
    unsafe {
        let type_name = CStr::from_ptr(*word(*word(definition, 8), 24) as *const c_char);
        let slots = (type_name == c"moduledef")
            .then(|| *word(definition, MODULE_SLOTS))
            .filter(|&slots| slots != 0)?;
        let ids = (slots..).step_by(16).map(|slot| (slot, *(slot as *const c_int)));
        ids.take_while(|&(_, id)| id != 0).find(|&(_, id)| id == EXECUTE_SLOT).map(|(slot, _)| word(slot, 8))
    }
}

/// The place of a type's method that is written in C.
///
/// # Safety
/// `class` is a live type.
pub unsafe fn method<'a>(class: PyObject, name: &CStr) -> Option<&'a mut usize> {
    // SAFETY: each `PyMethodDef` is four words that start with a name and a function, and the last has no name.
    unsafe {
        let first = Some(*word(class, TP_METHODS)).filter(|&first| first != 0)?;
        let mut methods = (first..).step_by(32).take_while(|&method| *word(method, 0) != 0);
        methods
            .find(|&method| CStr::from_ptr(*word(method, 0) as *const c_char) == name)
            .map(|method| word(method, 8))
    }
}
