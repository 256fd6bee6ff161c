//! The report: what every renderer formats, and what the JSON format stores.

mod model;

pub use model::*;
