// The ioctls of /dev/kfd and of the render nodes.

#include <libdrm/amdgpu_drm.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdarg>

#include "driver.h"

namespace nullgpu {
namespace {

constexpr u32 kExportDmabuf = 0x24, kIpcImport = 0x80, kIpcExport = 0x81;

// Returns 0 or an errno. Goes by command number alone: argument structs grow between releases.
int kfd_ioctl(Driver& d, u32 number, void* raw) {
#define COMMAND(name) _IOC_NR(AMDKFD_IOC_##name)
#define ARGS(name) (*static_cast<kfd_ioctl_##name##_args*>(raw))
  Lock lock(d.mutex);
  reclaim_unpinned(d);
  // HIP sets its devices up between ioctls, and has finished by the time that it makes a queue.
  if (d.mipmaps_wanted && number != COMMAND(WAIT_EVENTS))
    d.mipmaps_wanted = switch_mipmaps_on() < kGpus && d.queues.empty();
  switch (number) {
    case COMMAND(GET_VERSION): ARGS(get_version) = {1, 15}; return 0;
    case COMMAND(GET_PROCESS_APERTURES_NEW): {
      auto& args = ARGS(get_process_apertures_new);
      auto* out = reinterpret_cast<kfd_process_device_apertures*>(args.kfd_process_device_apertures_ptr);
      for (u32 gpu = 0; gpu < std::min(kGpus, args.num_of_nodes); gpu++)  // LDS, scratch, all of user space
        out[gpu] = {1ull << 48, (1ull << 48) + UINT32_MAX, 2ull << 48, (2ull << 48) + UINT32_MAX,
                    0x10000, (1ull << 47) - 1, kFirstGpuId + gpu, 0};
      args.num_of_nodes = kGpus;
      return 0;
    }
    case COMMAND(GET_CLOCK_COUNTERS): {
      auto& args = ARGS(get_clock_counters);
      args.gpu_clock_counter = args.cpu_clock_counter = args.system_clock_counter = now_ns();
      args.system_clock_freq = 1000000000;
      return 0;
    }
    case COMMAND(GET_TILE_CONFIG): {
      auto& args = ARGS(get_tile_config);
      args.num_tile_configs = args.num_macro_tile_configs = args.num_banks = args.num_ranks = 0;
      args.gb_addr_config = 0x2a114042;
      return 0;
    }
    case COMMAND(SET_XNACK_MODE): {  // a negative value asks; XNACK is off and stays off
      auto& enabled = ARGS(set_xnack_mode).xnack_enabled;
      if (enabled > 0) return EPERM;
      enabled = 0;
      return 0;
    }

    case COMMAND(ALLOC_MEMORY_OF_GPU): return allocate(d, ARGS(alloc_memory_of_gpu));
    case COMMAND(FREE_MEMORY_OF_GPU): return release(d, ARGS(free_memory_of_gpu).handle, &Allocation::named_by_kfd);
    case COMMAND(MAP_MEMORY_TO_GPU):
    case COMMAND(UNMAP_MEMORY_FROM_GPU): {  // both have the same layout
      auto& args = ARGS(map_memory_to_gpu);
      args.n_success = args.n_devices;
      return d.allocations.count(args.handle) ? 0 : EINVAL;
    }
    case COMMAND(AVAILABLE_MEMORY): {
      auto& args = ARGS(get_available_memory);
      if (args.gpu_id - kFirstGpuId >= kGpus) return EINVAL;
      args.available = d.vram_limit - d.vram_used[args.gpu_id - kFirstGpuId];
      return 0;
    }
    case COMMAND(SVM): return shared_virtual_memory(ARGS(svm));
    case kIpcExport: return export_for_ipc(d, *static_cast<IpcExportArgs*>(raw));
    case kIpcImport: return import_from_ipc(d, *static_cast<IpcImportArgs*>(raw));
    case kExportDmabuf: return export_dmabuf(d, *static_cast<ExportDmabufArgs*>(raw));
    case COMMAND(GET_DMABUF_INFO): return describe_dmabuf(ARGS(get_dmabuf_info));
    case COMMAND(IMPORT_DMABUF): return import_dmabuf(d, ARGS(import_dmabuf));

    case COMMAND(CREATE_EVENT): return create_event(d, ARGS(create_event));
    case COMMAND(WAIT_EVENTS): return wait_for_events(d, lock, ARGS(wait_events));
    case COMMAND(SET_EVENT): fire(d, ARGS(set_event).event_id); return 0;
    case COMMAND(RESET_EVENT): {
      auto it = d.events.find(ARGS(reset_event).event_id);
      if (it == d.events.end()) return EINVAL;
      it->second.set = false;
      return 0;
    }
    case COMMAND(DESTROY_EVENT):
      d.event_fired.notify_all();
      return d.events.erase(ARGS(destroy_event).event_id) ? 0 : EINVAL;

    case COMMAND(CREATE_QUEUE): return create_queue(d, ARGS(create_queue));
    case COMMAND(DESTROY_QUEUE): return d.queues.erase(ARGS(destroy_queue).queue_id) ? 0 : EINVAL;

    case COMMAND(ACQUIRE_VM):
    case COMMAND(SET_MEMORY_POLICY):
    case COMMAND(SET_SCRATCH_BACKING_VA):
    case COMMAND(SET_TRAP_HANDLER):
    case COMMAND(UPDATE_QUEUE):
    case COMMAND(SET_CU_MASK):
    case COMMAND(ALLOC_QUEUE_GWS): return 0;
    default: return EINVAL;
  }
}

int drm_ioctl(Driver& d, u32 request, void* raw) {
  Lock lock(d.mutex);
  switch (request) {
    case DRM_IOCTL_PRIME_FD_TO_HANDLE: {
      auto& args = *static_cast<drm_prime_handle*>(raw);
      return import_to_drm(d, args.fd, args.handle);
    }
    case DRM_IOCTL_GEM_CLOSE:
      return release(d, handle_named(d, static_cast<drm_gem_close*>(raw)->handle), &Allocation::named_by_drm);
    case DRM_IOCTL_AMDGPU_GEM_MMAP: {
      auto& args = *static_cast<drm_amdgpu_gem_mmap*>(raw);
      u64 handle = handle_named(d, args.in.handle);
      if (handle) args.out.addr_ptr = d.allocations[handle].offset;
      return handle ? 0 : ENOENT;
    }
    default: return EINVAL;
  }
}

}  // namespace

}  // namespace nullgpu

using namespace nullgpu;

extern "C" {

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list list;
  va_start(list, request);
  void* args = va_arg(list, void*);
  va_end(list);
  bool kfd = _IOC_TYPE(request) == AMDKFD_IOCTL_BASE, drm = _IOC_TYPE(request) == DRM_IOCTL_BASE;
  if (!(kfd || drm) || !is_device(fd)) return syscall(SYS_ioctl, fd, request, args);

  Driver& d = driver();
  int error = kfd ? kfd_ioctl(d, _IOC_NR(request), args) : drm_ioctl(d, request, args);
  if (d.trace) fprintf(stderr, "nullgpu: %s ioctl 0x%02lx: %s\n", kfd ? "KFD" : "DRM", _IOC_NR(request), strerror(error));
  return error ? fail(error) : 0;
}

}  // extern "C"
