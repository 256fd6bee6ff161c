//! `hipleak run`, alone and around test runners and launchers.

mod signals;
mod suites;
mod usage;
