//! `cuGetProcAddress`, through which the CUDA runtime gets every function. Its answers ignore the
//! driver's symbol table, but each is an export, so its address tells which version it is.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{plain_name, table};
use crate::intercept::names::has_telling_word;
use crate::intercept::{Runtime, SUCCESS, Status};
use crate::session::note_gap;

/// # Safety
/// `name` and `out` are the arguments of a call that has returned `status`.
pub unsafe fn hands_out_hook(driver: &Runtime, status: Status, name: u64, out: u64) -> Status {
    if status != SUCCESS || name == 0 || out == 0 {
        return status;
    }
    // SAFETY: the driver has just read the one and written the other.
    let (name, function) = unsafe { (CStr::from_ptr(name as *const _), &mut *(out as *mut usize)) };
    match driver.hook_for(*function) {
        Some(hook) => *function = hook,
        None => drop(catch_unwind(AssertUnwindSafe(|| note_if_missed(driver, name, *function)))),
    }
    status
}

/// The report already names a newer driver's unknown exports.
fn note_if_missed(driver: &Runtime, name: &CStr, function: usize) {
    let name = name.to_str().unwrap_or_default();
    let mut rows = table::ROWS.all.iter().filter(|row| plain_name(row.name()) == name).peekable();
    let matters = function != 0 && has_telling_word(name) && rows.peek().is_some();
    if matters && driver.has_only_known_calls() && !rows.any(|row| (row.hooks)().contains(&function)) {
        note_gap(format!(
            "the driver handed out a {name} that is none of its exports, so it could not be hooked"
        ));
    }
}
