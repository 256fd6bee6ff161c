//! PyTorch's cache of pinned memory. It tells no profiler, so we stand between it and its callers: in
//! its virtual `allocate`, and as the deleter of what that returns.

use std::ops::Range;
use std::sync::OnceLock;

use hipleak_sys::detour::Detour;
use hipleak_sys::elf::Object;
use hipleak_sys::vtable;

use super::POOL;

/// `c10::DataPtr`, with libstdc++'s `unique_ptr`.
#[repr(C)]
struct DataPtr {
    address: u64,
    deleter: usize,
    context: usize,
}

type Allocate = unsafe extern "C-unwind" fn(*mut DataPtr, usize, u64) -> *mut DataPtr;
type Deleter = unsafe extern "C-unwind" fn(usize);

// SAFETY: that is how `DataPtr allocate(size_t)` is called.
static ALLOCATE: Detour = unsafe { Detour::new(c"8allocateEm", allocate as Allocate as _) };
static LIBRARY: OnceLock<Range<usize>> = OnceLock::new();
static DELETER: OnceLock<usize> = OnceLock::new();

pub fn attach(library: &Object) {
    LIBRARY.get_or_init(|| {
        let methods = vtable::methods(
            library,
            |name| name.starts_with(b"_ZTVN2at") && name.ends_with(b"CachingHostAllocatorE"),
            [|name| name.ends_with(ALLOCATE.name.to_bytes())],
        );
        // SAFETY: it was found by its name.
        methods.map(|[allocate]| unsafe { allocate.route(library, &ALLOCATE) });
        library.addresses()
    });
}

unsafe extern "C-unwind" fn allocate(result: *mut DataPtr, allocator: usize, bytes: u64) -> *mut DataPtr {
    // SAFETY: it is attached, and fills in its result.
    let data = unsafe { &mut *ALLOCATE.real::<Allocate>()(result, allocator, bytes) };
    // Another standard library has the two the other way round, and is left alone.
    let is_known = LIBRARY.get().is_some_and(|library| library.contains(&data.deleter));
    if data.address != 0 && is_known && *DELETER.get_or_init(|| data.deleter) == data.deleter {
        data.deleter = (delete as Deleter) as usize;
        POOL.made_for(data.context, data.address, bytes.next_power_of_two());
    }
    data
}

unsafe extern "C-unwind" fn delete(context: usize) {
    POOL.freed_by(context);
    if let Some(&deleter) = DELETER.get() {
        // SAFETY: it is the deleter that we replaced.
        unsafe { std::mem::transmute::<usize, Deleter>(deleter)(context) }
    }
}
