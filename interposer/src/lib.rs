//! `libhipleak.so`: watches a program's HIP calls from inside its process, and records what it owns.
//!
//! The program must behave as it would without us. So the library starts no thread, installs no
//! signal handler, keeps no descriptor open, and lets no panic or `errno` of its own escape.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("libhipleak.so needs x86-64 Linux with glibc");

mod entry;
mod holders;
mod intercept;
mod ledger;
mod pools;
mod runtimes;
mod session;

#[global_allocator]
static HEAP: hipleak_sys::heap::Heap = hipleak_sys::heap::Heap;
