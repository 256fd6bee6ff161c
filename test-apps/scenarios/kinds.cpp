// Every call that creates something on the real runtimes, once, from a site named `via_CALL`.
#include <hip/hiprtc.h>

#include <fstream>

#include "common/code_object.h"
#include "shapes.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void each(bool fixed, std::initializer_list<void (*)(bool)> sites) {
  for (auto site : sites) site(fixed);
}

// Rows are 1000 bytes wide, and the runtime pads them to its pitch.
static size_t pitch;
alignas(4096) static char host_buffer[12 * KiB];

VIA(hipMalloc, void*, (&made, 1001), hipFree(made))
VIA(hipExtMallocWithFlags, void*, (&made, 1002, 0), hipFree(made))
VIA(hipMallocPitch, void*, (&made, &pitch, 1000, 3), hipFree(made))
VIA(hipMemAllocPitch, void*, (&made, &pitch, 1000, 5, 4), hipFree(made))
VIA(hipMalloc3D, hipPitchedPtr, (&made, {1000, 7, 2}), hipFree(made.ptr))
VIA(hipMallocManaged, void*, (&made, 1003), hipFree(made))
VIA(hipHostMalloc, void*, (&made, 1004, 0), hipHostFree(made))
VIA(hipHostAlloc, void*, (&made, 1005, 0), hipFreeHost(made))
VIA(hipMallocHost, void*, (&made, 1006), hipFreeHost(made))
VIA(hipMemAllocHost, void*, (&made, 1007), hipHostFree(made))
VIA(hipHostRegister, void*, (made = host_buffer, sizeof host_buffer, 0), hipHostUnregister(made))

SITE void via_signal(bool fixed) {
  void* signal;
  MUST(hipExtMallocWithFlags(&signal, 8, hipMallocSignalMemory));
  if (fixed) MUST(hipFree(signal));
}

static void memory(bool fixed) {
  each(fixed, {via_hipMalloc, via_hipExtMallocWithFlags, via_hipMallocPitch, via_hipMemAllocPitch, via_hipMalloc3D,
               via_hipMallocManaged, via_hipHostMalloc, via_hipHostAlloc, via_hipMallocHost, via_hipMemAllocHost,
               via_hipHostRegister, via_signal});
  print_figure("pitch", pitch);
}

static HIP_ARRAY_DESCRIPTOR flat = {100, 20, HIP_AD_FORMAT_UNSIGNED_INT16, 2};
static HIP_ARRAY3D_DESCRIPTOR solid = {10, 20, 30, HIP_AD_FORMAT_UNSIGNED_INT8, 4, 0};
static HIP_ARRAY3D_DESCRIPTOR square = {64, 64, 0, HIP_AD_FORMAT_FLOAT, 1, 0};

VIA(hipMallocArray, hipArray_t, (&made, &FLOAT4, 100, 0, 0), hipFreeArray(made))
VIA(hipMalloc3DArray, hipArray_t, (&made, &FLOAT, {16, 8, 4}, 0), hipArrayDestroy(made))
VIA(hipArrayCreate, hipArray_t, (&made, &flat), hipArrayDestroy(made))
VIA(hipArray3DCreate, hipArray_t, (&made, &solid), hipFreeArray(made))
VIA(hipMallocMipmappedArray, hipMipmappedArray_t, (&made, &FLOAT, {32, 16, 8}, 3, 0), hipMipmappedArrayDestroy(made))
VIA(hipMipmappedArrayCreate, hipMipmappedArray_t, (&made, &square, 3), hipFreeMipmappedArray(made))

static void arrays(bool fixed) {
  each(fixed, {via_hipMallocArray, via_hipMalloc3DArray, via_hipArrayCreate, via_hipArray3DCreate});
}

static hipMipmappedArray_t pyramid;
VIA(hipGetMipmappedArrayLevel, hipArray_t, (&made, pyramid, 1), hipArrayDestroy(made))
VIA(hipMipmappedArrayGetLevel, hipArray_t, (&made, pyramid, 1), hipFreeArray(made))

static void mipmaps(bool fixed) {
  each(fixed, {via_hipMallocMipmappedArray, via_hipMipmappedArrayCreate});
  for (auto take_view : {via_hipGetMipmappedArrayLevel, via_hipMipmappedArrayGetLevel}) {
    MUST(hipMipmappedArrayCreate(&pyramid, &square, 2));
    take_view(fixed);
    MUST(hipMipmappedArrayDestroy(pyramid));
  }
}

static hipResourceDesc resource;
static HIP_RESOURCE_DESC driver_resource;
static const hipResourceViewDesc view = float_view(64, 64);
static HIP_RESOURCE_VIEW_DESC driver_view;

VIA(hipCreateTextureObject, hipTextureObject_t, (&made, &resource, &zeroed<hipTextureDesc>(), &view),
    hipDestroyTextureObject(made))
VIA(hipTexObjectCreate, hipTextureObject_t, (&made, &driver_resource, &zeroed<HIP_TEXTURE_DESC>(), &driver_view),
    hipTexObjectDestroy(made))

SITE void via_hipCreateSurfaceObject(bool fixed) {
  hipSurfaceObject_t surface;
  MUST(CREATE_SURFACE(&surface, &resource));
  if (fixed) MUST(DESTROY_SURFACE(surface));
}

// Each is made on an array of its own, which is then freed.
SITE void samplers(bool fixed) {
  driver_view.format = HIP_RES_VIEW_FORMAT_FLOAT_1X32;
  driver_view.width = driver_view.height = 64;
  for (auto make_sampler : {via_hipCreateTextureObject, via_hipTexObjectCreate, via_hipCreateSurfaceObject}) {
    hipArray_t array;
    MUST(hipMallocArray(&array, &FLOAT, 64, 64));
    resource = resource_of(array);
    driver_resource.res.array.hArray = array;
    make_sampler(fixed);
    MUST(hipFreeArray(array));
  }
}

static const uint32_t compute_units = 0xff;
static hipGraph_t graph;
static CodeObject image;

VIA(hipStreamCreate, hipStream_t, (&made), hipStreamDestroy(made))
VIA(hipStreamCreateWithFlags, hipStream_t, (&made, hipStreamNonBlocking), hipStreamDestroy(made))
VIA(hipStreamCreateWithPriority, hipStream_t, (&made, 0, -1), hipStreamDestroy(made))
VIA(hipExtStreamCreateWithCUMask, hipStream_t, (&made, 1, &compute_units), hipStreamDestroy(made))
VIA(hipEventCreate, hipEvent_t, (&made), hipEventDestroy(made))
VIA(hipEventCreateWithFlags, hipEvent_t, (&made, hipEventDisableTiming), hipEventDestroy(made))
VIA(hipGraphCreate, hipGraph_t, (&made, 0), hipGraphDestroy(made))
VIA(hipGraphClone, hipGraph_t, (&made, graph), hipGraphDestroy(made))
VIA(hipGraphInstantiate, hipGraphExec_t, (&made, graph, nullptr, nullptr, 0), hipGraphExecDestroy(made))
VIA(hipGraphInstantiateWithFlags, hipGraphExec_t, (&made, graph, 0), hipGraphExecDestroy(made))
VIA(hipModuleLoad, hipModule_t, (&made, "empty.hsaco"), hipModuleUnload(made))
VIA(hipModuleLoadData, hipModule_t, (&made, &image), hipModuleUnload(made))
VIA(hipModuleLoadDataEx, hipModule_t, (&made, &image, 0, nullptr, nullptr), hipModuleUnload(made))
VIA(hipCtxCreate, hipCtx_t, (&made, 0, 0), hipCtxDestroy(made))
VIA(hiprtcCreateProgram, hiprtcProgram, (&made, ";", "empty.hip", 0, nullptr, nullptr), hiprtcDestroyProgram(&made))

static void handles(bool fixed) {
  hipDeviceProp_t device;
  MUST(hipGetDeviceProperties(&device, 0));
  image = empty_code_object(device.gcnArchName);
  std::ofstream("empty.hsaco").write(reinterpret_cast<char*>(&image), sizeof image);
  hipGraphNode_t node;
  MUST(hipGraphCreate(&graph, 0));
  MUST(hipGraphAddEmptyNode(&node, graph, nullptr, 0));
  each(fixed, {via_hipStreamCreate, via_hipStreamCreateWithFlags, via_hipStreamCreateWithPriority,
               via_hipExtStreamCreateWithCUMask, via_hipEventCreate, via_hipEventCreateWithFlags, via_hipGraphCreate,
               via_hipGraphClone, via_hipGraphInstantiate, via_hipGraphInstantiateWithFlags, via_hipModuleLoad,
               via_hipModuleLoadData, via_hipModuleLoadDataEx, via_hipCtxCreate, via_hiprtcCreateProgram});
  MUST(hipGraphDestroy(graph));
}

static const hipMemPoolProps pool_properties = pool_on(0);
static hipMemPool_t default_pool;
static void ignore(void*) {}

VIA(hipMemPoolCreate, hipMemPool_t, (&made, &pool_properties), hipMemPoolDestroy(made))
VIA(hipMallocAsync, void*, (&made, 1008, nullptr), hipFreeAsync(made, nullptr))
VIA(hipMallocFromPoolAsync, void*, (&made, 3 * MiB, default_pool, nullptr), hipFree(made))
VIA(hipMemCreate, hipMemGenericAllocationHandle_t, (&made, 4 * MiB, Hip6AllocationProp().get(), 0), hipMemRelease(made))
VIA(hipMemAddressReserve, void*, (&made, 8 * MiB, 0, nullptr, 0), hipMemAddressFree(made, 8 * MiB))
VIA(hipUserObjectCreate, hipUserObject_t, (&made, host_buffer, ignore, 1, 1), hipUserObjectRelease(made, 1))

static void since_hip6(bool fixed) {
  MUST(hipDeviceGetDefaultMemPool(&default_pool, 0));
  each(fixed, {via_hipMemPoolCreate, via_hipMallocAsync, via_hipMallocFromPoolAsync, via_hipMemCreate,
               via_hipMemAddressReserve, via_hipUserObjectCreate});
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  return run_scenario(argc, argv,
                      {{"memory", memory}, {"arrays", arrays}, {"mipmaps", mipmaps}, {"samplers", samplers},
                       {"handles", handles}, {"since_hip6", since_hip6}});
}
