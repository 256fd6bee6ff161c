//! What we must know of a loaded HIP: its version, its GPUs, and each thread's current one.
//!
//! The program must not notice a query of ours. So each thread's device is followed through the
//! calls that set it. The rest is asked once, just before a creation, which then sets the thread's
//! last error as if we had not. A profiler would see that, so beside one it is read from the
//! library's file name and from the driver.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hipleak_recording::kind::Kind;
use hipleak_recording::{RuntimeId, Tracked, Version};
use hipleak_sys::elf::{Object, for_each_object};
use hipleak_tracker::Handle;

use super::rules::{
    RESET_ENDS_POOLS, RESET_FREES_PHYSICAL_MEMORY_AGAIN, RESET_FREES_POINTERS, RESET_SPARES_PHYSICAL_MEMORY,
};
use crate::intercept::effects::{Effect, OnSuccess};
use crate::intercept::{COPIES, Call, Inquiries, Runtime, SUCCESS, Status, function};
use crate::ledger;

pub struct Hip {
    stream_device: Option<unsafe extern "C" fn(u64) -> c_int>,
    version: Option<unsafe extern "C" fn(*mut c_int) -> Status>,
    count: Option<unsafe extern "C" fn(*mut c_int) -> Status>,
    size: Option<unsafe extern "C" fn(*mut u64, c_int) -> Status>,
    has_tracer: AtomicBool,
    /// None where it could not be learned.
    device_count: OnceLock<Option<usize>>,
}

/// A thread's device in the runtime with this id. None where a context has chosen it.
type Current = (RuntimeId, Option<i32>);

thread_local! {
    static CURRENT: [Cell<Current>; COPIES] = const { [const { Cell::new((RuntimeId(0), Some(0))) }; COPIES] };
}

fn set_current(runtime: &Runtime, device: Option<i32>) {
    CURRENT.with(|current| current[runtime.copy].set((runtime.id, device)));
}

impl Hip {
    pub fn of(object: &Object) -> Hip {
        // SAFETY: the fields have the prototypes of HIP's headers.
        unsafe {
            Hip {
                stream_device: function(object, c"hipGetStreamDeviceId"),
                version: function(object, c"hipRuntimeGetVersion"),
                count: function(object, c"hipGetDeviceCount"),
                size: function(object, c"hipDeviceTotalMem"),
                has_tracer: AtomicBool::new(false),
                device_count: OnceLock::new(),
            }
        }
    }

    /// This one query leaves the thread's errors alone.
    #[cold]
    fn ask_device_of(&self, call: &Call, stream: u64) -> i32 {
        // SAFETY: the function has this prototype, and checks the stream.
        self.stream_device.map_or(-1, |device_of| call.ask(|| unsafe { device_of(stream) }))
    }

    fn is_profiled(&self) -> bool {
        let mut has_tool = false;
        for_each_object(|object| {
            has_tool = object.export(c"rocprofiler_configure").is_some();
            !has_tool
        });
        has_tool || self.has_tracer.load(Ordering::Relaxed)
    }

    fn ask_version(&self, call: &Call) -> Option<Version> {
        let (version, mut number) = (self.version?, 0);
        // SAFETY: the function has this prototype, and the pointer is to a local.
        call.ask(|| unsafe { version(&mut number) });
        let number = u32::try_from(number).ok().filter(|&number| number >= 10_000_000)?;
        Some(Version {
            major: number / 10_000_000,
            minor: number / 100_000 % 100,
            patch: Some(number % 100_000),
        })
    }

    fn ask_sizes(&self, call: &Call) -> Option<Vec<u64>> {
        let (ask_count, mut count) = (self.count?, 0);
        // SAFETY: each function has its prototype, and each pointer is to a local.
        call.ask(|| unsafe {
            let size = |ordinal| {
                let mut bytes = 0;
                self.size.map(|size| size(&mut bytes, ordinal));
                bytes
            };
            (ask_count(&mut count) == SUCCESS).then(|| (0..count).map(size).collect())
        })
    }

    #[cold]
    fn learn(&self, call: &Call, version: Option<Version>, sizes: Option<Vec<u64>>) -> Tracked {
        for (ordinal, &bytes) in (0..).zip(sizes.iter().flatten()) {
            call.set_device_size(ordinal, bytes);
        }
        let _ = self.device_count.set(sizes.map(|sizes| sizes.len()));
        version.map_or(Ok(()), |version| call.runtime.learn_version(call.session, version))
    }

    fn has_one_device(&self) -> bool {
        self.device_count.get() == Some(&Some(1))
    }
}

impl Inquiries for Hip {
    #[inline]
    fn device_of(&self, call: &Call, stream: u64) -> i32 {
        let runtime = call.runtime;
        if self.has_one_device() {
            return 0;
        }
        if !runtime.owns_stream(stream) {
            return self.ask_device_of(call, stream);
        }
        match CURRENT.with(|current| current[runtime.copy].get()) {
            (id, _) if id != runtime.id => 0,
            (_, Some(device)) => device,
            (_, None) => {
                let device = self.ask_device_of(call, 0);
                set_current(runtime, Some(device));
                device
            }
        }
    }

    #[inline]
    fn before_creation(&self, call: &Call) -> Tracked {
        if self.device_count.get().is_some() || self.is_profiled() {
            return Ok(());
        }
        self.learn(call, self.ask_version(call), self.ask_sizes(call))
    }

    /// By now the runtime has opened its GPUs.
    #[inline]
    fn created(&self, call: &Call, _: Handle) -> Tracked {
        if self.device_count.get().is_some() {
            return Ok(());
        }
        self.learn(call, version_in(&call.runtime.path), ledger::device_sizes())
    }
}

/// From a name such as `libamdhip64.so.6.3.42134-9a63ab0`.
fn version_in(path: &str) -> Option<Version> {
    let mut numbers = path.rsplit_once(".so.")?.1.split(['.', '-']).map(|number| number.parse().ok());
    Some(Version { major: numbers.next()??, minor: numbers.next()??, patch: Some(numbers.next()??) })
}

/// A profiler is to be told of calls from now on.
pub fn registers_tracer(runtime: &Runtime, real: impl FnOnce() -> Status) -> Status {
    runtime.inquiries::<Hip>().has_tracer.store(true, Ordering::Relaxed);
    real()
}

/// None where the call does not say which device.
#[inline]
pub fn sets_device(device: Option<i32>) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        set_current(call.runtime, device);
        Ok(())
    })
}

pub fn resets_device() -> impl Effect {
    OnSuccess(|call: &mut Call| {
        let runtime = call.runtime;
        let frees_pointers = runtime.follows(RESET_FREES_POINTERS);
        call.reset(call.device_of(0), |handle, _| match handle.kind {
            Kind::Stream => true,
            Kind::Pool => runtime.follows(RESET_ENDS_POOLS),
            Kind::VmmHandle if runtime.follows(RESET_SPARES_PHYSICAL_MEMORY) => {
                runtime.follows(RESET_FREES_PHYSICAL_MEMORY_AGAIN)
            }
            Kind::Device | Kind::Ipc | Kind::VmmHandle => frees_pointers,
            // A texture's or surface's descriptor is pinned memory.
            Kind::Pinned | Kind::Managed | Kind::Registered | Kind::Texture | Kind::Surface => {
                frees_pointers && runtime.inquiries::<Hip>().has_one_device()
            }
            _ => false,
        })
    })
}
