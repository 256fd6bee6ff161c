// Copy-engine (SDMA) queues, whose commands really move bytes.

#include <algorithm>

#include "driver.h"

namespace nullgpu {
namespace {

template <class T = char> T* host_pointer(Driver& d, const u32* low_and_high) {
  return reinterpret_cast<T*>(nullgpu::host_pointer(d, low_and_high[0] | u64(low_and_high[1]) << 32));
}

void copy_rectangle(Driver& d, const u32* w) {
  u32 element_shift = w[0] >> 29;
  u64 width = (w[11] & 0x3fff) + 1, height = (w[11] >> 16 & 0x3fff) + 1, depth = (w[12] & 0x7ff) + 1;
  // Each side has five words: the address in two, x and y, z and row pitch, slice pitch.
  auto row = [&](const u32* side, u64 y, u64 z) {
    u64 x = side[2] & 0x3fff, row_pitch = (side[3] >> 13) + 1, slice_pitch = (side[4] & 0xfffffff) + 1;
    y += side[2] >> 16 & 0x3fff;
    z += side[3] & 0x7ff;
    return host_pointer(d, side) + ((x + y * row_pitch + z * slice_pitch) << element_shift);
  };
  for (u64 z = 0; z < depth; z++)
    for (u64 y = 0; y < height; y++) memmove(row(w + 6, y, z), row(w + 1, y, z), width << element_shift);
}

// Carries out one copy-engine (SDMA) command. Returns its length in words, or 0 if it must wait.
u32 run_sdma_command(Driver& d, const u32* w) {
  enum { kNop = 0, kCopy = 1, kCopyRectangle = 0x401, kFence = 5, kTrap = 6, kPoll = 8, kAtomicAdd = 10,
         kFill = 11, kTimestamp = 0x20d };
  switch (w[0] & 0xffff) {
    case kNop: return 1 + (w[0] >> 16 & 0x3fff);
    case kCopy: memmove(host_pointer(d, w + 5), host_pointer(d, w + 3), (w[1] & 0x3fffffff) + 1); return 7;
    case kCopyRectangle: copy_rectangle(d, w); return 13;
    case kFill: std::fill_n(host_pointer<u32>(d, w + 1), (w[4] & 0x3fffff) / 4 + 1, w[3]); return 5;
    case kFence: store(host_pointer<u32>(d, w + 1), w[3]); return 4;
    case kTimestamp: store(host_pointer<u64>(d, w + 1), now_ns()); return 3;
    case kTrap: fire(d, w[1]); return 2;
    case kAtomicAdd:
      __atomic_fetch_add(host_pointer<u64>(d, w + 1), w[3] | u64(w[4]) << 32, __ATOMIC_ACQ_REL);
      return 8;
    case kPoll:  // with the top bit clear it polls a register, to flush a cache
      return w[0] >> 31 && (load(host_pointer<u32>(d, w + 1)) & w[4]) != w[3] ? 0 : 6;
    default: fprintf(stderr, "nullgpu: unknown SDMA command 0x%08x\n", w[0]); abort();
  }
}

}  // namespace

// The host pointer for a GPU address. They differ only for host memory registered without SVM.
char* host_pointer(const Driver& d, u64 address) {
  auto it = d.user_ranges.upper_bound(address);
  if (it != d.user_ranges.begin() && address - (--it)->first < it->second.size)
    address += it->second.host - it->first;
  return reinterpret_cast<char*>(address);
}

bool step_sdma(Driver& d, Queue& q) {
  u64 index = load(q.read_index);  // in bytes
  if (index >= load(q.write_index)) return false;
  u32 words = run_sdma_command(d, reinterpret_cast<u32*>(q.ring + index % q.ring_bytes));
  store(q.read_index, index + words * 4);
  return words > 0;
}

}  // namespace nullgpu
