//! Backward runs on the engine's own threads, while the thread that asked for it waits in
//! `Engine::execute`. That one lends them its stack.

use std::cell::Cell;
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;
use hipleak_unwind::{LentStack, Registers};
use parking_lot::Mutex;

use crate::pools::pool::{self, ServedCall, tracking};
use crate::session::LENT_STACK;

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
/// The calls that have not returned. Of several at once, the latest gets the blame.
static CALLS: Mutex<Vec<ServedCall>> = Mutex::new(Vec::new());
static IS_ANY_OPEN: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The thread is the user's, inside `execute`, and its own stack says it all.
    static IS_CALLER: Cell<bool> = const { Cell::new(false) };
}

pub fn attach(library: &Object) {
    if let Some(current_task) = library.export(c"_ZN5torch8autograd25get_current_graph_task_idEv") {
        CURRENT_TASK.store(current_task.address, Ordering::Relaxed);
        let _ = LENT_STACK.set(lent_stack);
        pool::attach(&[&EXECUTE], library);
    }
}

/// The call that this thread works for.
#[inline]
pub fn served() -> Option<ServedCall> {
    if is_serving() { tracking(|_, _| Ok(latest_call()))? } else { None }
}

/// Its stack, for a thread that is inside a hook.
fn lent_stack() -> Option<&'static LentStack> {
    if is_serving() { latest_call()?.stack } else { None }
}

#[inline]
fn is_serving() -> bool {
    // SAFETY: that is the function's prototype, and it was found before any call was seen.
    let current_task =
        || unsafe { transmute::<usize, extern "C" fn() -> i32>(CURRENT_TASK.load(Ordering::Relaxed))() };
    IS_ANY_OPEN.load(Ordering::Acquire) && current_task() >= 0
}

fn latest_call() -> Option<ServedCall> {
    let call = *CALLS.lock().last()?;
    Some(ServedCall { stack: call.stack.filter(|_| !IS_CALLER.get()), ..call })
}

fn change_calls(change: impl FnOnce(&mut Vec<ServedCall>)) {
    let mut calls = CALLS.lock();
    change(&mut calls);
    IS_ANY_OPEN.store(!calls.is_empty(), Ordering::Release);
}

/// It ends also when an exception unwinds.
struct OpenCall {
    stack: &'static LentStack,
    was_caller: bool,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        IS_CALLER.set(self.was_caller);
        let is_this = |call: &ServedCall| call.stack.is_some_and(|stack| std::ptr::eq(stack, self.stack));
        tracking(|_, _| {
            change_calls(|calls| {
                if let Some(position) = calls.iter().rposition(is_this) {
                    calls.remove(position);
                }
            });
            Ok(())
        });
    }
}

unsafe extern "C-unwind" fn execute(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> u64 {
    // A checkpoint runs a backward inside another, on the engine's thread.
    let (start, outer) = (Registers::here(), served());
    let _open = tracking(|session, _| {
        let lent = outer.and_then(|outer| outer.stack);
        let stack = session.stacks.lend(start, lent)?;
        let began = outer.map_or_else(|| session.tracker.work(), |outer| outer.began);
        change_calls(|calls| calls.push(ServedCall { stack: Some(stack), began }));
        Ok(OpenCall { stack, was_caller: IS_CALLER.replace(lent.is_none()) })
    });
    // SAFETY: it is attached.
    unsafe { EXECUTE.real::<Execute>()(a, b, c, d, e, f, g, h) }
}
