/* A mock of HIP 7.15, for what the real runtimes cannot do over the null GPU: the newer rule for mipmaps,
   calls that they lack, and interop. Its calls cost next to nothing, so it also serves the benchmark.
   Every handle is a block of host memory. Only mipmaps and their views are checked, on one thread. */
#include <stdint.h>
#include <stdlib.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, CONTEXT_IS_DESTROYED = 709 };

#define UNUSED __attribute__((unused))

static int make(void **handle, size_t bytes) {
  *handle = bytes ? malloc(bytes) : NULL;
  return *handle || !bytes ? SUCCESS : OUT_OF_MEMORY;
}

/* The arguments after the handle are left undeclared, which the calling convention allows. */
#define CREATES(name) \
  int name(void **handle) { return make(handle, 1); }
#define ALLOCATES(name) \
  int name(void **block, size_t bytes) { return make(block, bytes); }
#define DESTROYS(name)     \
  int name(void *handle) { \
    free(handle);          \
    return SUCCESS;        \
  }
#define SUCCEEDS(name) \
  int name(void) { return SUCCESS; }

ALLOCATES(hipMalloc)
ALLOCATES(hipHostMalloc)
DESTROYS(hipFree)
DESTROYS(hipHostFree)
CREATES(hipStreamCreate)
DESTROYS(hipStreamDestroy)
CREATES(hipEventCreate)
DESTROYS(hipEventDestroy)

CREATES(hipImportExternalMemory)
CREATES(hipExternalMemoryGetMappedBuffer)
CREATES(hipExternalMemoryGetMappedMipmappedArray)
DESTROYS(hipDestroyExternalMemory)
CREATES(hipImportExternalSemaphore)
DESTROYS(hipDestroyExternalSemaphore)
CREATES(hipGraphicsGLRegisterBuffer)
CREATES(hipGraphicsGLRegisterImage)
DESTROYS(hipGraphicsUnregisterResource)
SUCCEEDS(hipGraphicsMapResources)
SUCCEEDS(hipGraphicsUnmapResources)
CREATES(hipMemPoolImportFromShareableHandle)
CREATES(hipMemPoolImportPointer)
DESTROYS(hipMemPoolDestroy)

CREATES(hipGreenCtxCreate)
CREATES(hipExecutionCtxStreamCreate)
DESTROYS(hipExecutionCtxDestroy)

/* Virtual memory, for the newer rules. Every mapping belongs to the latest handle. */
static void *latest_handle;
int hipMemCreate(void **handle) {
  static char handles[16];
  static unsigned made;
  *handle = latest_handle = &handles[made++ % sizeof handles];
  return SUCCESS;
}
int hipMemRetainAllocationHandle(void **handle) {
  *handle = latest_handle;
  return SUCCESS;
}
SUCCEEDS(hipMemRelease)
SUCCEEDS(hipMemMap)
SUCCEEDS(hipMemUnmap)

/* No HIP has these. They stand for calls of a release that is newer than hipleak. */
CREATES(hipNoveltyCreate)
DESTROYS(hipNoveltyDestroy)

SUCCEEDS(hipGetLastError)
SUCCEEDS(hipSetDevice)
SUCCEEDS(hipDeviceSynchronize)
int hipGetStreamDeviceId(UNUSED void *stream) { return 0; }

int hipRuntimeGetVersion(int *version) {
  *version = 71500000;
  return SUCCESS;
}

int hipMemGetInfo(size_t *available, size_t *total) {
  *available = *total = (size_t)16 << 30;
  return SUCCESS;
}

/* The export by which 7.15 is told from earlier releases. */
int hipMemGetDefaultMemPool(void **pool) {
  static char the_pool;
  *pool = &the_pool;
  return SUCCESS;
}

static struct View {
  struct View *next;
  void *mipmap;
} *views;

/* Deletes the live view `view`, or every view of `mipmap`. Returns how many there were. */
static int delete_views(const void *view, const void *mipmap) {
  int deleted = 0;
  for (struct View **link = &views, *found; (found = *link);) {
    if (found == view || found->mipmap == mipmap) {
      *link = found->next;
      free(found);
      deleted++;
    } else {
      link = &found->next;
    }
  }
  return deleted;
}

CREATES(hipMallocMipmappedArray)

int hipGetMipmappedArrayLevel(struct View **view, void *mipmap) {
  if (!(*view = malloc(sizeof **view))) return OUT_OF_MEMORY;
  **view = (struct View){views, mipmap};
  views = *view;
  return SUCCESS;
}

int hipFreeArray(void *view) { return delete_views(view, NULL) ? SUCCESS : CONTEXT_IS_DESTROYED; }

int hipFreeMipmappedArray(void *mipmap) {
  delete_views(NULL, mipmap);
  free(mipmap);
  return SUCCESS;
}
