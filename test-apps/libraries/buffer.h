#pragma once
#include "common/app.h"

// Device memory that is freed at the end of its scope.
template <class T> struct Buffer {
  T* data = nullptr;

  explicit Buffer(size_t count) { MUST(hipMalloc(reinterpret_cast<void**>(&data), count * sizeof(T))); }
  Buffer(const Buffer&) = delete;
  ~Buffer() { MUST(hipFree(data)); }
};
