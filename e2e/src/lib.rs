//! The harness of the end-to-end tests, which use hipleak as its users do: through the built
//! command and library, and none of its crates. Run `cargo build --workspace` first.
//!
//! ```no_run
//! use hipleak_e2e::{Runtime, leak};
//!
//! for hip in Runtime::all() {
//!     let report = hip.app("field/event_per_launch").run().report();
//!     report.assert_findings(&[leak("event").count(50).site("time_launch")]);
//! }
//! ```

mod blocks;
mod holders;
mod ledger;
mod namespaces;
mod outcome;
mod paths;
mod program;
mod report;
mod runtime;
mod table;

pub use blocks::{culprit_line, marked_line};
pub use holders::Holders;
pub use ledger::Ledger;
pub use namespaces::unshare;
pub use outcome::Outcome;
pub use paths::{hipleak_path, library_path, python, repository, skip, tool, tools_dir};
pub use program::{Folder, Mode, Program, Running, hipleak};
pub use report::{Expected, Finding, Report, dangling, finding, leak, misuse};
pub use runtime::{Runtime, build};
pub use table::{Row, table};

pub const KIB: u64 = 1024;
pub const MIB: u64 = 1024 * KIB;
