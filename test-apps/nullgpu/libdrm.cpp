// Stands in for libdrm_amdgpu. All devices share one handle, and a buffer object is its KFD handle.

#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>

#include "driver.h"

using namespace nullgpu;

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
  u64 handle;
  if (pread(fd, &handle, sizeof handle, 0) != sizeof handle) return -EINVAL;
  Lock lock(driver().mutex);
  auto it = driver().allocations.find(handle);
  if (it == driver().allocations.end()) return -EINVAL;
  it->second.holders++;
  *result = {reinterpret_cast<amdgpu_bo_handle>(handle), it->second.size};
  return 0;
}

int amdgpu_bo_export(amdgpu_bo_handle bo, amdgpu_bo_handle_type type, u32* name) {
  *name = u32(reinterpret_cast<u64>(bo));
  return type == amdgpu_bo_handle_type_kms ? 0 : -EINVAL;
}

int amdgpu_bo_free(amdgpu_bo_handle bo) {
  Lock lock(driver().mutex);
  return -release(driver(), reinterpret_cast<u64>(bo));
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
