//! HIP: which of its calls we hook, and what each means to the tracker.

mod call;
mod effects;
mod graphs;
mod hooks;
mod layouts;
mod rules;
mod runtime;
mod table;
#[cfg(test)]
mod tests;
mod unknown_calls;

pub use graphs::Graphs;
pub use runtime::{COPIES, Family, RUNTIME_NAME, Runtime};

/// `hipError_t`, or `hiprtcResult`.
type Status = i32;

const SUCCESS: Status = 0;
const OUT_OF_MEMORY: Status = 2;
