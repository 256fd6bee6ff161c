// Stands in for PyTorch's libc10_hip.so: a caching allocator with a limit. With -DUNKNOWN, it is a
// version that tells nobody of its blocks.
#include <map>
#include <mutex>

#include "common/app.h"
#include "frameworks/torch.h"

static constexpr size_t kSegment = 16 * MiB, kLimit = 256 * MiB;
static const bool is_off = std::getenv("PYTORCH_NO_HIP_MEMORY_CACHING");
static std::mutex lock;
static std::multimap<size_t, void*> cached;
static size_t in_use, reserved;

static void tell([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#ifndef UNKNOWN
  c10::reportMemoryUsageToProfiler(block, bytes, in_use, reserved, {1, 0});
#endif
}

namespace c10::hip::HIPCachingAllocator::Native {
struct DeviceCachingAllocator {
  static bool malloc(size_t bytes);
};

__attribute__((noipa)) void* uncached_allocate(size_t bytes) {
  void* block = nullptr;
  MUST(hipMalloc(&block, bytes));
  return block;
}

__attribute__((noipa)) bool DeviceCachingAllocator::malloc(size_t bytes) {
  char* segment = nullptr;
  if (reserved + kSegment > kLimit || hipMalloc(&segment, kSegment) != hipSuccess) return false;
  reserved += kSegment;
  for (size_t at = 0; at + bytes <= kSegment; at += bytes) cached.emplace(bytes, segment + at);
  return true;
}
}  // namespace c10::hip::HIPCachingAllocator::Native

void* tensor_new(size_t bytes) {
  using namespace c10::hip::HIPCachingAllocator::Native;
  if (is_off) return uncached_allocate(bytes);
  std::lock_guard<std::mutex> guard(lock);
  if (!cached.count(bytes) && !DeviceCachingAllocator::malloc(bytes)) {
    c10::reportOutOfMemoryToProfiler(bytes, in_use, reserved, {1, 0});
    return nullptr;
  }
  void* block = cached.extract(bytes).mapped();
  in_use += bytes;
  tell(block, bytes);
  return block;
}

void tensor_delete(void* block, size_t bytes) {
  if (is_off) return void(hipFree(block));
  std::lock_guard<std::mutex> guard(lock);
  cached.emplace(bytes, block);
  in_use -= bytes;
  tell(block, -static_cast<int64_t>(bytes));
}

extern "C" size_t memory_allocated() { return in_use; }
extern "C" size_t memory_reserved() { return reserved; }
