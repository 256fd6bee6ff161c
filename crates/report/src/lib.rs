//! The report: what every renderer formats, and what the JSON format stores.

#![forbid(unsafe_code)]

mod accounting;
mod allocators;
mod culprit;
mod ending;
mod json;
mod keepers;
mod merge;
mod model;
pub mod names;
mod outcome;
mod plumbing;
mod site;
mod usage;
pub mod wording;

pub use accounting::{
    Accounting, AccountingLine, Balance, LibraryShare, PartHolding, Retention, ScratchSummary, part_name,
};
pub use allocators::{AllocatorSummary, PoolShare, PoolUse};
pub use culprit::{culprit, culprit_frame, from_culprit, named_culprit};
pub use ending::{FailedCommand, TestEnd, TestShare};
pub use keepers::{Keeper, Keepers, Root};
pub use merge::{Findings, sort};
pub use model::*;
pub use outcome::*;
pub use site::{NAMES_IN_ID, finding_id, id_frames, id_of_names, is_id, own_frames, site_key};
pub use usage::*;
