//! `hipleak run`, alone and around test runners and launchers.

mod children;
mod evidence;
mod signals;
mod suites;
mod usage;
