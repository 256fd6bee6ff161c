//! Finds out who is taking VRAM: from the hooked call that the thread is in, or else from its stack.

use std::sync::Arc;

use crate::session::thread::THREAD;
use hipleak_recording::{CallId, Place, StackId, Tracked};
use hipleak_symbols::x86::{self, Target};
use hipleak_sys::elf::{Object, for_each_object};
use hipleak_sys::fork::NoFork;
use hipleak_tracker::Requester;

use super::Purpose;
use crate::intercept::{Tier, routing};
use crate::session::Session;

const MAX_FRAMES: usize = 64;

/// Whose code an object is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Ours,
    Hsa,
    Hip,
    /// The C and C++ libraries, which start the runtimes' own threads.
    System,
    Other,
}

/// What the inner frames of the stack say.
#[derive(Default)]
struct Trace {
    through_hsa: bool,
    through_hip: bool,
    /// The first return address beyond them. None on a thread of theirs.
    caller: Option<usize>,
}

#[inline]
pub fn find(session: Option<&Session>, purpose: Purpose) -> Tracked<Requester> {
    if let Purpose::Scratch(place) = purpose {
        return Ok(Requester::Scratch { place });
    }
    let Some((session, call)) = session.zip(THREAD.with(|thread| thread.call.get())) else {
        return find_on_stack(session, purpose);
    };
    Ok(runtimes_own(purpose, Some(place_in(session, call)?), true))
}

/// A launch or a copy has not captured its stack.
#[inline]
pub fn place_in(session: &Session, call: Place) -> Tracked<Place> {
    if call.stack() == StackId(0) {
        Ok(Place::new(call.call(), session.stacks.capture()?.id))
    } else {
        Ok(call)
    }
}

fn runtimes_own(purpose: Purpose, place: Option<Place>, in_call: bool) -> Requester {
    match purpose {
        Purpose::Physical => Requester::Physical { place, in_call },
        Purpose::Code => Requester::Code { place, in_call },
        _ => Requester::Runtime { place, in_call },
    }
}

#[cold]
fn find_on_stack(session: Option<&Session>, purpose: Purpose) -> Tracked<Requester> {
    let trace = Trace::take(purpose != Purpose::Other);
    let place = || session.map(|session| trace.place(session)).transpose();
    Ok(match trace.caller {
        _ if !trace.through_hsa => Requester::Unknown,
        Some(address) if !trace.through_hip => Requester::Library {
            path: object_at(address, path).unwrap_or_else(|| "generated code".into()),
            place: place()?,
        },
        Some(_) => runtimes_own(purpose, place()?, false),
        None => runtimes_own(purpose, None, false),
    })
}

impl Trace {
    /// This works without a session, which the fast unwinder needs.
    fn take(through_hsa: bool) -> Trace {
        let (mut trace, mut frames) = (Trace { through_hsa, ..Trace::default() }, 0);
        let _no_fork = NoFork::enter();
        // SAFETY: libgcc's unwinder is thread-safe; the crate's lock is for other platforms.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                trace.add(frame.ip().addr());
                frames += 1;
                trace.caller.is_none() && frames < MAX_FRAMES
            });
        }
        trace
    }

    fn add(&mut self, address: usize) {
        match object_at(address, owner).unwrap_or(if address == 0 { Owner::System } else { Owner::Other }) {
            Owner::Ours | Owner::System => {}
            Owner::Hsa => self.through_hsa = true,
            Owner::Hip => self.through_hip = true,
            // Another preload may stand between HSA and our `ioctl`.
            Owner::Other if !self.through_hsa => {}
            Owner::Other => self.caller = Some(address),
        }
    }

    fn place(&self, session: &Session) -> Tracked<Place> {
        let target =
            self.caller.and_then(|address| object_at(address, |object| called_from(object, address))?);
        let call = match target.and_then(|target| export_at(target, self.through_hip)) {
            Some(name) => session.calls.id(session.journal, &name)?,
            None => CallId::default(),
        };
        Ok(Place::new(call, session.stacks.capture()?.id))
    }
}

fn object_at<T>(address: usize, describe: impl Fn(&Object) -> T) -> Option<T> {
    let mut description = None;
    for_each_object(|object| {
        description = object.addresses().contains(&address).then(|| describe(object));
        description.is_none()
    });
    description
}

fn owner(object: &Object) -> Owner {
    let is_named = |names: &[&str]| {
        object
            .soname()
            .is_some_and(|soname| names.iter().any(|name| soname.to_bytes().starts_with(name.as_bytes())))
    };
    match routing::tier_of(object) {
        Some(Tier::Runtime) => Owner::Hip,
        Some(Tier::Below) => Owner::Hsa,
        _ if object.is_ours() => Owner::Ours,
        _ if is_named(&["libhsakmt"]) => Owner::Hsa,
        _ if is_named(&["libc.so", "libpthread.so", "libstdc++.so", "ld-linux"]) => Owner::System,
        _ => Owner::Other,
    }
}

fn path(object: &Object) -> Arc<str> {
    match object.path.to_string_lossy() {
        path if path.is_empty() => std::env::current_exe().unwrap_or_default().to_string_lossy().into(),
        path => path.into(),
    }
}

/// The function that the object's call before `return_address` reached through its import table.
/// An export often ends by jumping to an unnamed function, so the stack alone does not name it.
fn called_from(object: &Object, return_address: usize) -> Option<usize> {
    let code = |address: u64| object.bytes_at(address as usize);
    let slot = x86::calls_before(&code, return_address as u64).find_map(|target| match target {
        Target::Address(stub) => x86::slot_of_stub(&code, stub),
        Target::Slot(slot) => Some(slot),
    })?;
    code(slot).first_chunk().copied().map(usize::from_le_bytes)
}

fn export_at(address: usize, of_hip: bool) -> Option<String> {
    let mut name = None;
    for_each_object(|object| {
        if owner(object) == if of_hip { Owner::Hip } else { Owner::Hsa } {
            let export = object.exports().find(|export| export.address == address);
            name = export.map(|export| export.name.to_string_lossy().into_owned());
        }
        name.is_none()
    });
    name
}
