// The state of the stand-in driver, and what its parts ask of each other.
// README.md explains why each answer is what it is.
#pragma once

#include <dlfcn.h>
#include <linux/kfd_ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>

// libc's own definition of a function. RTLD_NEXT would not do: if an earlier library wraps dlsym,
// "next" is counted from that library, and finds our own hook.
#define LIBC(name)                                                                \
  ([] {                                                                           \
    static void* real = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), #name); \
    return reinterpret_cast<decltype(&name)>(real);                               \
  }())

namespace nullgpu {

using u32 = uint32_t;
using u64 = uint64_t;
using Lock = std::unique_lock<std::mutex>;

constexpr u32 kGpus = 2;
constexpr u32 kFirstGpuId = 1001;  // KFD's name for GPU 0; the others follow
constexpr u32 kFirstRenderMinor = 128;
constexpr u32 kSignalEventLimit = 4096;
constexpr u32 kQueueLimit = 1024;           // doorbells in a doorbell page
constexpr u64 kDoorbellStride = 1ull << 32;  // GPU n's doorbell page is at n times this in the backing file

struct Allocation {
  u32 gpu, flags;
  u64 address, size;
  u64 offset;  // in the backing file
  // It lives while KFD or a render node has a name for it, or a dma-buf of it is open in any process.
  bool named_by_kfd = true, named_by_drm = false, has_ipc_name = false;
  int share_file = -1;     // see sharing.cpp
  int imported_from = -1;  // the dma-buf that this blank memory stands for
};

struct UserRange { u64 host, size; };  // host memory that the process has registered

struct Event {
  bool auto_reset;
  bool set = false;
  u64 age = 1;  // goes up each time the event fires
};

struct Queue {
  bool sdma;
  char* ring;
  u64 ring_bytes;
  u64 *read_index, *write_index;
  u64 doorbell = 0;  // where in the backing file
  u64 kernel_started = 0;  // when the kernel at the head began, or 0
};

// The whole number in an environment variable.
u64 setting(const char* name, u64 fallback);

// Made on first use and never destroyed: the runtimes call the driver from their exit handlers.
struct Driver {
  const u64 vram_limit = setting("NULLGPU_VRAM_MB", 16384) << 20;
  const u64 kernel_ns = setting("NULLGPU_KERNEL_US", 0) * 1000;
  const bool trace = setting("NULLGPU_TRACE", 0);
  bool mipmaps_wanted = setting("NULLGPU_MIPMAPS", 0);

  // One sparse file is /dev/kfd, every render node and all memory, so mmap needs no hook.
  int backing = memfd_create("nullgpu", MFD_CLOEXEC);
  struct stat identity;
  int ledger = -1;

  std::mutex mutex;  // guards everything below
  std::condition_variable event_fired, work_expected;
  std::map<u64, Allocation> allocations;  // by handle
  std::map<u64, UserRange> user_ranges;   // by GPU address
  std::map<u64, u64> handles;             // by GPU address, where there is one
  std::set<u64> pinned;                   // the allocations that only a dma-buf keeps
  std::map<u32, Event> events;
  std::map<u32, Queue> queues;
  std::map<std::pair<u64, std::string>, bool> copy_kernels;  // by a descriptor's address and bytes
  u64 vram_used[kGpus] = {};
  u64 last_exported = 0, next_handle = 1, next_offset = kGpus * kDoorbellStride;
  bool processor_started = false, kernels_held = false;

  Driver();
};

template <class T> T load(const volatile T* p) { return __atomic_load_n(p, __ATOMIC_ACQUIRE); }
template <class T, class V> void store(volatile T* p, V v) { __atomic_store_n(p, T(v), __ATOMIC_RELEASE); }

template <class Map> u32 lowest_free_id(const Map& map, u32 id) {
  for (auto it = map.lower_bound(id); it != map.end() && it->first == id; ++it) id++;
  return id;
}

// driver.cpp
extern std::atomic<Driver*> the_driver;  // null until the process first opens the device
Driver& driver();
bool is_device(int fd);
int fail(int error);
u64 now_ns();
int file_holding(const void* bytes, size_t size);

// The rest run under the driver's mutex. Those that answer an ioctl return 0 or an errno.

// memory.cpp
int allocate(Driver& d, kfd_ioctl_alloc_memory_of_gpu_args& args);
int release(Driver& d, u64 handle, bool Allocation::*name);
void reclaim_unpinned(Driver& d);
const Allocation* allocation_at(const Driver& d, u64 address);
int shared_virtual_memory(kfd_ioctl_svm_args& args);

// sharing.cpp
struct ExportDmabufArgs { u64 handle; u32 flags, fd; };             // newer than Linux 6.1's header
struct IpcExportArgs { u64 handle; u32 share[4], gpu_id, flags; };  // only in AMD's own build of the driver
struct IpcImportArgs { u64 handle, address, mmap_offset; u32 share[4], gpu_id, flags; };
struct Metadata { u32 size, words[64]; };
int export_dmabuf(Driver& d, ExportDmabufArgs& args);
int describe_dmabuf(kfd_ioctl_get_dmabuf_info_args& args);
int import_dmabuf(Driver& d, kfd_ioctl_import_dmabuf_args& args);
int import_to_drm(Driver& d, int dmabuf, u32& name);
int export_for_ipc(Driver& d, IpcExportArgs& args);
int import_from_ipc(Driver& d, IpcImportArgs& args);
bool is_pinned(const Driver& d, u64 handle);
Metadata metadata_of(const Driver& d, u64 handle);
void set_metadata(Driver& d, u64 handle, const Metadata& metadata);
u64 handle_named(const Driver& d, u32 name);  // a render node's name is the low half of the KFD handle

// events.cpp
void fire(Driver& d, u32 id);
int create_event(Driver& d, kfd_ioctl_create_event_args& args);
int wait_for_events(Driver& d, Lock& lock, kfd_ioctl_wait_events_args& args);

// queues.cpp and copy_engine.cpp
char* host_pointer(const Driver& d, u64 address);
int create_queue(Driver& d, kfd_ioctl_create_queue_args& args);
bool step_sdma(Driver& d, Queue& q);

// copy_kernel.cpp
void run_if_copy_kernel(Driver& d, u64 descriptor, const void* arguments);

// mipmaps.cpp
u32 switch_mipmaps_on();

}  // namespace nullgpu
