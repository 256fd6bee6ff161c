//! One loaded copy of a runtime: its real functions and its version.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering};

use hipleak_recording::Tracked;
use hipleak_recording::{Note, Version};
use hipleak_sys::elf::{Export, Object};
use rustc_hash::FxHashSet;

use super::rules::{FIRST_EXPORTS, OLDEST, Since};
use super::table::{ROWS, Row};
use super::{SUCCESS, Status, unknown_calls};
use crate::session::Session;

/// How many runtimes of one family can be loaded at once. Each has its own set of hooks.
pub const COPIES: usize = 4;
pub const RUNTIME_NAME: &str = "libamdhip64";

/// Calls that come in one library. Before HIP 7, the runtime's library has both families.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Hip,
    Rtc,
}

/// A runtime is never freed: another thread may be inside a hook while it is unloaded.
static LOADED: [[AtomicPtr<Runtime>; COPIES]; Family::ALL.len()] =
    [const { [const { AtomicPtr::new(ptr::null_mut()) }; COPIES] }; Family::ALL.len()];

impl Family {
    pub const ALL: [Family; 2] = [Family::Hip, Family::Rtc];

    pub const fn of(call: &str) -> Family {
        match call.as_bytes() {
            [b'h', b'i', b'p', b'r', b't', b'c', ..] => Family::Rtc,
            _ => Family::Hip,
        }
    }

    /// None for an object that is not such a runtime; else the copy whose hooks it is routed to.
    /// Wheels rename the library, so it is known by what it defines.
    pub fn recognise(self, object: &Object) -> Option<Option<usize>> {
        let (marker, row) = match self {
            Family::Hip => (c"hipMalloc", Row::hipMalloc),
            Family::Rtc => (c"hiprtcCreateProgram", Row::hiprtcCreateProgram),
        };
        let address = object.export(marker)?.address;
        // Another preload may define `hipMalloc` too, to wrap it.
        let is_runtime = self == Family::Rtc
            || object.soname().is_some_and(|name| name.to_bytes().starts_with(RUNTIME_NAME.as_bytes()))
            || [c"hipRuntimeGetVersion", c"hipGetStreamDeviceId", c"__hipRegisterFatBinary"]
                .iter()
                .any(|name| object.export(name).is_some());
        is_runtime.then(|| (ROWS[row as usize].hooks)().iter().position(|&hook| hook == address))
    }
}

/// The calls that we make ourselves.
struct Queries {
    stream_device: Option<unsafe extern "C" fn(u64) -> c_int>,
    peek_error: Option<unsafe extern "C" fn() -> Status>,
    version: Option<unsafe extern "C" fn(*mut c_int) -> Status>,
    device_count: Option<unsafe extern "C" fn(*mut c_int) -> Status>,
    device_size: Option<unsafe extern "C" fn(*mut u64, c_int) -> Status>,
}

/// What the started runtime said of itself.
struct Answers {
    version: Option<Version>,
    device_count: u32,
}

pub struct Runtime {
    pub id: u8,
    family: Family,
    path: String,
    addresses: Range<usize>,
    real: Box<[usize]>,
    queries: Queries,
    oldest_possible: Since,
    unknown_calls: Vec<String>,
    is_noted: AtomicBool,
    answers: OnceLock<Answers>,
}

impl Runtime {
    /// Takes the object as the runtime behind a copy's hooks. Returns its exports, the one by which
    /// it is recognised first, each with its hook.
    pub fn load<'a>(object: &Object<'a>, family: Family, copy: usize) -> Vec<(Export<'a>, usize)> {
        static LOADS: AtomicU8 = AtomicU8::new(0);
        let (mut real, mut routes) = (vec![0; ROWS.len()], Vec::new());
        for (row, real) in ROWS.iter().zip(&mut real).filter(|(row, _)| Family::of(row.name) == family) {
            if let Some(export) = object.export(row.symbol()) {
                *real = export.address;
                routes.push((export, (row.hooks)()[copy]));
            }
        }
        let hooked: FxHashSet<_> = ROWS.iter().map(|row| row.name).collect();
        let names = object.exports().filter_map(|export| export.name.to_str().ok());
        let suspects = names.filter(|name| !hooked.contains(name) && unknown_calls::is_suspect(name));
        let mut unknown_calls: Vec<_> = suspects.map(String::from).collect();
        unknown_calls.sort();
        let path = object.path.to_string_lossy();
        let runtime = Runtime {
            id: LOADS.fetch_add(1, Ordering::Relaxed),
            family,
            path: std::fs::canonicalize(&*path)
                .map_or_else(|_| path.to_string(), |path| path.display().to_string()),
            addresses: object.addresses(),
            real: real.into(),
            queries: Queries::of(object, family),
            oldest_possible: FIRST_EXPORTS
                .iter()
                .find(|(name, _)| object.export(name).is_some())
                .map_or(OLDEST, |found| found.1),
            unknown_calls,
            is_noted: AtomicBool::new(family == Family::Rtc),
            answers: OnceLock::new(),
        };
        LOADED[family as usize][copy].store(Box::into_raw(Box::new(runtime)), Ordering::Release);
        routes
    }

    #[inline]
    pub(super) fn loaded(family: Family, copy: usize) -> Option<&'static Runtime> {
        // SAFETY: the pointer is null, or to a runtime that is never freed.
        unsafe { LOADED[family as usize][copy].load(Ordering::Acquire).as_ref() }
    }

    #[inline]
    pub(super) fn real(&self, row: Row) -> usize {
        self.real[row as usize]
    }

    #[inline]
    pub(super) fn contains(&self, address: usize) -> bool {
        self.addresses.contains(&address)
    }

    /// Whether a return address in the runtime follows a call that names no function.
    pub(super) fn called_through_pointer(&self, return_address: usize) -> bool {
        let start = return_address.wrapping_sub(6);
        // SAFETY: these bytes are code of the runtime, which has a frame on this thread's stack.
        let before = || unsafe { (start as *const [u8; 6]).read() };
        self.contains(return_address)
            && self.contains(start)
            && !matches!(before(), [0xFF, 0x15, ..] | [_, 0xE8, ..])
    }

    #[inline]
    pub(super) fn has_only_known_calls(&self) -> bool {
        self.unknown_calls.is_empty()
    }

    fn version(&self) -> Version {
        let Since(major, minor) = self.oldest_possible;
        self.answers.get().and_then(|answers| answers.version).unwrap_or(Version::at_least(major, minor))
    }

    pub(super) fn follows(&self, rule: Since) -> bool {
        let Version { major, minor, .. } = self.version();
        Since(major, minor) >= rule
    }

    pub(super) fn device_count(&self) -> Option<u32> {
        self.answers.get().map(|answers| answers.device_count)
    }

    /// The device of a real stream, or for any other the thread's current one; -1 where unknown.
    /// This query leaves the pending error alone.
    #[inline]
    pub(super) fn device_of(&self, stream: u64) -> c_int {
        let stream = if super::layouts::is_special_stream(stream) { 0 } else { stream };
        // SAFETY: the function has this prototype, and checks the stream.
        self.queries.stream_device.map_or(-1, |device_of| unsafe { device_of(stream) })
    }

    #[inline]
    pub(super) fn is_noted(&self) -> bool {
        self.is_noted.load(Ordering::Relaxed)
    }

    /// Puts the runtime into the recording, once.
    #[inline]
    pub(super) fn note(&self, session: &Session) -> Tracked {
        if self.is_noted() || self.is_noted.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.write_note(session)
    }

    #[cold]
    fn write_note(&self, session: &Session) -> Tracked {
        let (path, unknown_calls) = (self.path.clone(), self.unknown_calls.clone());
        let version = self.version();
        session.journal.note(&Note::Runtime(hipleak_recording::Runtime {
            id: self.id,
            path,
            version,
            unknown_calls,
        }))
    }

    /// Asks for the exact version and the devices, once, after a call that has started the runtime.
    #[inline]
    pub(super) fn ask_about_itself(&self, session: &Session) -> Tracked {
        if self.answers.get().is_some() || self.family == Family::Rtc { Ok(()) } else { self.ask(session) }
    }

    #[cold]
    fn ask(&self, session: &Session) -> Tracked {
        let Queries { peek_error, version, device_count, device_size, .. } = self.queries;
        let (mut number, mut count) = (0, 0);
        // SAFETY: each function has its prototype, and each pointer is to a local.
        unsafe {
            // Our calls would erase an error that the program has yet to read.
            if peek_error.is_some_and(|peek| peek() != SUCCESS) {
                return Ok(());
            }
            version.map(|version| version(&mut number));
            device_count.map(|device_count| device_count(&mut count));
            for ordinal in 0..count {
                let mut bytes = 0;
                device_size.map(|device_size| device_size(&mut bytes, ordinal));
                session.tracker.set_device_size(ordinal as u32, bytes);
            }
        }
        let version =
            u32::try_from(number).ok().filter(|&number| number >= 10_000_000).map(|number| Version {
                major: number / 10_000_000,
                minor: number / 100_000 % 100,
                patch: Some(number % 100_000),
            });
        match self.answers.set(Answers { version, device_count: count as u32 }) {
            Ok(()) => self.write_note(session),
            Err(_) => Ok(()),
        }
    }
}

impl Queries {
    fn of(object: &Object, family: Family) -> Queries {
        /// # Safety
        /// `F` is a pointer to a function with the export's prototype.
        unsafe fn function<F>(export: Option<Export>) -> Option<F> {
            // SAFETY: as the caller vouches.
            export.map(|export| unsafe { std::mem::transmute_copy(&export.address) })
        }
        let export = |name: &CStr| object.export(name).filter(|_| family == Family::Hip);
        // SAFETY: the fields have the prototypes of HIP's headers.
        unsafe {
            Queries {
                stream_device: function(export(c"hipGetStreamDeviceId")),
                peek_error: function(export(c"hipPeekAtLastError")),
                version: function(export(c"hipRuntimeGetVersion")),
                device_count: function(export(c"hipGetDeviceCount")),
                device_size: function(export(c"hipDeviceTotalMem")),
            }
        }
    }
}
