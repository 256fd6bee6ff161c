// Who owns what: borrowed handles, devices, textures, virtual memory and hipDeviceReset.
#include <algorithm>
#include <vector>

#include "shapes.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

constexpr size_t BLOCK = 64 * MiB, SIDE = 2048;

SITE void* make_block() {
  void* block;
  MUST(hipMalloc(&block, BLOCK));
  return block;
}

SITE hipArray_t make_array() {
  hipArray_t array;
  MUST(hipMallocArray(&array, &FLOAT, SIDE, SIDE));
  return array;
}

SITE hipStream_t make_stream() {
  hipStream_t stream;
  MUST(hipStreamCreate(&stream));
  return stream;
}

SITE void reset_device() { MUST(hipDeviceReset()); }

static void borrowed(bool) {
  hipMemPool_t pool;
  MUST(hipDeviceGetDefaultMemPool(&pool, 0));
  MUST(hipDeviceGetMemPool(&pool, 0));
  for (hipStream_t stream : {hipStream_t{}, hipStreamPerThread}) {
    MUST(launch_kernel(stream));
    MUST(hipStreamSynchronize(stream));
  }
  hipCtx_t context;
  MUST(hipCtxGetCurrent(&context));

  void *host, *alias;
  MUST(hipHostMalloc(&host, 4 * KiB, hipHostMallocMapped));
  MUST(hipHostGetDevicePointer(&alias, host, 0));
  MUST(hipHostFree(host));

  hipGraph_t outer, inner, private_copy;
  hipGraphNode_t node;
  MUST(hipGraphCreate(&outer, 0));
  MUST(hipGraphCreate(&inner, 0));
  MUST(hipGraphAddChildGraphNode(&node, outer, nullptr, 0, inner));
  MUST(hipGraphChildGraphNodeGetGraph(node, &private_copy));
  MUST(hipGraphDestroy(inner));
  MUST(hipGraphDestroy(outer));
}

// Releases that look wrong, and that the runtime accepts by design.
static void accepted(bool) {
  void* pinned;
  MUST(hipHostMalloc(&pinned, 4 * KiB, 0));
  MUST(hipFree(pinned));
  MUST(hipHostFree(make_block()));
  MUST(hipFree(static_cast<char*>(make_block()) + 256));
  MUST(hipFree(nullptr));
  MUST(hipDestroyTextureObject(nullptr));
  void* nothing;
  MUST(hipMalloc(&nothing, 0));
  size_t stale_pitch = 512;
  MUST(hipMallocPitch(&nothing, &stale_pitch, 0, 10));
}

// Each resource belongs to device 1, though only the first two are made while that is current.
SITE void other_device(bool) {
  MUST(hipSetDevice(1));
  make_array();
  hipStream_t stream = make_stream();
  MUST(hipSetDevice(0));
  void* block;
  MUST(hipMallocAsync(&block, 5 * MiB, stream));
  hipMemPool_t pool;
  hipMemPoolProps properties = pool_on(1);
  MUST(hipMemPoolCreate(&pool, &properties));
  MUST(hipMallocFromPoolAsync(&block, 6 * MiB, pool, nullptr));
  Hip6AllocationProp physical;
  physical.location.id = 1;
  hipMemGenericAllocationHandle_t handle;
  MUST(hipMemCreate(&handle, 8 * MiB, physical.get(), 0));
}

SITE hipTextureObject_t make_texture(const hipResourceDesc& resource) {
  hipTextureObject_t texture;
  MUST(hipCreateTextureObject(&texture, &resource, &zeroed<hipTextureDesc>(), nullptr));
  return texture;
}

static void texture_on_array(bool fixed) {
  hipArray_t array = make_array();
  hipTextureObject_t textures[2];
  for (hipTextureObject_t& texture : textures) texture = make_texture(resource_of(array));
  if (fixed)
    for (hipTextureObject_t texture : textures) MUST(hipDestroyTextureObject(texture));
  MUST(hipFreeArray(array));
}

static void texture_on_block(bool fixed) {
  hipResourceDesc resource = {};
  resource.resType = hipResourceTypeLinear;
  resource.res.linear = {make_block(), FLOAT, 4 * KiB};
  hipTextureObject_t texture = make_texture(resource);
  if (fixed) MUST(hipDestroyTextureObject(texture));
  MUST(hipFree(resource.res.linear.devPtr));
}

static void texture_and_array(bool) { make_texture(resource_of(make_array())); }

// The texture holds the view, and the view the chain.
static void texture_on_view(bool fixed) {
  hipMipmappedArray_t mipmap;
  hipArray_t view;
  MUST(hipMallocMipmappedArray(&mipmap, &FLOAT, {SIDE, SIDE, 0}, 2, 0));
  MUST(hipGetMipmappedArrayLevel(&view, mipmap, 1));
  hipTextureObject_t texture = make_texture(resource_of(view));
  MUST(hipFreeArray(view));
  MUST(hipFreeMipmappedArray(mipmap));
  if (fixed) MUST(hipDestroyTextureObject(texture));
}

// Before HIP 6.3, this block is VRAM in spite of the call's name.
SITE void host_alloc(bool fixed) {
  void* block;
  MUST(hipHostAlloc(&block, BLOCK, 0));
  if (fixed) MUST(hipHostFree(block));
}

// Registers one buffer at each of three steps, and unless fixed unregisters it only at the end.
SITE void registered_again(bool fixed) {
  alignas(4096) static char buffer[256 * KiB];
  for (int step = 0; step < 3; ++step) {
    MUST(hipHostRegister(buffer, sizeof buffer, 0));
    if (fixed) MUST(hipHostUnregister(buffer));
  }
  if (!fixed) MUST(hipHostUnregister(buffer));
}

struct Mapped {
  hipMemGenericAllocationHandle_t handle;
  void* range;
};

SITE Mapped map_memory() {
  Mapped mapped;
  MUST(hipMemCreate(&mapped.handle, BLOCK, Hip6AllocationProp().get(), 0));
  MUST(hipMemAddressReserve(&mapped.range, 2 * BLOCK, 0, nullptr, 0));
  MUST(hipMemMap(mapped.range, BLOCK, 0, mapped.handle, 0));
  return mapped;
}

static void unmap(const Mapped& mapped) {
  MUST(hipMemUnmap(mapped.range, BLOCK));
  MUST(hipMemAddressFree(mapped.range, 2 * BLOCK));
}

static void mapping_after_release(bool fixed) {
  Mapped mapped = map_memory();
  MUST(hipMemRelease(mapped.handle));
  if (fixed) unmap(mapped);
}

static void handle_after_unmap(bool fixed) {
  Mapped mapped = map_memory();
  unmap(mapped);
  if (fixed) MUST(hipMemRelease(mapped.handle));
}

static void reset(bool fixed) {
  void* block = make_block();
  hipArray_t array = make_array();
  hipStream_t stream = make_stream();
  if (fixed) {
    MUST(hipFree(block));
    MUST(hipStreamDestroy(stream));
  }
  long long before = nullgpu_vram_bytes();
  reset_device();
  print_figure("freed_by_reset", before - nullgpu_vram_bytes());
  print_figure("device_of_stream", hipGetStreamDeviceId(stream));
  if (fixed) MUST(hipFreeArray(array));
}

SITE void reset_pinned(bool) {
  void* pinned;
  MUST(hipHostMalloc(&pinned, BLOCK, 0));
  reset_device();
  unsigned flags;
  print_figure("survives", hipHostGetFlags(&flags, pinned) == hipSuccess);
}

static void reset_texture(bool) {
  hipArray_t array = make_array();
  make_texture(resource_of(array));
  reset_device();
  MUST(hipFreeArray(array));
}

// Later streams take the addresses of ones that the reset ended while they were capturing.
static void reset_capture(bool) {
  std::vector<hipStream_t> capturing(16), later(32);
  for (hipStream_t& stream : capturing) stream = make_stream();
  for (hipStream_t stream : capturing) MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  reset_device();
  for (hipStream_t& stream : later) stream = make_stream();
  REQUIRE(std::find_first_of(later.begin(), later.end(), capturing.begin(), capturing.end()) != later.end());
  for (hipStream_t stream : later) {
    MUST(hipFreeAsync(make_block(), stream));
    MUST(hipStreamDestroy(stream));
  }
}

SITE void reset_pool(bool) {
  hipMemPool_t pool;
  hipMemPoolProps properties = pool_on(0);
  void* block;
  MUST(hipMemPoolCreate(&pool, &properties));
  MUST(hipDeviceSetMemPool(0, pool));
  MUST(hipMallocAsync(&block, BLOCK, nullptr));
  reset_device();
  MUST(hipMallocAsync(&block, MiB, nullptr));  // From the default pool again.
  MUST(hipFree(block));
}

SITE void free_after_reset(bool) {
  void* block = make_block();
  reset_device();
  print_figure("status", hipFree(block));
}

static void reset_other_device(bool) {
  void* block = make_block();
  hipStream_t stream = make_stream();
  MUST(hipSetDevice(1));
  reset_device();
  MUST(hipSetDevice(0));
  MUST(hipFree(block));
  MUST(hipStreamDestroy(stream));
}

// A fixture that resets after each test. Later blocks may take the address of the one that it ended.
SITE void reset_between_tests(bool) {
  make_block();
  for (int test = 0; test < 3; ++test) {
    reset_device();
    void* block;
    MUST(hipMalloc(&block, BLOCK));
    MUST(hipFree(block));
  }
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  return run_scenario(argc, argv,
                      {{"borrowed", borrowed},
                       {"accepted", accepted},
                       {"other_device", other_device},
                       {"texture_on_array", texture_on_array},
                       {"texture_on_block", texture_on_block},
                       {"texture_and_array", texture_and_array},
                       {"texture_on_view", texture_on_view},
                       {"host_alloc", host_alloc},
                       {"registered_again", registered_again},
                       {"mapped", [](bool) { map_memory(); }},
                       {"mapping_after_release", mapping_after_release},
                       {"handle_after_unmap", handle_after_unmap},
                       {"reset", reset},
                       {"reset_pinned", reset_pinned},
                       {"reset_texture", reset_texture},
                       {"reset_capture", reset_capture},
                       {"reset_pool", reset_pool},
                       {"free_after_reset", free_after_reset},
                       {"reset_other_device", reset_other_device},
                       {"reset_between_tests", reset_between_tests}});
}
