//! Backward runs on the engine's own threads, while the thread that asked for it waits in
//! `Engine::execute`. That one lends them its stack.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;
use hipleak_unwind::{Loan, Registers};
use parking_lot::Mutex;

use crate::pools::pool::{self, tracking};

/// Its result's place, the engine, and six arguments that are each a word or less.
type Execute = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

// SAFETY: the mangled name has this prototype.
static EXECUTE: Detour = unsafe {
    Detour::new(
        c"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_",
        execute as Execute as _,
    )
};
/// The address of a function that gives -1 on a thread that does no work for a backward.
static CURRENT_TASK: AtomicUsize = AtomicUsize::new(0);
/// Those of the calls that have not returned. Of several at once, the latest gets the blame.
static LOANS: Mutex<Vec<&'static Loan>> = Mutex::new(Vec::new());
static LATEST: AtomicPtr<Loan> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// The thread is the user's, inside `execute`, and its own stack says it all.
    static IS_CALLER: Cell<bool> = const { Cell::new(false) };
}

pub fn attach(library: &Object) {
    if let Some(current_task) = library.export(c"_ZN5torch8autograd25get_current_graph_task_idEv") {
        CURRENT_TASK.store(current_task.address, Ordering::Relaxed);
        pool::attach(&[&EXECUTE], library);
    }
}

/// The stack of the call that this thread works for.
#[inline]
pub fn loan() -> Option<&'static Loan> {
    // SAFETY: loans are never freed.
    let latest = unsafe { LATEST.load(Ordering::Acquire).as_ref() }?;
    // SAFETY: that is the function's prototype, and it was found before any loan was made.
    let current_task =
        unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(CURRENT_TASK.load(Ordering::Relaxed)) };
    (!IS_CALLER.get() && current_task() >= 0).then_some(latest)
}

fn change_loans(change: impl FnOnce(&mut Vec<&'static Loan>)) {
    let mut loans = LOANS.lock();
    change(&mut loans);
    LATEST.store(loans.last().map_or(std::ptr::null(), |&loan| loan).cast_mut(), Ordering::Release);
}

/// It ends also when an exception unwinds.
struct Lending {
    loan: &'static Loan,
    was_caller: bool,
}

impl Drop for Lending {
    fn drop(&mut self) {
        IS_CALLER.set(self.was_caller);
        tracking(|_, _| {
            change_loans(|loans| {
                let position = loans.iter().rposition(|&loan| std::ptr::eq(loan, self.loan));
                position.map(|position| loans.remove(position));
            });
            Ok(())
        });
    }
}

unsafe extern "C-unwind" fn execute(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> u64 {
    // A checkpoint runs a backward inside another, on the engine's thread.
    let (start, outer) = (Registers::here(), loan());
    let _lending = tracking(|session, _| {
        let loan = session.stacks.lend(start, outer)?;
        change_loans(|loans| loans.push(loan));
        Ok(Lending { loan, was_caller: IS_CALLER.replace(outer.is_none()) })
    });
    // SAFETY: it is attached.
    unsafe { EXECUTE.real::<Execute>()(a, b, c, d, e, f, g, h) }
}
