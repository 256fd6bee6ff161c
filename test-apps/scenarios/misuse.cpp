// Calls that the runtime refuses or does not survive. Handles come from `make_*` and first go to `release_*`.
// The offending call is in the function named like the scenario, and the program prints its status.
#include <sys/resource.h>

#include "shapes.h"

#define OFFEND(call) print_figure("status", call)

// Defines `make_NAME`, `release_NAME`, and `released_NAME`, which does both.
#define RESOURCE(name, Type, create, release)                \
  SITE Type make_##name() {                                  \
    Type made;                                               \
    MUST(create);                                            \
    return made;                                             \
  }                                                          \
  SITE void release_##name(Type made) { MUST(release(made)); } \
  inline Type released_##name() {                            \
    Type made = make_##name();                               \
    release_##name(made);                                    \
    return made;                                             \
  }

static hipMipmappedArray_t mipmap;
alignas(4096) static float host[1024];

RESOURCE(block, void*, hipMalloc(&made, 4 * MiB), hipFree)
RESOURCE(pinned, void*, hipHostMalloc(&made, 4 * KiB, 0), hipHostFree)
RESOURCE(registered, void*, hipHostRegister(made = host, sizeof host, 0), hipHostUnregister)
RESOURCE(array, hipArray_t, hipMallocArray(&made, &FLOAT, 64, 64), hipFreeArray)
RESOURCE(view, hipArray_t, hipGetMipmappedArrayLevel(&made, mipmap, 0), hipFreeArray)
RESOURCE(stream, hipStream_t, hipStreamCreate(&made), hipStreamDestroy)
RESOURCE(event, hipEvent_t, hipEventCreate(&made), hipEventDestroy)
RESOURCE(pooled, void*, hipMallocAsync(&made, 4 * MiB, nullptr), hipFree)
RESOURCE(graph, hipGraph_t, hipGraphCreate(&made, 0), hipGraphDestroy)

SITE void block_twice(bool) { OFFEND(hipFree(released_block())); }
SITE void pinned_twice(bool) { OFFEND(hipHostFree(released_pinned())); }
SITE void pooled_twice(bool) { OFFEND(hipFree(released_pooled())); }
SITE void array_twice(bool) { OFFEND(hipFreeArray(released_array())); }
SITE void stream_twice(bool) { OFFEND(hipStreamDestroy(released_stream())); }
SITE void event_twice(bool) { OFFEND(hipEventDestroy(released_event())); }
SITE void graph_twice(bool) { OFFEND(hipGraphDestroy(released_graph())); }

// With nothing being captured, HIP 5.2 leaves the graph as it was.
SITE void graph_twice_after_query(bool) {
  hipStream_t stream = make_stream();
  const hipGraph_t released = released_graph();
  hipGraph_t graph = released;
  hipStreamCaptureStatus status;
  unsigned long long id;
  MUST(hipStreamGetCaptureInfo_v2(stream, &status, &id, &graph, nullptr, nullptr));
  release_stream(stream);
  OFFEND(hipGraphDestroy(released));
}

SITE void clone_graph(bool) {
  hipGraph_t clone;
  hipError_t status = hipGraphClone(&clone, released_graph());
  if (status == hipSuccess) MUST(hipGraphDestroy(clone));
  print_figure("status", status);
}

SITE void block_never_created(bool) { OFFEND(hipFree(host)); }
SITE void stream_never_created(bool) { OFFEND(hipStreamDestroy(reinterpret_cast<hipStream_t>(host))); }

SITE void registered_to_host_free(bool) {
  void* registered = make_registered();
  OFFEND(hipHostFree(registered));
  release_registered(registered);
}

SITE void array_to_free(bool) {
  hipArray_t array = make_array();
  OFFEND(hipFree(array));
  release_array(array);
}

SITE void copy_to_array(bool) {
  OFFEND(hipMemcpy2DToArray(released_array(), 0, 0, host, 256, 256, 4, hipMemcpyHostToDevice));
}

// Makes a call with a live array, which shows that the runtime reads its arguments as meant, and
// again after the array's release.
#define BEFORE_AND_AFTER(array, call) \
  MUST(call);                         \
  release_array(array);               \
  OFFEND(call)

SITE void copy_3d(bool) {
  hipMemcpy3DParms copy = {};
  copy.srcPtr = {host, 256, 64, 4};
  copy.dstArray = make_array();
  copy.extent = {64, 4, 1};
  copy.kind = hipMemcpyHostToDevice;
  BEFORE_AND_AFTER(copy.dstArray, hipMemcpy3D(&copy));
}

// HIP 6 renumbered the types of memory.
static hipMemoryType host_type() { return static_cast<hipMemoryType>(hip_major() >= 6 ? 1 : 0); }
static int array_type() { return hip_major() >= 6 ? 10 : 2; }

// One side of HIP_MEMCPY3D, whose numbers HIP 6 widened.
template <class Number> struct Side {
  Number x, y, z, level;
  int type;
  void *host, *device;
  hipArray_t array;
  Number pitch, height;
};

template <class Number> __attribute__((always_inline)) inline void copy_sides() {
  struct {
    Side<Number> from, to;
    Number width, height, depth;
  } copy = {{0, 0, 0, 0, host_type(), host, nullptr, nullptr, 256, 4},
            {0, 0, 0, 0, array_type(), nullptr, nullptr, make_array(), 0, 0},
            256, 4, 1};
  BEFORE_AND_AFTER(copy.to.array, hipDrvMemcpy3D(reinterpret_cast<HIP_MEMCPY3D*>(&copy)));
}

SITE void driver_copy_3d(bool) { hip_major() >= 6 ? copy_sides<size_t>() : copy_sides<unsigned>(); }

SITE void driver_copy_2d(bool) {
  hip_Memcpy2D copy = {};
  int type = array_type();
  std::memcpy(&copy.srcMemoryType, &type, sizeof type);
  copy.srcArray = make_array();
  copy.dstMemoryType = host_type();
  copy.dstHost = host;
  copy.dstPitch = copy.WidthInBytes = 256;
  copy.Height = 4;
  BEFORE_AND_AFTER(copy.srcArray, hipMemcpyParam2D(&copy));
}

SITE void copy_from_view(bool) {
  MUST(hipMallocMipmappedArray(&mipmap, &FLOAT, {64, 64, 0}, 2, 0));
  OFFEND(hipMemcpy2DFromArray(host, 256, released_view(), 0, 0, 256, 4, hipMemcpyDeviceToHost));
  MUST(hipFreeMipmappedArray(mipmap));
}

SITE void texture_of_array(bool) {
  hipResourceDesc resource = resource_of(released_array());
  hipTextureObject_t texture;
  OFFEND(hipCreateTextureObject(&texture, &resource, &zeroed<hipTextureDesc>(), nullptr));
}

SITE void surface_of_array(bool) {
  hipResourceDesc resource = resource_of(released_array());
  hipSurfaceObject_t surface;
  OFFEND(CREATE_SURFACE(&surface, &resource));
}

SITE void copy_on_stream(bool) {
  void* block = make_block();
  OFFEND(hipMemcpyAsync(block, host, sizeof host, hipMemcpyHostToDevice, released_stream()));
  release_block(block);
}

SITE void launch_on_stream(bool) { OFFEND(launch_kernel(released_stream())); }
SITE void synchronize_stream(bool) { OFFEND(hipStreamSynchronize(released_stream())); }

SITE void write_on_stream(bool) { OFFEND(hipStreamWriteValue32(released_stream(), host, 1, 0)); }
SITE void record_event(bool) { OFFEND(hipEventRecord(released_event(), nullptr)); }

SITE hipTextureObject_t make_texture(hipArray_t array) {
  hipResourceDesc resource = resource_of(array);
  hipTextureObject_t texture;
  MUST(hipCreateTextureObject(&texture, &resource, &zeroed<hipTextureDesc>(), nullptr));
  return texture;
}

// Fine on HIP 6.3, while 5.2 reaches into the freed array.
SITE void texture_after_array(bool fixed) {
  hipArray_t array = make_array();
  hipTextureObject_t texture = make_texture(array);
  if (!fixed) release_array(array);
  OFFEND(hipDestroyTextureObject(texture));
  if (fixed) release_array(array);
}

#define NAMED(function) {#function, function}

int main(int argc, char** argv) {
  setrlimit(RLIMIT_CORE, &zeroed<rlimit>());
  return run_scenario(
      argc, argv,
      {NAMED(block_twice), NAMED(pinned_twice), NAMED(array_twice), NAMED(stream_twice), NAMED(event_twice),
       NAMED(graph_twice), NAMED(block_never_created), NAMED(stream_never_created), NAMED(registered_to_host_free),
       NAMED(array_to_free), NAMED(copy_to_array), NAMED(copy_from_view), NAMED(texture_of_array),
       NAMED(surface_of_array), NAMED(copy_on_stream), NAMED(launch_on_stream), NAMED(synchronize_stream),
       NAMED(texture_after_array), NAMED(pooled_twice), NAMED(copy_3d), NAMED(driver_copy_3d), NAMED(driver_copy_2d),
       NAMED(write_on_stream), NAMED(record_event), NAMED(clone_graph), NAMED(graph_twice_after_query)});
}
