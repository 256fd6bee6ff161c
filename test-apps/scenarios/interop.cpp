// For the mock alone: interop, which the null GPU lacks, and calls that are newer than the real runtimes.
#include "shapes.h"

#if __has_include(<hip/hip_gl_interop.h>)
#include <hip/hip_gl_interop.h>
#endif

extern "C" {
int hipGreenCtxCreate(void**, void*, int, unsigned);
int hipExecutionCtxStreamCreate(hipStream_t*, void*, unsigned, int);
int hipExecutionCtxDestroy(void*);
}
int map_mipmap(hipMipmappedArray_t*, hipExternalMemory_t, const void*) EXPORTED_AS("hipExternalMemoryGetMappedMipmappedArray");

static hipExternalMemoryHandleDesc exported;
static hipExternalMemoryBufferDesc part;
static hipExternalMemory_t memory;
static hipGraphicsResource_t buffer;
static void* context;
static hipMemPool_t pool;
static hipMemPoolPtrExportData shared_block;

VIA(hipImportExternalMemory, hipExternalMemory_t, (&made, &exported), hipDestroyExternalMemory(made))
VIA(hipExternalMemoryGetMappedBuffer, void*, (&made, memory, &part), hipFree(made))
VIA(hipImportExternalSemaphore, hipExternalSemaphore_t, (&made, &zeroed<hipExternalSemaphoreHandleDesc>()),
    hipDestroyExternalSemaphore(made))
VIA(hipGraphicsGLRegisterBuffer, hipGraphicsResource_t, (&made, 1, 0), hipGraphicsUnregisterResource(made))
VIA(hipGraphicsGLRegisterImage, hipGraphicsResource_t, (&made, 1, 0, 0), hipGraphicsUnregisterResource(made))
VIA(hipGraphicsMapResources, hipStream_t, (1, &buffer, made), hipGraphicsUnmapResources(1, &buffer, made))
VIA(hipMemPoolImportFromShareableHandle, hipMemPool_t, (&made, nullptr, hipMemHandleTypePosixFileDescriptor, 0),
    hipMemPoolDestroy(made))
VIA(hipMemPoolImportPointer, void*, (&made, pool, &shared_block), hipFree(made))
VIA(hipGreenCtxCreate, void*, (&made, nullptr, 0, 0), hipExecutionCtxDestroy(made))
VIA(hipExecutionCtxStreamCreate, hipStream_t, (&made, context, 0, 0), hipStreamDestroy(made))

SITE void via_hipExternalMemoryGetMappedMipmappedArray(bool fixed) {
  hipMipmappedArray_t mipmap;
  MUST(map_mipmap(&mipmap, memory, nullptr));
  if (fixed) MUST(hipFreeMipmappedArray(mipmap));
}

// From HIP 7.12, a retained handle needs a release of its own.
SITE void via_hipMemCreate(bool fixed) {
  auto range = reinterpret_cast<char*>(64 * MiB);
  hipMemGenericAllocationHandle_t handle;
  MUST(hipMemCreate(&handle, 4 * MiB, Hip6AllocationProp().get(), 0));
  MUST(hipMemMap(range, 4 * MiB, 0, handle, 0));
  MUST(hipMemRetainAllocationHandle(&handle, range));
  MUST(hipMemUnmap(range, 4 * MiB));
  MUST(hipMemRelease(handle));
  if (fixed) MUST(hipMemRelease(handle));
}

int main(int argc, char** argv) {
  exported.size = 8 * MiB;
  part.size = 2 * MiB;
  MUST(hipImportExternalMemory(&memory, &exported));
  MUST(hipGraphicsGLRegisterBuffer(&buffer, 2, 0));
  MUST(hipGreenCtxCreate(&context, nullptr, 0, 0));
  MUST(hipMemPoolImportFromShareableHandle(&pool, nullptr, hipMemHandleTypePosixFileDescriptor, 0));
  for (auto site : {via_hipImportExternalMemory, via_hipExternalMemoryGetMappedBuffer, via_hipImportExternalSemaphore,
                    via_hipGraphicsGLRegisterBuffer, via_hipGraphicsGLRegisterImage, via_hipGraphicsMapResources,
                    via_hipGreenCtxCreate, via_hipExecutionCtxStreamCreate,
                    via_hipExternalMemoryGetMappedMipmappedArray, via_hipMemCreate,
                    via_hipMemPoolImportFromShareableHandle, via_hipMemPoolImportPointer})
    site(wants_fix(argc, argv));
  MUST(hipMemPoolDestroy(pool));
  MUST(hipExecutionCtxDestroy(context));
  MUST(hipGraphicsUnregisterResource(buffer));
  MUST(hipDestroyExternalMemory(memory));
}
