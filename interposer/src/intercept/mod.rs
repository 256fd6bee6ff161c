//! The hook engine. A [`Table`] describes a runtime, [`routing`] points that runtime at the table's
//! hooks, and each row's [`effects`] turn a call into events. Nothing here knows any one runtime.

pub mod arguments;
pub mod below;
mod call;
pub mod causes;
pub mod effects;
pub mod graphs;
mod hooks;
pub mod names;
pub mod routing;
mod runtime;
mod seccomp;
pub mod sharing;
mod table;

pub use call::{Call, intercept};
pub(crate) use hooks::hooks;
pub use runtime::{Inquiries, NoInquiries, Runtime, function};
pub use table::{COPIES, Conventions, Row, Rows, Since, Table, Tier};

/// What every hooked call returns.
pub type Status = i32;

pub const SUCCESS: Status = 0;
