//! Finds out who is taking VRAM: from the hooked call that the thread is in, or else from its stack.

use std::sync::Arc;

use hipleak_recording::Tracked;
use hipleak_recording::layout::MAX_CALLS;
use hipleak_recording::{CallId, Note, Place, StackId};
use hipleak_sys::elf::{Object, for_each_object};
use hipleak_tracker::Asker;
use hipleak_tracker::thread::THREAD;

use super::{Errand, hsa, lock, watch};
use crate::runtimes::hip::Family;
use crate::session::Session;

/// Calls that are not hooked get ids from the top down, clear of the table's.
const MAX_UNHOOKED_CALLS: usize = 256;
const MAX_FRAMES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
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
pub fn find(session: Option<&Session>, errand: Errand) -> Tracked<Asker> {
    let Some((session, call)) = session.zip(THREAD.with(|thread| thread.call.get())) else {
        return find_on_stack(session, errand);
    };
    let place = match errand {
        Errand::MakingPhysical => return Ok(Asker::Physical { in_call: true }),
        // Code is loaded at the first use of each part of the program, so it only seems to pile up.
        Errand::LoadingCode => None,
        _ if call.stack() != StackId(0) => Some(call),
        _ => Some(Place::new(call.call(), session.stacks.capture()?.id)),
    };
    Ok(Asker::Runtime { place, in_call: true })
}

#[cold]
fn find_on_stack(session: Option<&Session>, errand: Errand) -> Tracked<Asker> {
    let trace = Trace::take(errand != Errand::Other);
    let place = || session.map(|session| trace.place(session)).transpose();
    Ok(match trace.caller {
        _ if !trace.through_hsa => Asker::Unknown,
        _ if trace.through_hip && errand == Errand::MakingPhysical => Asker::Physical { in_call: false },
        Some(address) if !trace.through_hip => Asker::Library {
            path: object_at(address, path).unwrap_or_else(|| "generated code".into()),
            place: place()?,
        },
        Some(_) if errand != Errand::LoadingCode => Asker::Runtime { place: place()?, in_call: false },
        _ => Asker::Runtime { place: None, in_call: false },
    })
}

impl Trace {
    /// This works without a session, which the fast unwinder needs.
    fn take(through_hsa: bool) -> Trace {
        let (mut trace, mut frames) = (Trace { through_hsa, ..Trace::default() }, 0);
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
        match object_at(address, layer).unwrap_or(if address == 0 { Layer::System } else { Layer::Other }) {
            Layer::Ours | Layer::System => {}
            Layer::Hsa => self.through_hsa = true,
            Layer::Hip => self.through_hip = true,
            // Another preload may stand between HSA and our `ioctl`.
            Layer::Other if !self.through_hsa => {}
            Layer::Other => self.caller = Some(address),
        }
    }

    fn place(&self, session: &Session) -> Tracked<Place> {
        let target =
            self.caller.and_then(|address| object_at(address, |object| called_from(object, address))?);
        let call = match target.and_then(|target| export_at(target, self.through_hip)) {
            Some(name) => call_id(session, name)?,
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

fn layer(object: &Object) -> Layer {
    let is_named = |names: &[&str]| {
        object
            .soname()
            .is_some_and(|soname| names.iter().any(|name| soname.to_bytes().starts_with(name.as_bytes())))
    };
    match () {
        () if object.is_ours() => Layer::Ours,
        () if hsa::is_hsa(object) || is_named(&["libhsakmt"]) => Layer::Hsa,
        () if Family::Hip.recognise(object).is_some() => Layer::Hip,
        () if is_named(&["libc.so", "libpthread.so", "libstdc++.so", "ld-linux"]) => Layer::System,
        () => Layer::Other,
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
    const ENDBR64: [u8; 4] = [0xF3, 0x0F, 0x1E, 0xFA];
    const BND: [u8; 1] = [0xF2];
    let after =
        |end: usize| Some(end.wrapping_add_signed(i32::from_le_bytes(read(object, end - 4)?) as isize));
    let slot = match read(object, return_address.checked_sub(6)?)? {
        [0xFF, 0x15] => after(return_address)?,
        [_, 0xE8] => {
            let mut stub = after(return_address)?;
            stub += if read(object, stub)? == ENDBR64 { ENDBR64.len() } else { 0 };
            stub += usize::from(read(object, stub)? == BND);
            (read(object, stub)? == [0xFF, 0x25]).then(|| after(stub + 6))??
        }
        _ => return None,
    };
    read(object, slot).map(usize::from_le_bytes)
}

fn read<const N: usize>(object: &Object, address: usize) -> Option<[u8; N]> {
    let offset = address.wrapping_sub(object.bias) as u64;
    let holds = |segment: &libc::Elf64_Phdr| {
        let end = offset.checked_sub(segment.p_vaddr).and_then(|start| start.checked_add(N as u64));
        segment.p_type == libc::PT_LOAD
            && segment.p_flags & libc::PF_R != 0
            && end.is_some_and(|end| end <= segment.p_memsz)
    };
    // SAFETY: the bytes lie in a readable segment of an object that stays loaded during the visit.
    object.segments.iter().any(holds).then(|| unsafe { (address as *const [u8; N]).read() })
}

fn export_at(address: usize, of_hip: bool) -> Option<String> {
    let mut name = None;
    for_each_object(|object| {
        if layer(object) == if of_hip { Layer::Hip } else { Layer::Hsa } {
            let export = object.exports().find(|export| export.address == address);
            name = export.map(|export| export.name.to_string_lossy().into_owned());
        }
        name.is_none()
    });
    name
}

fn call_id(session: &Session, name: String) -> Tracked<CallId> {
    let mut names = lock(&watch().call_names);
    let position = names.iter().position(|known| *known == name).unwrap_or(names.len());
    if position == MAX_UNHOOKED_CALLS {
        return Ok(CallId::default());
    }
    let id = CallId(MAX_CALLS - position as u16);
    if position == names.len() {
        session.journal.note(&Note::Call { id, name: name.clone() })?;
        names.push(name);
    }
    Ok(id)
}
