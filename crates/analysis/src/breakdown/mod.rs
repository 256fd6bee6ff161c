//! A report's memory as the formats show it: by stack, by line and over time. They add up nothing themselves.

mod lines;
mod samples;
mod stacks;
#[cfg(test)]
mod tests;

pub use lines::{Line, Lines};
pub use samples::{Band, Burst, Reserve, Samples};
pub use stacks::StackShare;
