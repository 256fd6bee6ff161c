// Stands in for libdrm_amdgpu. All devices share one handle, and a buffer object is its KFD handle.
// Like the real library, it opens and closes buffers through `ioctl`, and counts repeated imports itself.

#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>
#include <sys/ioctl.h>

#include "driver.h"

using namespace nullgpu;

namespace {

std::mutex imports_mutex;
auto& imports = *new std::map<u64, int>;  // by handle; the runtimes free buffers in their exit handlers

}  // namespace

extern "C" {

int amdgpu_device_initialize(int fd, u32* major, u32* minor, amdgpu_device_handle* device) {
  if (!is_device(fd)) return -ENODEV;
  *major = 3, *minor = 57;
  *device = reinterpret_cast<amdgpu_device_handle>(&driver());
  return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle) { return 0; }
int amdgpu_device_get_fd(amdgpu_device_handle) { return driver().backing; }
const char* amdgpu_get_marketing_name(amdgpu_device_handle) { return "Null GPU"; }

int amdgpu_query_gpu_info(amdgpu_device_handle, amdgpu_gpu_info* info) {
  *info = {};
  info->family_id = AMDGPU_FAMILY_AI;
  return 0;
}

int amdgpu_bo_import(amdgpu_device_handle, amdgpu_bo_handle_type, u32 fd, amdgpu_bo_import_result* result) {
  Lock turn(imports_mutex);
  drm_prime_handle args{0, 0, int(fd)};
  if (ioctl(driver().backing, DRM_IOCTL_PRIME_FD_TO_HANDLE, &args)) return -errno;
  Lock lock(driver().mutex);
  u64 handle = handle_named(driver(), args.handle);
  imports[handle]++;
  *result = {reinterpret_cast<amdgpu_bo_handle>(handle), driver().allocations[handle].size};
  return 0;
}

int amdgpu_bo_query_info(amdgpu_bo_handle bo, amdgpu_bo_info* info) {
  Lock lock(driver().mutex);
  auto it = driver().allocations.find(reinterpret_cast<u64>(bo));
  if (it == driver().allocations.end()) return -EINVAL;
  Metadata metadata = metadata_of(driver(), it->first);
  *info = {};
  info->alloc_size = it->second.size;
  info->metadata.size_metadata = metadata.size;
  memcpy(info->metadata.umd_metadata, metadata.words, sizeof metadata.words);
  return 0;
}

int amdgpu_bo_set_metadata(amdgpu_bo_handle bo, amdgpu_bo_metadata* info) {
  Lock lock(driver().mutex);
  if (!driver().allocations.count(reinterpret_cast<u64>(bo))) return -EINVAL;
  Metadata metadata{info->size_metadata, {}};
  memcpy(metadata.words, info->umd_metadata, sizeof metadata.words);
  set_metadata(driver(), reinterpret_cast<u64>(bo), metadata);
  return 0;
}

int amdgpu_bo_export(amdgpu_bo_handle bo, amdgpu_bo_handle_type type, u32* name) {
  *name = u32(reinterpret_cast<u64>(bo));
  return type == amdgpu_bo_handle_type_kms ? 0 : -EINVAL;
}

int amdgpu_bo_free(amdgpu_bo_handle bo) {
  Lock turn(imports_mutex);
  auto it = imports.find(reinterpret_cast<u64>(bo));
  if (it == imports.end()) return -EINVAL;
  if (--it->second > 0) return 0;
  drm_gem_close args{u32(imports.extract(it).key()), 0};
  return ioctl(driver().backing, DRM_IOCTL_GEM_CLOSE, &args) ? -errno : 0;
}

// The copy engine is a host thread, so mapping for the GPU means mapping for the host.
int amdgpu_bo_va_op(amdgpu_bo_handle bo, u64 offset, u64 size, u64 address, u64, u32 operation) {
  Lock lock(driver().mutex);
  auto it = driver().allocations.find(reinterpret_cast<u64>(bo));
  if (it == driver().allocations.end()) return -EINVAL;
  if (operation != AMDGPU_VA_OP_MAP) return 0;
  void* mapped = mmap(reinterpret_cast<void*>(address), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      driver().backing, it->second.offset + offset);
  return mapped == MAP_FAILED ? -errno : 0;
}

int amdgpu_bo_cpu_map(amdgpu_bo_handle, void**) { return -ENOSYS; }

}  // extern "C"
