//! Follows a test runner from case to case, by what it does anyway: GoogleTest flushes a line, and
//! pytest sets a variable.

mod google_test;
mod unbuffered;

use std::ffi::{CStr, c_char, c_int};
use std::sync::Mutex;

use hipleak_recording::journal::Table;
use hipleak_recording::secrets::scrub_text;
use hipleak_recording::{Process, Slot, TestCaseRecord, TestEnd, Tracked};
use hipleak_sys::SavedErrno;

use super::api::{guarded, last_id};
use super::interpose::interpose;
use crate::session::{Session, started_session};

/// Looking for the cases that left nothing takes a pass over all handles, so it waits for so many.
const CASES_PER_SWEEP: usize = 128;

struct Running {
    name: String,
    record: TestCaseRecord,
    /// None until there is a recording.
    slot: Option<Slot<TestCaseRecord>>,
}

struct Cases {
    running: Option<Running>,
    begun: u64,
    /// In order.
    ended: Vec<Slot<TestCaseRecord>>,
    kept_by_last_sweep: usize,
    table: Option<Table<TestCaseRecord>>,
}

static CASES: Mutex<Cases> =
    Mutex::new(Cases { running: None, begun: 0, ended: Vec::new(), kept_by_last_sweep: 0, table: None });

/// Never waits: a forked child may find the lock held for good.
fn change(work: impl FnOnce(&mut Cases, Option<&'static Session>)) {
    let (session, _errno) = (started_session(), SavedErrno::new());
    if session.is_some_and(|session| !session.is_tracking()) {
        return;
    }
    if let Ok(mut cases) = CASES.try_lock() {
        work(&mut cases, session);
        session.map(|session| guarded(session, || cases.write(session)));
    }
}

/// Records the case that began before the first HIP call.
pub fn session_started() {
    change(|_, _| ());
}

fn begin(name: &str) {
    change(|cases, session| {
        if cases.running.as_ref().is_none_or(|running| running.name != name) {
            cases.end(TestEnd::Unknown, session);
            cases.begun += 1;
            let last_misuse =
                session.and_then(|session| guarded(session, || Ok(session.tracker.last_misuse())));
            let record =
                TestCaseRecord::begun(cases.begun, last_id(), last_misuse.unwrap_or(0), &scrub_text(name));
            cases.running = Some(Running { name: name.to_owned(), record, slot: None });
        }
    });
}

/// Ends the running case, if it has that name or none is given.
fn end(name: Option<&str>, ending: TestEnd) {
    change(|cases, session| {
        if cases.running.as_ref().is_some_and(|running| name.is_none_or(|name| name == running.name)) {
            cases.end(ending, session);
        }
    });
}

impl Cases {
    fn write(&mut self, session: &Session) -> Tracked {
        if let Some(running) = self.running.as_mut().filter(|running| running.slot.is_none()) {
            let table = self.table.get_or_insert_with(|| Table::new(session.journal));
            running.slot = Some(table.insert(running.record)?);
        }
        Ok(())
    }

    fn end(&mut self, ending: TestEnd, session: Option<&Session>) {
        let slot = self.running.take().and_then(|running| running.slot);
        let (Some(slot), Some(table), Some(session)) = (slot, &mut self.table, session) else { return };
        guarded(session, || {
            (table[slot].until, table[slot].ending) = (last_id(), ending as u64);
            table[slot].misuses_until = session.tracker.last_misuse();
            self.ended.push(slot);
            if self.ended.len() >= CASES_PER_SWEEP + 2 * self.kept_by_last_sweep {
                sweep(&mut self.ended, table, session);
                self.kept_by_last_sweep = self.ended.len();
            }
            Ok(())
        });
    }
}

/// Forgets the cases that misused nothing, and of which no handle is live.
fn sweep(ended: &mut Vec<Slot<TestCaseRecord>>, table: &mut Table<TestCaseRecord>, session: &Session) {
    let mut is_needed =
        Vec::from_iter(ended.iter().map(|&case| table[case].misuses_until > table[case].misuses_since));
    session.tracker.for_each_owed(|id| {
        let position = ended.partition_point(|&case| table[case].until < id);
        if ended.get(position).is_some_and(|&case| table[case].since < id) {
            is_needed[position] = true;
        }
    });
    let mut is_needed = is_needed.into_iter();
    ended.retain(|&case| {
        let stays = is_needed.next() == Some(true);
        if !stays {
            table.remove(case);
        }
        stays
    });
}

interpose! {
    fn fflush(stream: *mut libc::FILE) -> c_int {
        google_test::before_flush(stream);
        let result = next::fflush(stream);
        unbuffered::after_flush(stream);
        result
    }
    fn setenv(name: *const c_char, value: *const c_char, replaces: c_int) -> c_int {
        let result = next::setenv(name, value, replaces);
        if result == 0 && replaces != 0 && names_a_test(name) {
            match Process::test_in(&CStr::from_ptr(value).to_string_lossy()) {
                Some(test) => begin(test),
                None => end(None, TestEnd::Unknown),
            }
        }
        result
    }
    fn unsetenv(name: *const c_char) -> c_int {
        let result = next::unsetenv(name);
        if result == 0 && names_a_test(name) {
            end(None, TestEnd::Unknown);
        }
        result
    }
}

/// # Safety
/// `variable` is a C string.
unsafe fn names_a_test(variable: *const c_char) -> bool {
    // SAFETY: the caller's contract.
    let variable = unsafe { CStr::from_ptr(variable) }.to_bytes();
    Process::TEST_VARIABLES.iter().any(|known| known.as_bytes() == variable)
}
