// Stands in for PyTorch's libc10.so: the two functions by which its allocators tell the profiler.
#include "frameworks/torch.h"

static int64_t told_bytes;

void c10::reportMemoryUsageToProfiler(void*, int64_t bytes, size_t, size_t, Device) { told_bytes += bytes; }
void c10::reportOutOfMemoryToProfiler(int64_t, size_t, size_t, Device) {}
extern "C" int64_t profiled_bytes() { return told_bytes; }
