/* Prints HIP's structures as its headers lay them out: on each line a name, and the words of a sample. */
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

static void print(const char *name, const void *sample, size_t bytes) {
  printf("%s", name);
  for (size_t at = 0; at < bytes; at += 8) {
    unsigned long word = 0;
    memcpy(&word, (const char *)sample + at, bytes - at < 8 ? bytes - at : 8);
    printf(" %lu", word);
  }
  puts("");
}

#define SAMPLE(name, Type, ...)             \
  static const Type name = {__VA_ARGS__}; \
  print(#name, &name, sizeof name)
#define HANDLE(number) ((void *)number)
#define GPU_3 {hipMemLocationTypeDevice, 3}
#define BETWEEN_ARRAYS \
  .srcMemoryType = hipMemoryTypeArray, .srcArray = HANDLE(21), .dstMemoryType = hipMemoryTypeArray, .dstArray = HANDLE(22)

int main(void) {
  unsigned long constants[] = {HIP_VERSION_MAJOR, (unsigned long)hipStreamPerThread, hipArrayLayered,
                               hipMemPoolAttrUsedMemHigh};
  print("constants", constants, sizeof constants);
  SAMPLE(channels, hipChannelFormatDesc, .x = 8, .y = 8, .z = 16, .w = 16, .f = hipChannelFormatKindFloat);
  SAMPLE(array_2d, HIP_ARRAY_DESCRIPTOR, .Width = 3, .Height = 5, .Format = HIP_AD_FORMAT_HALF, .NumChannels = 2);
  SAMPLE(array_3d, HIP_ARRAY3D_DESCRIPTOR, .Width = 3, .Height = 5, .Depth = 7, .Format = HIP_AD_FORMAT_FLOAT,
         .NumChannels = 2, .Flags = hipArrayLayered);
  SAMPLE(of_array, hipResourceDesc, .resType = hipResourceTypeArray, .res.array.array = HANDLE(11));
  SAMPLE(of_mipmap, hipResourceDesc, .resType = hipResourceTypeMipmappedArray, .res.mipmap.mipmap = HANDLE(12));
  SAMPLE(of_block, hipResourceDesc, .resType = hipResourceTypePitch2D, .res.pitch2D.devPtr = HANDLE(13));
  SAMPLE(drivers_of_array, HIP_RESOURCE_DESC, .resType = HIP_RESOURCE_TYPE_ARRAY, .res.array.hArray = HANDLE(11));
  SAMPLE(plain, hipTextureDesc, .filterMode = hipFilterModeLinear, .borderColor = {1}, .normalizedCoords = 1);
  SAMPLE(normalised, hipTextureDesc, .readMode = hipReadModeNormalizedFloat);
  SAMPLE(srgb, hipTextureDesc, .sRGB = 1);
  SAMPLE(drivers_plain, HIP_TEXTURE_DESC, .flags = HIP_TRSF_READ_AS_INTEGER);
  SAMPLE(drivers_srgb, HIP_TEXTURE_DESC, .flags = HIP_TRSF_READ_AS_INTEGER | HIP_TRSF_SRGB);
  SAMPLE(copy, hipMemcpy3DParms, .srcArray = HANDLE(21), .dstArray = HANDLE(22));
  SAMPLE(copy_2d, hip_Memcpy2D, BETWEEN_ARRAYS);
  SAMPLE(copy_3d, HIP_MEMCPY3D, BETWEEN_ARRAYS);
  SAMPLE(pool, hipMemPoolProps, .location = GPU_3);
  SAMPLE(physical, hipMemAllocationProp, .location = GPU_3);
  SAMPLE(pitched, hipPitchedPtr, .ptr = HANDLE(30), .pitch = 31);
  SAMPLE(imported, hipExternalMemoryHandleDesc, .size = 32);
  SAMPLE(mapped, hipExternalMemoryBufferDesc, .size = 33);
  SAMPLE(capturing, hipStreamCaptureStatus, hipStreamCaptureStatusActive);
#if HIP_VERSION_MAJOR >= 6
  SAMPLE(instantiation, hipGraphInstantiateParams, .flags = hipGraphInstantiateFlagAutoFreeOnLaunch);
  SAMPLE(allocation_node, hipGraphNodeParams, .type = hipGraphNodeTypeMemAlloc,
         .alloc = {.poolProps.location = GPU_3, .bytesize = 40, .dptr = HANDLE(41)});
  SAMPLE(free_node, hipGraphNodeParams, .type = hipGraphNodeTypeMemFree, .free.dptr = HANDLE(42));
  SAMPLE(child_node, hipGraphNodeParams, .type = hipGraphNodeTypeGraph, .graph.graph = HANDLE(43));
#endif
}
