// Allocations, and the ledger that accounts for them.

#include <fcntl.h>

#include <utility>

#include "driver.h"
#include "nullgpu.h"

namespace nullgpu {
namespace {

u64 vram_total(const Driver& d) {
  u64 total = 0;
  for (u64 used : d.vram_used) total += used;
  return total;
}

bool is_vram(const Allocation& a) { return a.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM; }
bool is_user(const Allocation& a) { return a.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR; }

void record(const Driver& d, const char* what, u64 handle, const Allocation& a) {
  if (d.ledger < 0) return;
  const char* kind = is_vram(a) ? "vram" : is_user(a) ? "userptr"
                   : a.flags & KFD_IOC_ALLOC_MEM_FLAGS_GTT ? "gtt" : "mmio";
  dprintf(d.ledger, "%s pid=%d gpu=%u kind=%s handle=%lu address=0x%lx size=%lu vram=%lu\n", what, getpid(),
          a.gpu, kind, handle, a.address, a.size, vram_total(d));
}

void destroy(Driver& d, u64 handle) {
  Allocation a = d.allocations[handle];
  if (is_vram(a)) d.vram_used[a.gpu] -= a.size;
  if (is_user(a)) d.user_ranges.erase(a.address);
  else fallocate(d.backing, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, a.offset, a.size);
  if (allocation_at(d, a.address) == &d.allocations[handle]) d.handles.erase(a.address);
  d.allocations.erase(handle);
  if (a.imported_from >= 0) close(a.imported_from);
  if (a.share_file >= 0) close(a.share_file);
  record(d, "free", handle, a);
}

void record_final_balance(int, void*) {
  Driver* d = the_driver;
  if (!d || d->ledger < 0) return;
  Lock lock(d->mutex);
  reclaim_unpinned(*d);
  dprintf(d->ledger, "final pid=%d vram=%lu\n", getpid(), vram_total(*d));
}

// Registered this early, the handler runs after all destructors.
__attribute__((constructor)) void close_ledger_at_exit() { on_exit(record_final_balance, nullptr); }

}  // namespace

int allocate(Driver& d, kfd_ioctl_alloc_memory_of_gpu_args& args) {
  Allocation a{args.gpu_id - kFirstGpuId, args.flags, args.va_addr, (args.size + 4095) & ~4095ull, d.next_offset};
  if (a.gpu >= kGpus || a.size == 0) return EINVAL;
  if (is_vram(a)) {
    if (a.size > d.vram_limit - d.vram_used[a.gpu]) {
      record(d, "refuse", 0, a);
      return ENOMEM;
    }
    d.vram_used[a.gpu] += a.size;
  }
  if (is_user(a)) d.user_ranges[a.address] = {args.mmap_offset, a.size};
  d.next_offset += a.size;
  args.mmap_offset = a.offset;
  args.handle = u64(args.gpu_id) << 32 | u32(d.next_handle++);
  d.allocations[args.handle] = a;
  if (a.address) d.handles[a.address] = args.handle;
  record(d, "alloc", args.handle, a);
  return 0;
}

int release(Driver& d, u64 handle, bool Allocation::*name) {
  auto it = d.allocations.find(handle);
  if (it == d.allocations.end() || !std::exchange(it->second.*name, false)) return EINVAL;
  if (it->second.named_by_kfd || it->second.named_by_drm) return 0;
  if (is_pinned(d, handle)) d.pinned.insert(handle);
  else destroy(d, handle);
  return 0;
}

// Nobody tells us when a dma-buf is closed, so this comes before every look at the balance.
void reclaim_unpinned(Driver& d) {
  for (auto it = d.pinned.begin(); it != d.pinned.end();) {
    bool is_named_again = d.allocations[*it].named_by_drm;
    if (!is_named_again && is_pinned(d, *it)) ++it;
    else if (u64 handle = d.pinned.extract(it++).value(); !is_named_again) destroy(d, handle);
  }
}

const Allocation* allocation_at(const Driver& d, u64 address) {
  auto it = d.handles.upper_bound(address);
  if (it == d.handles.begin()) return nullptr;
  const Allocation& a = d.allocations.at((--it)->second);
  return address - a.address < a.size ? &a : nullptr;
}

// Shared virtual memory is ordinary host memory here. Advice is accepted and forgotten.
int shared_virtual_memory(kfd_ioctl_svm_args& args) {
  if (args.op != KFD_IOCTL_SVM_OP_GET_ATTR) return 0;
  for (u32 i = 0; i < args.nattr; i++) {
    auto& attribute = args.attrs[i];
    if (attribute.type <= KFD_IOCTL_SVM_ATTR_PREFETCH_LOC) attribute.value = KFD_IOCTL_SVM_LOCATION_UNDEFINED;
    if (attribute.type >= KFD_IOCTL_SVM_ATTR_SET_FLAGS) attribute.value = 0;
  }
  return 0;
}

}  // namespace nullgpu

using namespace nullgpu;

extern "C" {

uint64_t nullgpu_vram_bytes(void) {
  Driver* d = the_driver;
  if (!d) return 0;
  Lock lock(d->mutex);
  reclaim_unpinned(*d);
  return vram_total(*d);
}

}  // extern "C"
