// PyTorch has no ROCm build that can be installed here. These are the few of its names that hipleak
// relies on, for stand-ins of its libraries.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace c10 {
struct Device {
  int8_t type, index;
};
void reportMemoryUsageToProfiler(void* block, int64_t bytes, size_t in_use, size_t reserved, Device device);
void reportOutOfMemoryToProfiler(int64_t bytes, size_t in_use, size_t reserved, Device device);
}  // namespace c10

extern "C" void* tensor_new(size_t bytes);
extern "C" void tensor_delete(void* block, size_t bytes);
