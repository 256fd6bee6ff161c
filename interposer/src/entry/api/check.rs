//! The check that a program asks for while it runs.

use std::panic::catch_unwind;

use hipleak_recording::{Check, Source};
use hipleak_render::on_request::{self, Answer};
use hipleak_sys::mapping;

use super::guarded;
use crate::intercept::routing;
use crate::session::{self, Session};

// The constants of `hipleak.h`.
const CLEAN: i64 = 0;
const INCOMPLETE: i64 = -1;
const NO_HIP: i64 = -2;

/// The calling thread's own stack may be small.
const REPORT_STACK_BYTES: usize = 8 << 20;
/// Reading debug data takes memory, and running out of it would abort the program.
const REPORT_HEADROOM_BYTES: usize = 1 << 30;

/// The result, and the report unless it is clean.
pub fn check(check: Check) -> (i64, Option<String>) {
    match catch_unwind(|| answer(check)).unwrap_or_else(|_| Some(unseen("hipleak hit a fault of its own"))) {
        None => (NO_HIP, Some("hipleak: no HIP call was seen in this process.\n".to_owned())),
        Some(Answer::Clean) => (CLEAN, None),
        Some(Answer::Incomplete { report }) => (INCOMPLETE, Some(report)),
        Some(Answer::Leaked { handles, report }) => (handles as i64, Some(report)),
    }
}

fn unseen(reason: &str) -> Answer {
    Answer::Incomplete { report: format!("hipleak: incomplete: {reason}.\n") }
}

fn stopped() -> Answer {
    unseen(
        "this process was forked after HIP had started, or tracking has stopped and the report of the run says why",
    )
}

/// None where no HIP call was seen.
fn answer(check: Check) -> Option<Answer> {
    match session::started_session() {
        Some(session) if session.is_tracking() => Some(examine(session, check)),
        Some(_) => Some(stopped()),
        None if session::has_tried_to_start() => Some(unseen("this process could not be tracked")),
        None => missed_runtimes().first().map(|reason| unseen(reason)),
    }
}

/// A forked child may find the loader's list locked for ever.
fn missed_runtimes() -> Vec<String> {
    if session::is_forked() { Vec::new() } else { routing::missed_runtimes() }
}

fn examine(session: &Session, mut check: Check) -> Answer {
    // A mark from the future is not this process's, and would make any leak look clean.
    if check.since > check.until.min(super::last_id()) {
        return unseen(
            "the check was given a mark that this process has not reached, or two in the wrong order",
        );
    }
    let gaps = missed_runtimes();
    let Some(owes) = guarded(session, || Ok(session.tracker.owes_any(&check))) else {
        return stopped();
    };
    if !owes && gaps.is_empty() && !session.journal.has_gap() && !crate::pools::any_unrecognised() {
        return Answer::Clean;
    }
    if !hipleak_sys::sandbox::allows_files() {
        return unseen(
            "handles are live or something went unseen, and the seccomp filter forbids saying more",
        );
    }
    let size = session.journal.size().unwrap_or(0) as usize;
    if !mapping::has_address_space(REPORT_HEADROOM_BYTES + 4 * size) {
        return unseen(
            "handles are live or something went unseen, and too little memory is left to say more",
        );
    }
    stacker::grow(REPORT_STACK_BYTES, || match super::copy_recording(session) {
        Ok(recording) => {
            check.freed =
                guarded(session, || Ok(session.tracker.blocks_that_outlived_marks())).unwrap_or_default();
            on_request::check(recording, &check, gaps, &session.options)
        }
        Err(error) => unseen(&format!("{error:#}")),
    })
}
