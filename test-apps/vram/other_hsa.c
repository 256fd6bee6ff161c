/* Stands between HSA and hipleak, and makes HSA's requests look like those of other builds. `OTHER_HSA` is:
   drm      A physical block gets a name in DRM as it is made, and its name in KFD is freed at once.
   unseen   Large blocks come by a way that hipleak does not watch, as under HSA_USE_UDMABUF. */
#include <dlfcn.h>
#include <libdrm/drm.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From Linux's kfd_ioctl.h. */
struct allocation {
  uint64_t address, size, handle, offset;
  uint32_t gpu, flags;
};
#define ALLOCATE _IOWR('K', 0x16, struct allocation)
#define FREE _IOW('K', 0x17, uint64_t)
enum { VRAM = 1 };

typedef int Ioctl(int, unsigned long, void *);

struct export_dmabuf {
  uint64_t handle;
  uint32_t flags, descriptor;
};
#define EXPORT_DMABUF _IOWR('K', 0x24, struct export_dmabuf)

static int plays(const char *build) { return !strcmp(getenv("OTHER_HSA"), build); }

static Ioctl *null_gpu(void) {
  Dl_info library;
  dladdr(dlsym(RTLD_DEFAULT, "nullgpu_vram_bytes"), &library);
  return dlsym(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD), "ioctl");
}

/* The null GPU's names in DRM are the lower halves of those in KFD. */
static char is_in_drm[1 << 16];

static void move_to_drm(Ioctl *next, int device, uint64_t handle) {
  struct export_dmabuf exported = {handle, 0, 0};
  if (next(device, EXPORT_DMABUF, &exported)) abort();
  struct drm_prime_handle imported = {0, 0, (int)exported.descriptor};
  if (next(device, DRM_IOCTL_PRIME_FD_TO_HANDLE, &imported)) abort();
  close(imported.fd);
  if (next(device, FREE, &handle)) abort();
  is_in_drm[(uint16_t)handle] = 1;
}

int ioctl(int device, unsigned long request, void *argument) {
  Ioctl *next = dlsym(RTLD_NEXT, "ioctl");
  struct allocation *block = argument;
  int allocates = (uint32_t)request == ALLOCATE && block->flags & VRAM;
  if (plays("unseen")) return (allocates && block->size >= 2 << 20 ? null_gpu() : next)(device, request, argument);
  if ((uint32_t)request == FREE && is_in_drm[*(uint16_t *)argument]) {
    struct drm_gem_close name = {*(uint32_t *)argument, 0};
    return next(device, DRM_IOCTL_GEM_CLOSE, &name);
  }
  int status = next(device, request, argument);
  if (allocates && !status && !block->address) move_to_drm(next, device, block->handle);
  return status;
}
