// usage: driver SCENARIO [fixed]. NVIDIA's ownership rules, through its driver API. It prints the VRAM
// that the scenario lost, by cuMemGetInfo.
#include <cuda.h>
#include <dlfcn.h>

#include "common/checks.h"
#include "kernel.h"

constexpr size_t BLOCK = 64 * MiB, GRANULE = 2 * MiB;
constexpr CUDA_ARRAY3D_DESCRIPTOR IMAGE = {4096, 4096, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
constexpr CUmemLocation GPU = {CU_MEM_LOCATION_TYPE_DEVICE, 0};

static CUcontext primary;
static CUstream stream;

static void start() {
  MUST(cuDevicePrimaryCtxRetain(&primary, 0));
  MUST(cuCtxSetCurrent(primary));
  MUST(cuStreamCreate(&stream, 0));
}

static long long free_bytes() {
  size_t available, total;
  MUST(cuCtxSynchronize());
  MUST(cuMemGetInfo(&available, &total));
  return available;
}

// Defines the site NAME, which returns the TYPE that CALL stores in `made`.
#define MAKER(Type, name, parameters, call) \
  SITE Type name parameters {               \
    Type made;                              \
    MUST(call);                             \
    return made;                            \
  }
MAKER(CUdeviceptr, make_block, (), cuMemAlloc(&made, BLOCK))
MAKER(CUdeviceptr, make_ordered, (CUstream on), cuMemAllocAsync(&made, BLOCK, on))
MAKER(void*, make_pinned, (), cuMemAllocHost(&made, MiB))
MAKER(CUarray, make_array, (), cuArray3DCreate(&made, &IMAGE))
MAKER(CUmipmappedArray, make_mipmap, (), cuMipmappedArrayCreate(&made, &IMAGE, 2))
MAKER(CUarray, take_view, (CUmipmappedArray mipmap), cuMipmappedArrayGetLevel(&made, mipmap, 0))
MAKER(CUevent, make_event, (), cuEventCreate(&made, 0))

static CUDA_RESOURCE_DESC resource_of(CUarray array) {
  CUDA_RESOURCE_DESC resource = {};
  resource.res.array.hArray = array;
  return resource;
}

SITE CUtexObject make_texture(CUarray array) {
  CUDA_RESOURCE_DESC resource = resource_of(array);
  CUDA_TEXTURE_DESC description = {};
  CUtexObject texture;
  MUST(cuTexObjectCreate(&texture, &resource, &description, nullptr));
  return texture;
}

SITE CUmemoryPool make_pool() {
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = GPU;
  CUmemoryPool pool;
  MUST(cuMemPoolCreate(&pool, &properties));
  return pool;
}

SITE CUmemGenericAllocationHandle make_physical(size_t bytes) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = GPU;
  CUmemGenericAllocationHandle handle;
  MUST(cuMemCreate(&handle, bytes, &properties, 0));
  return handle;
}

#define KIND(Type, make, release) \
  {                               \
    Type made{};                  \
    MUST(make);                   \
    if (fixed) MUST(release);     \
  }

SITE void kinds(bool fixed) {
  alignas(4096) static char host[4096];
  size_t pitch;
  CUDA_ARRAY_DESCRIPTOR flat = {64, 64, CU_AD_FORMAT_HALF, 2};
  CUgraph graph;
  CUarray array = make_array();
  CUDA_RESOURCE_DESC resource = resource_of(array);
  MUST(cuGraphCreate(&graph, 0));
  KIND(CUdeviceptr, cuMemAllocPitch(&made, &pitch, 1000, 4, 4), cuMemFree(made))
  KIND(CUdeviceptr, cuMemAllocManaged(&made, 4096, CU_MEM_ATTACH_GLOBAL), cuMemFree(made))
  KIND(void*, cuMemHostAlloc(&made, 8192, 0), cuMemFreeHost(made))
  KIND(void*, cuMemHostRegister(made = host, sizeof host, 0), cuMemHostUnregister(made))
  KIND(CUarray, cuArrayCreate(&made, &flat), cuArrayDestroy(made))
  KIND(CUsurfObject, cuSurfObjectCreate(&made, &resource), cuSurfObjectDestroy(made))
  KIND(CUstream, cuStreamCreateWithPriority(&made, 0, 0), cuStreamDestroy(made))
  KIND(CUevent, cuEventCreate(&made, 0), cuEventDestroy(made))
  KIND(CUmemoryPool, !(made = make_pool()), cuMemPoolDestroy(made))
  KIND(CUgraph, cuGraphClone(&made, graph), cuGraphDestroy(made))
  KIND(CUgraphExec, cuGraphInstantiate(&made, graph, 0), cuGraphExecDestroy(made))
  KIND(CUuserObject, cuUserObjectCreate(&made, host, [](void*) {}, 2, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
       cuUserObjectRelease(made, 2))
  KIND(CUmodule, cuModuleLoadData(&made, EMPTY_KERNEL), cuModuleUnload(made))
  KIND(CUlibrary, cuLibraryLoadData(&made, EMPTY_KERNEL, nullptr, nullptr, 0, nullptr, nullptr, 0),
       cuLibraryUnload(made))
  KIND(CUlinkState, cuLinkCreate(0, nullptr, nullptr, &made), cuLinkDestroy(made))
  KIND(CUdeviceptr, cuMemAddressReserve(&made, GRANULE, 0, 0, 0), cuMemAddressFree(made, GRANULE))
  KIND(CUmemGenericAllocationHandle, !(made = make_physical(GRANULE)), cuMemRelease(made))
  KIND(CUcontext, cuCtxCreate(&made, nullptr, 0, 0) || cuCtxPopCurrent(&made), cuCtxDestroy(made))
  MUST(cuGraphDestroy(graph));
  MUST(cuArrayDestroy(array));
}

using Allocate = CUresult (*)(CUdeviceptr*, size_t);
using Find = CUresult (*)(const char*, void**, int, cuuint64_t, void*);

static void* found(void* find, const char* name, int version) {
  void* function;
  MUST(reinterpret_cast<Find>(find)(name, &function, version, 0, nullptr));
  return function;
}

// Each route makes a block, which the linked call frees.
SITE void routes(bool fixed) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *old = dlsym(driver, "cuGetProcAddress"), *current = dlsym(driver, "cuGetProcAddress_v2");
  for (void* route : {dlsym(driver, "cuMemAlloc_v2"), found(old, "cuMemAlloc", 11030), found(current, "cuMemAlloc", 13000),
                      found(found(current, "cuGetProcAddress", 13000), "cuMemAlloc", 13000)}) {
    KIND(CUdeviceptr, reinterpret_cast<Allocate>(route)(&made, 16 * MiB), cuMemFree(made))
  }
}

static void views_are_borrowed(bool) {
  CUmipmappedArray mipmap = make_mipmap();
  REQUIRE(take_view(mipmap) == take_view(mipmap));
  MUST(cuMipmappedArrayDestroy(mipmap));
}

static void view_frees_nothing(bool fixed) {
  CUmipmappedArray mipmap = make_mipmap();
  for (int twice = 0; twice < 2; ++twice) MUST(cuArrayDestroy(take_view(mipmap)));
  if (fixed) MUST(cuMipmappedArrayDestroy(mipmap));
}

SITE void view_after_free(bool fixed) {
  CUmipmappedArray mipmap = make_mipmap();
  CUarray view = take_view(mipmap);
  CUDA_ARRAY3D_DESCRIPTOR shape;
  MUST(cuArray3DGetDescriptor(&shape, view));
  MUST(cuMipmappedArrayDestroy(mipmap));
  if (!fixed) cuArray3DGetDescriptor(&shape, view);
}

static void texture_keeps_nothing(bool fixed) {
  CUarray array = make_array();
  CUtexObject texture = make_texture(array);
  MUST(cuArrayDestroy(array));
  if (fixed) MUST(cuTexObjectDestroy(texture));
}

SITE void wrong_frees(bool fixed) {
  CUdeviceptr block = make_block();
  void* pinned = make_pinned();
  if (!fixed) {
    REQUIRE(cuMemFree(block + 256) == CUDA_ERROR_INVALID_VALUE);
    REQUIRE(cuMemFree(reinterpret_cast<CUdeviceptr>(pinned)) == CUDA_ERROR_INVALID_VALUE);
    REQUIRE(cuMemFreeHost(reinterpret_cast<void*>(block)) == CUDA_ERROR_INVALID_VALUE);
  }
  MUST(cuMemFreeHost(pinned));
  MUST(cuMemFree(block));
}

static void either_free(bool) {
  MUST(cuMemFreeAsync(make_block(), stream));
  MUST(cuMemFree(make_ordered(stream)));
}

static void register_twice(bool) {
  alignas(4096) static char host[4096];
  MUST(cuMemHostRegister(host, sizeof host, 0));
  REQUIRE(cuMemHostRegister(host, sizeof host, 0) == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  MUST(cuMemHostUnregister(host));
}

SITE void event_twice(bool fixed) {
  CUevent event = make_event();
  MUST(cuEventDestroy(event));
  if (!fixed) cuEventDestroy(event);
}

SITE void pool_destroyed(bool fixed) {
  CUmemoryPool pool = make_pool();
  CUdeviceptr block;
  MUST(cuMemAllocFromPoolAsync(&block, BLOCK, pool, stream));
  MUST(cuMemPoolDestroy(pool));
  if (fixed) MUST(cuMemFreeAsync(block, stream));
}

// Two chunks, each retained once more, under one unmap.
SITE void mappings_keep_memory(bool fixed) {
  CUdeviceptr range;
  MUST(cuMemAddressReserve(&range, BLOCK, 0, 0, 0));
  for (CUdeviceptr chunk : {range, range + BLOCK / 2}) {
    CUmemGenericAllocationHandle handle = make_physical(BLOCK / 2), again;
    MUST(cuMemMap(chunk, BLOCK / 2, 0, handle, 0));
    MUST(cuMemRetainAllocationHandle(&again, reinterpret_cast<void*>(chunk)));
    MUST(cuMemRelease(again));
    MUST(cuMemRelease(handle));
  }
  if (!fixed) return;
  MUST(cuMemUnmap(range, BLOCK));
  MUST(cuMemAddressFree(range, BLOCK));
}

// A mapping gives a new reference to a handle that the program has already released.
static void retain_after_release(bool) {
  CUdeviceptr range;
  CUmemGenericAllocationHandle handle = make_physical(BLOCK);
  MUST(cuMemAddressReserve(&range, BLOCK, 0, 0, 0));
  MUST(cuMemMap(range, BLOCK, 0, handle, 0));
  MUST(cuMemRelease(handle));
  MUST(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(range)));
  MUST(cuMemUnmap(range, BLOCK));
  MUST(cuMemRelease(handle));
  MUST(cuMemAddressFree(range, BLOCK));
}

// `end` ends the current context, and leaves another current.
static void outlive_context(bool fixed, void (*end)()) {
  CUdeviceptr block = make_block(), ordered = make_ordered(nullptr);
  CUmemGenericAllocationHandle physical = make_physical(BLOCK);
  if (fixed) MUST(cuMemFree(block));
  MUST(cuCtxSynchronize());
  end();
  MUST(cuMemFree(make_block()));  // Perhaps at the same address.
  MUST(cuMemFreeAsync(ordered, nullptr));
  MUST(cuMemRelease(physical));
}

static void context_destroyed(bool fixed) {
  static CUcontext context;
  CUdeviceptr of_primary = make_block();
  MUST(cuCtxCreate(&context, nullptr, 0, 0));
  outlive_context(fixed, [] { MUST(cuCtxDestroy(context)); });
  MUST(cuMemFree(of_primary));
}

static void primary_released(bool fixed) {
  MUST(cuDevicePrimaryCtxRetain(&primary, 0));
  MUST(cuDevicePrimaryCtxRelease(0));  // Not the last, so it ends nothing.
  MUST(cuStreamDestroy(stream));
  outlive_context(fixed, [] {
    MUST(cuDevicePrimaryCtxRelease(0));
    start();
  });
}

static void primary_reset(bool fixed) {
  MUST(cuStreamDestroy(stream));
  outlive_context(fixed, [] {
    MUST(cuDevicePrimaryCtxReset(0));
    start();
  });
}

// With GPU 1 current, it leaks a block there and one on a stream of GPU 0, and then resets GPU 1.
static void two_gpus(bool) {
  CUcontext second;
  CUdeviceptr on_first = make_block();
  MUST(cuDevicePrimaryCtxRetain(&second, 1));
  MUST(cuCtxSetCurrent(second));
  make_block();
  make_ordered(stream);
  MUST(cuDevicePrimaryCtxReset(1));
  MUST(cuCtxSetCurrent(primary));
  MUST(cuMemFree(on_first));
}

static void captured(bool fixed) {
  CUgraph graph;
  CUgraphExec executable;
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUdeviceptr block = make_ordered(stream);
  if (fixed) MUST(cuMemFreeAsync(block, stream));
  MUST(cuStreamEndCapture(stream, &graph));
  MUST(cuGraphInstantiate(&executable, graph, 0));
  MUST(cuGraphLaunch(executable, stream));
  MUST(cuStreamSynchronize(stream));
  MUST(cuGraphExecDestroy(executable));
  MUST(cuGraphDestroy(graph));
  MUST(cuDeviceGraphMemTrim(0));
}

// The body of a conditional node is the node's, though the end of a capture returns it.
static void conditional(bool) {
  CUgraph graph, body;
  CUgraphNode node;
  CUgraphNodeParams parameters = {};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional.size = 1;
  parameters.conditional.ctx = primary;
  MUST(cuGraphCreate(&graph, 0));
  MUST(cuGraphConditionalHandleCreate(&parameters.conditional.handle, graph, primary, 0, 0));
  MUST(cuGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
  CUgraph given = parameters.conditional.phGraph_out[0];
  MUST(cuStreamBeginCaptureToGraph(stream, given, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
  MUST(cuStreamEndCapture(stream, &body));
  REQUIRE(body == given);
  MUST(cuGraphDestroy(graph));
}

SITE void out_of_memory(bool) {
  CUdeviceptr held = make_block(), block;
  REQUIRE(cuMemAlloc(&block, size_t{1} << 42) == CUDA_ERROR_OUT_OF_MEMORY);
  MUST(cuMemFree(held));
}

int main(int argc, char** argv) {
  MUST(cuInit(0));
  start();
  long long before = free_bytes();
  int status = run_scenario(argc, argv,
                            {{"kinds", kinds},
                             {"routes", routes},
                             {"views_are_borrowed", views_are_borrowed},
                             {"view_frees_nothing", view_frees_nothing},
                             {"view_after_free", view_after_free},
                             {"texture_keeps_nothing", texture_keeps_nothing},
                             {"wrong_frees", wrong_frees},
                             {"either_free", either_free},
                             {"register_twice", register_twice},
                             {"event_twice", event_twice},
                             {"pool_destroyed", pool_destroyed},
                             {"mappings_keep_memory", mappings_keep_memory},
                             {"retain_after_release", retain_after_release},
                             {"context_destroyed", context_destroyed},
                             {"primary_released", primary_released},
                             {"primary_reset", primary_reset},
                             {"two_gpus", two_gpus},
                             {"captured", captured},
                             {"conditional", conditional},
                             {"out_of_memory", out_of_memory}});
  print_figure("lost", before - free_bytes());
  MUST(cuStreamDestroy(stream));
  return status;
}
