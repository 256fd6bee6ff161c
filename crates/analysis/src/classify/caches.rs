//! Frameworks that carve their tensors from large blocks. HIP sees only the blocks, so the usual
//! advice would send the user to a line that may be innocent.

use hipleak_recording::kind::Kind;
use hipleak_report::{Finding, FindingType};

use crate::pattern;

struct Cache {
    name: &'static str,
    /// A function on the way from the cache to HIP, as in a suppression.
    function: &'static str,
    how_to_look: &'static str,
}

const CACHES: [Cache; 4] = [
    Cache {
        name: "CuPy's memory pool",
        function: "^__pyx_*cupy*SingleDeviceMemoryPool_*malloc",
        how_to_look: "call cupy.cuda.set_allocator(None) first and run again: each array is then a block of its \
                      own. cupy.get_default_memory_pool().used_bytes() tells how much is in use",
    },
    Cache {
        name: "CuPy's pinned memory pool",
        function: "^__pyx_*cupy*PinnedMemoryPool_*malloc",
        how_to_look: "call cupy.cuda.set_pinned_memory_allocator(None) first and run again",
    },
    Cache {
        name: "PyTorch's caching allocator",
        function: "^c10::*CachingAllocator::Native::",
        how_to_look: "run again with PYTORCH_NO_HIP_MEMORY_CACHING=1 and PYTORCH_NO_CUDA_MEMORY_CACHING=1, or use \
                      torch.cuda.memory._record_memory_history()",
    },
    Cache {
        name: "PyTorch's cache of pinned memory",
        function: "^at::*CachingHostAllocator",
        how_to_look: "call torch.cuda.host_memory_stats()",
    },
];

/// None unless the finding is about blocks that a known cache took.
pub fn advice(finding: &Finding) -> Option<String> {
    let piles_up =
        matches!(finding.finding_type, FindingType::Leak | FindingType::Held | FindingType::Growth);
    if !piles_up
        || !matches!(
            finding.kind,
            Kind::Device | Kind::Managed | Kind::Pinned | Kind::Registered | Kind::VmmHandle
        )
    {
        return None;
    }
    // Python frames end the search: a cache that runs the garbage collector may call anything.
    let native = finding.stack.iter().take_while(|frame| !frame.interpreted);
    let Cache { name, how_to_look, .. } = native
        .filter_map(|frame| frame.function.as_deref())
        .find_map(|function| CACHES.iter().find(|cache| pattern::matches(cache.function, function)))?;
    Some(format!(
        "This memory belongs to {name}. The line shown only made the cache grow; what fills it may be \
         elsewhere. To look inside, {how_to_look}."
    ))
}
