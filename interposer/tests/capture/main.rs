//! The stacks that the library records, native and Python.

mod native;
mod python;
