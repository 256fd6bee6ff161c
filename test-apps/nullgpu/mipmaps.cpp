// The switch behind NULLGPU_MIPMAPS.

#include <sys/uio.h>

#include <algorithm>
#include <vector>

#include "driver.h"

namespace nullgpu {

// NOT a driver feature. HIP on Linux refuses mipmapped arrays because one bit is clear in each
// device's 64-bit set of extensions. This finds those sets by their contents, in the heap that
// the calling thread allocates from, and sets the bit. Returns how many sets now have it.
u32 switch_mipmaps_on() {
  constexpr u64 kMipmaps = 1ull << 28;
  constexpr u64 kAlways = 0x0a2c8ff9;                         // what every ROCm device has
  constexpr u64 kVarying = 1 << 1 | 1 << 12 | 0x1full << 28;  // what depends on the setup or release
  std::vector<u64> words(8192);
  u64 inside = reinterpret_cast<u64>(words.data()), begin = 0, end = 0;
  FILE* maps = LIBC(fopen)("/proc/self/maps", "re");
  if (!maps) return 0;
  while (fscanf(maps, "%lx-%lx%*[^\n]", &begin, &end) == 2 && end <= inside) {}
  fclose(maps);

  // Read through the kernel, since another thread may shrink the heap meanwhile.
  u32 found = 0;
  for (u64 at = begin; at < end; at += words.size() * 8) {
    iovec to{words.data(), std::min(words.size() * 8, end - at)}, from{reinterpret_cast<void*>(at), to.iov_len};
    ssize_t bytes = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    for (ssize_t i = 0; i < bytes / 8; i++) {
      u64 address = at + i * 8;
      if ((words[i] & ~kVarying) != kAlways) continue;
      words[i] = 0;  // this buffer is on the same heap: leave no look-alike in it
      if (address - inside < words.size() * 8) continue;
      *reinterpret_cast<u64*>(address) |= kMipmaps;
      found++;
    }
  }
  return found;
}

}  // namespace nullgpu
