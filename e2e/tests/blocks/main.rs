//! Blocks inside a program's own arenas, and inside a stand-in for PyTorch's allocator. CuPy, JAX and
//! llama.cpp themselves are in `real/frameworks.rs` and `llama.rs`.

mod arenas;
mod pytorch;
