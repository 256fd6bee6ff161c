//! One loaded copy of a runtime: its real functions, its version, and what we follow of its state.

use std::any::Any;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, Ordering};

use hipleak_recording::kind::Kind;
use hipleak_recording::{Api, CallId, Note, RuntimeId, Tracked, Version};
use hipleak_symbols::x86;
use hipleak_sys::elf::{Export, Object};
use hipleak_tracker::{Handle, Issuer, KindRules};
use rustc_hash::FxHashSet;

use super::Status;
use super::call::Call;
use super::effects::Named;
use super::graphs::Graphs;
use super::table::{COPIES, Since, Table, Tier};
use crate::session::Session;

/// What the engine asks of a runtime beyond its rows. Each method runs as an effect does.
pub trait Inquiries: Any + Send + Sync {
    /// The device of a stream, or for one of the runtime's own the thread's current device. -1 where unknown.
    fn device_of(&self, _: &Call, _stream: u64) -> i32 {
        -1
    }

    /// The program is about to create something.
    fn before_creation(&self, _: &Call) -> Tracked {
        Ok(())
    }

    /// The program has created the handle.
    fn created(&self, _: &Call, _: Handle) -> Tracked {
        Ok(())
    }

    /// Whether a call was refused with this status because the process is ending.
    fn came_too_late(&self, _: Status) -> bool {
        false
    }
}

/// A runtime that is never asked anything.
pub struct NoInquiries;

impl Inquiries for NoInquiries {}

/// One row, in one copy.
#[derive(Default)]
struct RowState {
    real: usize,
    /// A [`CallId`], once the recording has this call and its runtime.
    id: AtomicU16,
    gap_is_noted: AtomicBool,
}

pub struct Runtime {
    /// No other runtime of the process has it, whatever its table.
    pub id: RuntimeId,
    pub table: &'static Table,
    pub copy: usize,
    pub path: String,
    pub graphs: Graphs,
    pub(super) inquiries: Box<dyn Inquiries>,
    addresses: Range<usize>,
    row_states: Box<[RowState]>,
    /// By the kind's number.
    kind_rules: Box<[KindRules]>,
    oldest_possible: Since,
    exact_version: OnceLock<Version>,
    unknown_calls: Vec<String>,
    is_noted: AtomicBool,
}

impl Runtime {
    /// Takes the object as the runtime behind a copy's hooks. Returns its exports, the one by which
    /// it is recognised first, each with its hook.
    pub(super) fn load<'a>(
        object: &Object<'a>,
        table: &'static Table,
        copy: usize,
    ) -> Vec<(Export<'a>, usize)> {
        static LOADS: AtomicU8 = AtomicU8::new(0);
        let rows = table.rows.all;
        let exports: Vec<_> = rows.iter().map(|row| object.export(row.symbol())).collect();
        let slot = |export: &Option<Export>| RowState {
            real: export.as_ref().map_or(0, |export| export.address),
            ..RowState::default()
        };
        let hooked: FxHashSet<_> = rows.iter().map(|row| row.name()).collect();
        let names = object.exports().filter_map(|export| export.name.to_str().ok());
        let suspects = names.filter(|name| !hooked.contains(name) && (table.is_suspect)(name));
        let mut unknown_calls: Vec<_> = suspects.map(String::from).collect();
        unknown_calls.sort();
        let path = object.path.to_string_lossy();
        let newest_export = table.first_exports.iter().find(|(name, _)| object.export(name).is_some());
        table.rows.store(Box::leak(Box::new(Runtime {
            id: RuntimeId(LOADS.fetch_add(1, Ordering::Relaxed)),
            table,
            copy,
            path: std::fs::canonicalize(&*path)
                .map_or_else(|_| path.to_string(), |path| path.display().to_string()),
            graphs: Graphs::new(table.conventions.per_thread_stream),
            inquiries: (table.inquiries)(object),
            addresses: object.addresses(),
            row_states: exports.iter().map(slot).collect(),
            kind_rules: (0..=u8::MAX)
                .map(|kind| Kind::from_repr(kind).map(table.kind_rules).unwrap_or_default())
                .collect(),
            oldest_possible: newest_export.map_or(Since(0, 0), |found| found.1),
            exact_version: OnceLock::new(),
            unknown_calls,
            is_noted: AtomicBool::new(false),
        })));
        exports
            .into_iter()
            .zip(rows)
            .filter_map(|(export, row)| Some((export?, (row.hooks)()[copy])))
            .collect()
    }

    /// What the table's `inquiries` made.
    #[inline]
    pub fn inquiries<V: Inquiries>(&self) -> &V {
        (&*self.inquiries as &dyn Any).downcast_ref().expect("a table knows its own inquiries")
    }

    #[inline]
    pub fn issuer(&self) -> Issuer {
        Issuer::runtime(self.id)
    }

    #[inline]
    pub fn handle(&self, Named { kind, value }: Named) -> Handle {
        self.issuer().handle(kind, value)
    }

    #[inline]
    pub fn rules(&self, kind: Kind) -> KindRules {
        self.kind_rules[kind as usize]
    }

    #[inline]
    pub fn real(&self, position: usize) -> usize {
        self.row_states[position].real
    }

    /// For a function that the runtime hands out itself.
    pub fn hook_for(&self, address: usize) -> Option<usize> {
        let position = self.row_states.iter().position(|slot| slot.real == address && address != 0)?;
        Some((self.table.rows.all[position].hooks)()[self.copy])
    }

    #[inline]
    pub(super) fn contains(&self, address: usize) -> bool {
        self.addresses.contains(&address)
    }

    /// The same of any copy: one may be a shim that passes each call on to another.
    pub(super) fn or_another_copy_contains(&self, address: usize) -> bool {
        (0..COPIES).filter_map(|copy| self.table.rows.loaded(copy)).any(|copy| copy.contains(address))
    }

    /// Whether a return address in the runtime follows a call that names no function.
    pub(super) fn called_through_pointer(&self, return_address: usize) -> bool {
        let code = |address: u64| {
            let bytes =
                return_address.checked_sub(address as usize).filter(|_| self.contains(address as usize));
            // SAFETY: these bytes are code of the runtime, which has a frame on this thread's stack.
            bytes.map_or(&[][..], |bytes| unsafe { std::slice::from_raw_parts(address as *const u8, bytes) })
        };
        self.contains(return_address) && x86::calls_before(&code, return_address as u64).next().is_none()
    }

    #[inline]
    pub fn has_only_known_calls(&self) -> bool {
        self.unknown_calls.is_empty()
    }

    /// The null, legacy and per-thread streams.
    #[inline]
    pub fn owns_stream(&self, stream: u64) -> bool {
        stream <= self.table.conventions.per_thread_stream
    }

    fn version(&self) -> Version {
        self.exact_version.get().copied().unwrap_or(self.oldest_possible.version())
    }

    pub fn follows(&self, rule: Since) -> bool {
        let Version { major, minor, .. } = self.version();
        Since(major, minor) >= rule
    }

    pub fn learn_version(&self, session: &Session, version: Version) -> Tracked {
        if self.exact_version.set(version).is_ok() { self.note(session) } else { Ok(()) }
    }

    fn note(&self, session: &Session) -> Tracked {
        let (path, unknown_calls) = (self.path.clone(), self.unknown_calls.clone());
        let runtime =
            hipleak_recording::Runtime { id: self.id, path, version: self.version(), unknown_calls };
        if self.table.tier == Tier::Companion {
            Ok(())
        } else {
            session.journal.note(&Note::Runtime(runtime))
        }
    }

    pub(super) fn call_name(&self, position: usize) -> &'static str {
        (self.table.plain_name)(self.table.rows.all[position].name())
    }

    #[inline]
    pub(super) fn call_id(&self, position: usize) -> Option<CallId> {
        Some(CallId(self.row_states[position].id.load(Ordering::Relaxed)))
            .filter(|&id| id != CallId::default())
    }

    /// Puts a call into the recording, and with the first one the runtime.
    #[cold]
    pub(super) fn note_call(&self, session: &Session, position: usize) -> Tracked<CallId> {
        if !self.is_noted.swap(true, Ordering::Relaxed) {
            session.journal.note(&Note::Api(Api { runtime: self.id, ..self.table.api() }))?;
            self.note(session)?;
        }
        let id = session.calls.id(session.journal, self.call_name(position))?;
        self.row_states[position].id.store(id.0, Ordering::Relaxed);
        Ok(id)
    }

    /// Whether the program has called it.
    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.is_noted.load(Ordering::Relaxed)
    }

    /// True only the first time for each call.
    pub(super) fn is_first_gap(&self, position: usize) -> bool {
        !self.row_states[position].gap_is_noted.swap(true, Ordering::Relaxed)
    }
}

/// One of the runtime's own functions, for a [`Inquiries`] to call.
///
/// # Safety
/// `F` is a pointer to a function with the export's prototype.
pub unsafe fn function<F>(object: &Object, name: &CStr) -> Option<F> {
    // SAFETY: as the caller vouches.
    object.export(name).map(|export| unsafe { std::mem::transmute_copy(&export.address) })
}
