//! What we must know of a loaded driver: its version, its GPUs, and what each context takes with it.
//!
//! The driver keeps no last error, so a query of ours leaves nothing that the program could notice.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hipleak_recording::kind::Kind;
use hipleak_recording::{Note, Tracked, Version};
use hipleak_sys::elf::Object;
use hipleak_tracker::{Handle, InPool};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::late::SHUT_DOWN;
use crate::intercept::effects::{Effect, OnSuccess, named};
use crate::intercept::{Call, Inquiries, SUCCESS, Status, function};

const NO_LEDGER: &str = "NVIDIA's driver has no ledger that hipleak can read, so there is no account of its VRAM \
    and no check for retained memory.";

type Query<T> = Option<unsafe extern "C" fn(*mut T) -> Status>;

pub struct Driver {
    version: Query<c_int>,
    count: Query<c_int>,
    current_device: Query<c_int>,
    current_context: Query<u64>,
    size: Option<unsafe extern "C" fn(*mut u64, c_int) -> Status>,
    primary_state: Option<unsafe extern "C" fn(c_int, *mut u32, *mut c_int) -> Status>,
    device_count: OnceLock<c_int>,
    /// It keeps programs that have only primary contexts away from the lock.
    any_context: AtomicBool,
    contexts: Mutex<Contexts>,
    /// An exit handler has ended a context.
    has_shut_down: AtomicBool,
    pub capture_targets: Mutex<FxHashSet<u64>>,
}

/// Those that the program has made. All else is in its device's primary context.
#[derive(Default)]
struct Contexts {
    devices: FxHashMap<u64, i32>,
    of_handle: FxHashMap<Handle, u64>,
}

fn ask<T: Default>(call: &Call, query: Query<T>) -> Option<T> {
    let (query, mut answer) = (query?, T::default());
    // SAFETY: the function has this prototype, and the pointer is to a local.
    (call.ask(|| unsafe { query(&mut answer) }) == SUCCESS).then_some(answer)
}

impl Driver {
    pub fn of(object: &Object) -> Driver {
        // SAFETY: the fields have the prototypes of `cuda.h`.
        unsafe {
            Driver {
                version: function(object, c"cuDriverGetVersion"),
                count: function(object, c"cuDeviceGetCount"),
                current_device: function(object, c"cuCtxGetDevice"),
                current_context: function(object, c"cuCtxGetCurrent"),
                size: function(object, c"cuDeviceTotalMem_v2"),
                primary_state: function(object, c"cuDevicePrimaryCtxGetState"),
                device_count: OnceLock::new(),
                any_context: false.into(),
                contexts: Mutex::default(),
                has_shut_down: false.into(),
                capture_targets: Mutex::default(),
            }
        }
    }

    /// The driver answers only after `cuInit`.
    #[cold]
    fn learn(&self, call: &Call) -> Tracked {
        let Some(count) = ask(call, self.count) else { return Ok(()) };
        if self.device_count.set(count).is_err() {
            return Ok(());
        }
        for ordinal in 0..count {
            let mut bytes = 0;
            // SAFETY: the function has this prototype, and the pointer is to a local.
            self.size.map(|size| call.ask(|| unsafe { size(&mut bytes, ordinal) }));
            call.set_device_size(ordinal, bytes);
        }
        call.session.journal.note(&Note::Remark { text: NO_LEDGER.to_owned() })?;
        let Some(number) = ask(call, self.version).map(c_int::unsigned_abs) else { return Ok(()) };
        let version = Version { major: number / 1000, minor: number % 1000 / 10, patch: Some(number % 10) };
        call.runtime.learn_version(call.session, version)
    }

    fn has_ended_primary(&self, call: &Call, device: i32) -> bool {
        let (mut flags, mut is_active) = (0, 1);
        // SAFETY: the function has this prototype, and the pointers are to locals.
        self.primary_state.map(|state| call.ask(|| unsafe { state(device, &mut flags, &mut is_active) }));
        is_active == 0
    }

    /// `context` is None for the device's primary one.
    fn end(&self, call: &mut Call, device: i32, context: Option<u64>) -> Tracked {
        // The CUDA runtime does so at every exit. What is left by then was plainly never released.
        if hipleak_unwind::is_exiting() {
            self.has_shut_down.store(true, Relaxed);
            return Ok(());
        }
        call.origin()?;
        let of_graphs = call.runtime.graphs.launched_blocks();
        let of_handle = &mut self.contexts.lock().of_handle;
        call.reset(device, |handle, InPool(in_pool)| {
            let outlives = in_pool || handle.kind == Kind::Device && of_graphs.contains(&handle.value);
            belongs_to_context(handle.kind) && !outlives && of_handle.get(&handle).copied() == context
        })?;
        of_handle.retain(|_, &mut owner| Some(owner) != context);
        Ok(())
    }
}

fn belongs_to_context(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Device | Pinned | Managed | Registered | Ipc | External | Semaphore)
        || matches!(kind, Array | Mipmap | View | Texture | Surface | Stream | Event | Module)
}

impl Inquiries for Driver {
    #[inline]
    fn device_of(&self, call: &Call, stream: u64) -> i32 {
        if self.device_count.get() == Some(&1) {
            return 0;
        }
        let made = Some(stream).filter(|&stream| !call.runtime.owns_stream(stream));
        let made = made
            .and_then(|made| call.session.tracker.describe(call.runtime.handle(named(Kind::Stream, made))));
        made.map(|made| made.device.ordinal.into()).or_else(|| ask(call, self.current_device)).unwrap_or(-1)
    }

    #[inline]
    fn before_creation(&self, call: &Call) -> Tracked {
        if self.device_count.get().is_some() { Ok(()) } else { self.learn(call) }
    }

    #[inline]
    fn created(&self, call: &Call, handle: Handle) -> Tracked {
        if self.any_context.load(Relaxed) && belongs_to_context(handle.kind) {
            let current = ask(call, self.current_context);
            let Contexts { devices, of_handle } = &mut *self.contexts.lock();
            match current.filter(|current| devices.contains_key(current)) {
                Some(context) => of_handle.insert(handle, context),
                None => of_handle.remove(&handle),
            };
        }
        Ok(())
    }

    fn came_too_late(&self, status: Status) -> bool {
        status == SHUT_DOWN || self.has_shut_down.load(Relaxed)
    }
}

fn on_success(work: impl FnOnce(&Driver, &mut Call) -> Tracked) -> impl Effect {
    OnSuccess(move |call: &mut Call| work(call.runtime.inquiries(), call))
}

pub fn starts() -> impl Effect {
    on_success(|driver, call| driver.before_creation(call))
}

pub fn opens_context(context: u64, device: i32) -> impl Effect {
    on_success(move |driver, _| {
        driver.contexts.lock().devices.insert(context, device);
        driver.any_context.store(true, Relaxed);
        Ok(())
    })
}

/// Unless the program is still attached to it.
pub fn ends_context(context: u64) -> impl Effect {
    on_success(move |driver, call| {
        if call.session.tracker.live_kind(call.runtime.handle(named(Kind::Context, context))).is_some() {
            return Ok(());
        }
        let device = driver.contexts.lock().devices.remove(&context);
        device.map_or(Ok(()), |device| driver.end(call, device, Some(context)))
    })
}

pub fn resets_primary(device: i32) -> impl Effect {
    on_success(move |driver, call| driver.end(call, device, None))
}

/// The last reference ends it. The CUDA runtime may take one in private, so the driver is asked.
pub fn releases_primary(device: i32) -> impl Effect {
    on_success(
        move |driver, call| {
            if driver.has_ended_primary(call, device) { driver.end(call, device, None) } else { Ok(()) }
        },
    )
}
