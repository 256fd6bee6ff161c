//! Reads the calling thread's frames from a CPython interpreter.
//!
//! It needs no GIL: only a thread itself changes its frames, and they keep their code objects
//! alive, whose names and lines never change.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::path::PathBuf;
use std::slice;

use hipleak_recording::{FrameId, InterpretedFrame};
use hipleak_symbols::is_interpreter_module;
use hipleak_sys::elf::Object;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::layout::{self, CodeLayout, CurrentFrame, Entries, FrameLayout, Layout, Position};
use crate::memo::mixed;

/// Names and paths are cut here.
const MAX_CHARACTERS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Interpreter {
    layout: &'static Layout,
    module: (usize, usize),
    evaluator: (usize, usize),
    /// Its module holds nothing else, unlike a program that links Python statically.
    pub is_whole_module: bool,
    this_thread: unsafe extern "C" fn() -> usize,
    is_finalizing: unsafe extern "C" fn() -> c_int,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
}

/// A frame of the calling thread, good until the hook returns.
#[derive(Clone, Copy)]
pub struct RunningFrame {
    code: usize,
    /// In bytes of bytecode.
    position: i32,
    /// An address inside the native frame that runs it.
    pub host: usize,
}

/// # Safety
/// `object` is live, and has a field of this type at `offset`.
#[inline]
unsafe fn field<T>(object: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { ((object + offset) as *const T).read_volatile() }
}

impl Interpreter {
    /// None unless the object is a CPython whose layout we know.
    pub fn in_object(object: &Object) -> Option<Interpreter> {
        let address = |name: &CStr| object.export(name).map(|export| export.address);
        let evaluator = object.export(c"_PyEval_EvalFrameDefault")?;
        let is_free_threaded = address(c"_Py_DecRefShared").is_some();
        if is_free_threaded {
            return None;
        }
        let path = match object.path.to_string_lossy().as_ref() {
            "" => hipleak_sys::executable().to_owned(),
            name => PathBuf::from(name),
        };
        let module = object.addresses();
        // SAFETY: these are the functions' prototypes, and the version can be asked for at any time.
        unsafe {
            let version =
                transmute::<usize, unsafe extern "C" fn() -> *const c_char>(address(c"Py_GetVersion")?);
            let version = CStr::from_ptr(version()).to_string_lossy();
            let is_finalizing = address(c"Py_IsFinalizing").or_else(|| address(c"_Py_IsFinalizing"))?;
            Some(Interpreter {
                layout: Layout::of(&version, address(c"_Py_ForgetReference").is_some())?,
                module: (module.start, module.end),
                evaluator: (evaluator.address, evaluator.address + evaluator.bytes),
                is_whole_module: is_interpreter_module(&path),
                this_thread: transmute::<usize, unsafe extern "C" fn() -> usize>(address(
                    c"PyGILState_GetThisThreadState",
                )?),
                is_finalizing: transmute::<usize, unsafe extern "C" fn() -> c_int>(is_finalizing),
                line_at: transmute::<usize, unsafe extern "C" fn(usize, c_int) -> c_int>(address(
                    c"PyCode_Addr2Line",
                )?),
            })
        }
    }

    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        (self.module.0..self.module.1).contains(&address)
    }

    pub fn is_evaluator(&self, address: usize) -> bool {
        (self.evaluator.0..self.evaluator.1).contains(&address)
    }

    /// Adds up to `limit` frames, innermost first. `evaluators` are the stack pointers of the native
    /// frames that run Python code, for a release that does not tell them itself.
    ///
    /// # Safety
    /// The interpreter is loaded.
    pub unsafe fn frames(
        &self,
        mut evaluators: impl Iterator<Item = usize>,
        limit: usize,
        out: &mut Vec<RunningFrame>,
    ) {
        // SAFETY: the caller's promise keeps the interpreter loaded, and the layout is its own.
        unsafe {
            let Some((mut frame, mut cframe)) = self.innermost() else { return };
            let mut without_host = 0;
            // Past the limit, it goes on only to learn the last frames' host.
            while frame != 0 && (out.len() < limit || without_host < out.len()) {
                let is_shim = self.is_shim(frame);
                if !is_shim && out.len() < limit {
                    out.extend(self.running(frame));
                }
                let host = match self.layout.entries {
                    Entries::OneCallEach => Some(evaluators.next().unwrap_or(0)),
                    Entries::CFrames { previous, is_entry, .. } => {
                        is_entry.is_none_or(|is_entry| field::<u8>(frame, is_entry) != 0).then(|| {
                            let outer = if cframe == 0 { 0 } else { field(cframe, previous) };
                            std::mem::replace(&mut cframe, outer)
                        })
                    }
                    Entries::Shims { .. } => is_shim.then_some(frame),
                };
                if let Some(host) = host {
                    out[without_host..].iter_mut().for_each(|running| running.host = host);
                    without_host = out.len();
                }
                frame = field(frame, self.layout.frame.caller);
            }
        }
    }

    /// Equal while the innermost `limit` frames are at the same places of the same code objects. None
    /// without a frame. It does a fraction of the work of [`Self::frames`].
    ///
    /// # Safety
    /// The interpreter is loaded.
    #[inline]
    pub unsafe fn key_of_frames(&self, limit: usize) -> Option<u64> {
        let FrameLayout { caller, code, ref position } = self.layout.frame;
        let CodeLayout { name, file, lines, .. } = self.layout.code;
        // A pointer's lower half tells the place as well as an index does.
        let (Position::Index { field: position, .. } | Position::Pointer { field: position, .. }) = *position;
        // SAFETY: the frames are this thread's, and each but a shim holds a reference to its code.
        unsafe {
            let (mut frame, mut key, mut left) = (self.innermost()?.0, 0, limit);
            while frame != 0 && left > 0 {
                if !self.is_shim(frame) {
                    let code = field::<usize>(frame, code) & !layout::REFERENCE_TAG;
                    let place = code as u64 ^ u64::from(field::<u32>(frame, position)) << 32;
                    // These tell it from code that has had its address.
                    let parts = [name, file, lines].map(|at| field::<u64>(code, at));
                    key = mixed(key, parts.into_iter().fold(place, |sum, part| sum.rotate_left(19) ^ part));
                    left -= 1;
                }
                frame = field(frame, caller);
            }
            (left < limit).then_some(key)
        }
    }

    #[inline(always)]
    unsafe fn is_shim(&self, frame: usize) -> bool {
        // SAFETY: the caller passes a frame of this thread's chain.
        matches!(self.layout.entries, Entries::Shims { owner } if unsafe { field::<u8>(frame, owner) } >= layout::OWNED_BY_C)
    }

    /// The thread's current frame, and its first `cframe` where those are needed.
    #[inline]
    unsafe fn innermost(&self) -> Option<(usize, usize)> {
        // SAFETY: these need no GIL, and a thread's state lives until shutdown.
        unsafe {
            let thread = Some((self.this_thread)()).filter(|&thread| thread != 0)?;
            // A framework's workers have a state and run no Python code. This spares them a system call.
            if (self.is_finalizing)() == 0 && self.current_frame(thread, &field(thread, 0)) == 0 {
                return None;
            }
            let state = self.copy_state(thread)?;
            let cframe =
                if let Entries::CFrames { first, .. } = self.layout.entries { state[first / 8] } else { 0 };
            Some((self.current_frame(thread, &state), cframe))
        }
    }

    #[inline]
    unsafe fn current_frame(&self, thread: usize, state: &[usize; layout::STATE_WORDS]) -> usize {
        match self.layout.current_frame {
            CurrentFrame::InThread(offset) => state[offset / 8],
            // While no Python code runs, the record is a part of the state.
            CurrentFrame::InCFrame(cframe, _)
                if state[cframe / 8].wrapping_sub(thread) < layout::STATE_BYTES =>
            {
                0
            }
            // SAFETY: the record lies on this thread's stack.
            CurrentFrame::InCFrame(cframe, offset) => unsafe { field(state[cframe / 8], offset) },
        }
    }

    /// At shutdown the main thread frees the states of daemon threads, though not their frames. So
    /// another thread has the kernel make the copy, which counts only if shutdown has not begun by then.
    unsafe fn copy_state(&self, thread: usize) -> Option<[usize; layout::STATE_WORDS]> {
        thread_local! {
            static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
        }
        let is_main = IS_MAIN.get().unwrap_or_else(|| {
            hipleak_sys::sandbox::allows(&[libc::SYS_getpid])
                && hipleak_sys::thread_id() == std::process::id()
        });
        IS_MAIN.set(Some(is_main));
        // SAFETY: it needs no GIL.
        let is_alive = || is_main || unsafe { (self.is_finalizing)() == 0 };
        let copy = match (!is_main).then(|| hipleak_sys::copy_words(thread)) {
            Some(Ok(copy)) => copy,
            // SAFETY: the state was alive a moment ago, which must do where a sandbox refuses the copy.
            _ => is_alive().then(|| unsafe { field(thread, 0) })?,
        };
        is_alive().then_some(copy)
    }

    unsafe fn running(&self, frame: usize) -> Option<RunningFrame> {
        // SAFETY: the frame is in this thread's chain, and holds a reference to its code.
        unsafe {
            let code = field::<usize>(frame, self.layout.frame.code) & !layout::REFERENCE_TAG;
            let position = match self.layout.frame.position {
                Position::Index { field: index, unit } => field::<i32>(frame, index) * unit,
                Position::Pointer { field: pointer, bytecode, first_traceable } => {
                    let position = field::<usize>(frame, pointer).wrapping_sub(code + bytecode) as i32;
                    (position >= 2 * field::<i32>(code, first_traceable)).then_some(position)?
                }
            };
            Some(RunningFrame { code, position, host: 0 })
        }
    }

    /// Equal for frames with the same name, file and line. It goes by content, since code that is
    /// compiled at run time, such as a notebook's, often takes the address of the last.
    #[inline]
    pub fn key(&self, frame: &RunningFrame) -> u64 {
        let code = &self.layout.code;
        // SAFETY: a running frame's code is live, and its line table is a bytes object.
        unsafe {
            let lines: usize = field(frame.code, code.lines);
            let lines =
                slice::from_raw_parts((lines + layout::BYTES) as *const u8, field(lines, layout::LENGTH));
            let place =
                u64::from(field::<u32>(frame.code, code.first_line)) << 32 | u64::from(frame.position as u32);
            let [name, file] = [code.name, code.file].map(|text| self.text(field(frame.code, text)).0);
            [name, file, lines].iter().fold(place, |seed, part| xxh3_64_with_seed(part, seed))
        }
    }

    /// Equal for frames at one place of one code object. It reads nothing but that object.
    #[inline]
    pub fn key_by_addresses(&self, frame: &RunningFrame) -> u64 {
        let code = &self.layout.code;
        // SAFETY: a running frame's code is live.
        let [name, file, lines] =
            [code.name, code.file, code.lines].map(|at| unsafe { field::<u64>(frame.code, at) });
        // SAFETY: as above.
        let place = u64::from(unsafe { field::<u32>(frame.code, code.first_line) }) << 32
            | u64::from(frame.position as u32);
        [frame.code as u64, name, file, lines].into_iter().fold(mixed(1, place), mixed)
    }

    pub fn describe(&self, frame: &RunningFrame) -> InterpretedFrame {
        // SAFETY: a running frame's code is live, and finding a line only reads it.
        unsafe {
            let [function, file] = [self.layout.code.name, self.layout.code.file].map(|text| {
                let (bytes, width) = self.text(field(frame.code, text));
                let code_point =
                    |unit: &[u8]| unit.iter().rfold(0, |high, &byte| high << 8 | u32::from(byte));
                bytes
                    .chunks(width)
                    .map(|unit| char::from_u32(code_point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect()
            });
            let line =
                u32::try_from((self.line_at)(frame.code, frame.position)).ok().filter(|&line| line != 0);
            InterpretedFrame { id: FrameId(0), function, file, line }
        }
    }

    /// A string's code points, and the bytes that each takes.
    #[inline]
    unsafe fn text<'a>(&self, string: usize) -> (&'a [u8], usize) {
        // SAFETY: the caller passes a live `str`, whose state says where its characters are.
        unsafe {
            let state: u8 = field(string, layout::TEXT_STATE);
            let width = usize::from((state & layout::TEXT_WIDTH) >> layout::TEXT_WIDTH.trailing_zeros());
            let start = match (state & layout::TEXT_IS_COMPACT != 0, state & layout::TEXT_IS_ASCII != 0) {
                _ if width == 0 => return (&[], 1),
                (true, true) => string + self.layout.ascii_text,
                (true, false) => string + self.layout.other_text,
                (false, _) => field(string, self.layout.other_text),
            };
            let length = field::<usize>(string, layout::LENGTH).min(MAX_CHARACTERS);
            (slice::from_raw_parts(start as *const u8, length * width), width)
        }
    }
}
