//! The report: what every renderer formats, and what the JSON format stores.

mod accounting;
mod builder;
mod json;
mod merge;
mod model;
mod site;
mod usage;

pub use accounting::{Accounting, AccountingLine, Balance, LibraryShare, Retention, ScratchSummary};
pub use builder::Builder;
pub use merge::{Findings, sort};
pub use model::*;
pub use site::{finding_id, id_frames, is_id, site_key, user_frame};
pub use usage::*;

pub use crate::symbolize::SymbolOptions;
