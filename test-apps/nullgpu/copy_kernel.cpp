// The one kernel that runs: HIP's own, with which HIP 7 makes small copies to and from the host.

#include <elf.h>

#include <string>

#include "driver.h"

namespace nullgpu {
namespace {

constexpr u64 kPage = 4096, kDescriptorBytes = 64;
constexpr u64 kFarthestHeader = 64 << 10;  // from a kernel's descriptor, in HIP's small code object

struct CopyArguments { u64 source, target, bytes; u32 remainder, unit, aligned_end; };

// The host may have no mapping of the memory, so this reads the backing file.
std::string read_memory(const Driver& d, const Allocation& a, u64 address, u64 size) {
  std::string bytes(size, 0);
  return pread(d.backing, bytes.data(), size, a.offset + address - a.address) == ssize_t(size) ? bytes : "";
}

// `image` is a loaded code object up to a kernel's descriptor. Its symbols and their names come first.
bool ends_at_copy_kernel(const std::string& image) {
  size_t name = image.find(std::string("__amd_rocclr_copyBuffer.kd") + '\0');
  if (name == image.npos) return false;
  size_t names = image.rfind(std::string(2, 0), name) + 1;
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= names; at += alignof(Elf64_Sym)) {
    auto& symbol = *reinterpret_cast<const Elf64_Sym*>(&image[at]);
    if (symbol.st_value == image.size() && symbol.st_size == kDescriptorBytes) return symbol.st_name == name - names;
  }
  return false;
}

bool is_copy_kernel(Driver& d, u64 descriptor) {
  const Allocation* code = allocation_at(d, descriptor);
  if (!code) return false;
  // Another kernel may be loaded at the same address later.
  auto [known, is_new] = d.copy_kernels.try_emplace({descriptor, read_memory(d, *code, descriptor, kDescriptorBytes)});
  for (u64 page = descriptor & -kPage; is_new && page >= code->address && descriptor - page < kFarthestHeader; page -= kPage)
    if (read_memory(d, *code, page, SELFMAG) == ELFMAG)
      return known->second = ends_at_copy_kernel(read_memory(d, *code, page, descriptor - page));
  return known->second;
}

bool is_in_vram(const Driver& d, u64 address) {
  const Allocation* a = allocation_at(d, address);
  return a && a->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
}

}  // namespace

void run_if_copy_kernel(Driver& d, u64 descriptor, const void* arguments) {
  if (!is_copy_kernel(d, descriptor)) return;
  auto& copy = *static_cast<const CopyArguments*>(arguments);
  // HIP 5's kernel of that name has other arguments. A copy within VRAM would only cost RAM.
  if (copy.aligned_end != u32(copy.target + copy.bytes - copy.remainder)) return;
  if (is_in_vram(d, copy.source) && is_in_vram(d, copy.target)) return;
  memmove(host_pointer(d, copy.target), host_pointer(d, copy.source), copy.bytes);
}

}  // namespace nullgpu
