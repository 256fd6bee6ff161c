//! All that the engine is told of a runtime.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use hipleak_recording::kind::Kind;
use hipleak_recording::{Api, CallFacts, Version};
use hipleak_sys::elf::Object;
use hipleak_tracker::KindRules;

use super::Status;
use super::runtime::{Inquiries, Runtime};

/// How many runtimes of one table can be loaded at once. Each has its own set of hooks.
pub const COPIES: usize = 4;

/// The first version that follows a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Since(pub u32, pub u32);

impl Since {
    pub fn version(self) -> Version {
        Version::at_least(self.0, self.1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// The report names it, and to miss one of its calls is a gap.
    Runtime,
    /// It comes with a runtime, which speaks for it in the report.
    Companion,
    /// A runtime is built on it, and programs may call it too. Where it cannot be hooked, the ledger still has the driver's blocks.
    Below,
}

pub struct Table {
    pub name: &'static str,
    pub tier: Tier,
    pub rows: &'static Rows,
    /// How the library's name starts.
    pub library: &'static str,
    /// Wheels rename a library, so it is also known by any of these exports. Another preload that
    /// wraps its calls has none of them.
    pub telltales: &'static [&'static CStr],
    /// An export that came with each version, newest first. They stand in for the exact version.
    pub first_exports: &'static [(&'static CStr, Since)],
    pub conventions: Conventions,
    pub gpu_vendor: hipleak_recording::Vendor,
    pub kind_rules: fn(Kind) -> KindRules,
    /// An export's name as users know it.
    pub plain_name: fn(&str) -> &str,
    /// Whether an export that has no row seems to create or release something.
    pub is_suspect: fn(&str) -> bool,
    /// Adds what the analysis must know, beyond the facts of each row.
    pub advises: fn(&mut Api),
    /// Runs under the loader's lock, before any call is routed.
    pub inquiries: fn(&Object) -> Box<dyn Inquiries>,
}

/// The values to which a runtime gives a meaning of its own.
pub struct Conventions {
    pub out_of_memory: Status,
    /// The failures with which a capture still ends.
    pub capture_is_lost: &'static [Status],
    /// It and every smaller value name a stream that the runtime owns.
    pub per_thread_stream: u64,
}

impl Conventions {
    /// For a runtime without streams.
    pub const fn out_of_memory(status: Status) -> Conventions {
        Conventions { out_of_memory: status, capture_is_lost: &[], per_thread_stream: 0 }
    }
}

/// What the `hooks!` macro makes.
pub struct Rows {
    /// The first is an export that every version has.
    pub all: &'static [Row],
    /// A runtime is never freed: another thread may be inside a hook while it is unloaded.
    loaded: [AtomicPtr<Runtime>; COPIES],
}

pub struct Row {
    /// The export's name, and a zero.
    pub terminated_name: &'static str,
    /// The address of its hook for each copy of the runtime.
    pub hooks: fn() -> [usize; COPIES],
    pub facts: fn() -> CallFacts,
    /// Each effect's verb and arguments, for the manual.
    #[cfg(test)]
    pub effects: &'static [(&'static str, &'static str)],
    /// Each one's name and size, and the text that may read them, to compare with the headers.
    #[cfg(test)]
    pub arguments: &'static [(&'static str, usize)],
    #[cfg(test)]
    pub body: &'static str,
}

impl Row {
    pub fn name(&self) -> &'static str {
        self.terminated_name.trim_end_matches('\0')
    }

    pub fn symbol(&self) -> &'static CStr {
        CStr::from_bytes_with_nul(self.terminated_name.as_bytes()).expect("the macro ends it with a zero")
    }
}

impl Rows {
    pub const fn new(all: &'static [Row]) -> Rows {
        Rows { all, loaded: [const { AtomicPtr::new(ptr::null_mut()) }; COPIES] }
    }

    /// The runtime behind a copy's hooks.
    #[inline]
    pub fn loaded(&self, copy: usize) -> Option<&'static Runtime> {
        // SAFETY: the pointer is null, or to a runtime that is never freed.
        unsafe { self.loaded[copy].load(Ordering::Acquire).as_ref() }
    }

    pub(super) fn store(&self, runtime: &'static Runtime) {
        self.loaded[runtime.copy].store(ptr::from_ref(runtime).cast_mut(), Ordering::Release);
    }
}

impl Table {
    /// None for an object that is not this runtime; else the copy whose hooks it is routed to.
    pub fn recognise(&self, object: &Object) -> Option<Option<usize>> {
        let marker = &self.rows.all[0];
        let address = object.export(marker.symbol())?.address;
        let is_runtime =
            object.soname().is_some_and(|name| name.to_bytes().starts_with(self.library.as_bytes()))
                || self.telltales.iter().any(|name| object.export(name).is_some());
        is_runtime.then(|| (marker.hooks)().iter().position(|&hook| hook == address))
    }

    /// What the recording says of this runtime's calls.
    pub fn api(&self) -> Api {
        let facts = self.rows.all.iter().map(|row| ((self.plain_name)(row.name()).to_owned(), (row.facts)()));
        let calls = facts.filter(|(_, facts)| *facts != CallFacts::default()).collect();
        let mut api = Api { name: self.name.to_owned(), calls, ..Api::default() };
        (self.advises)(&mut api);
        api
    }
}
