// What the apps use of HIP 6, which Debian's 5.2 headers lack or lay out differently.
// The functions are weak, so that a program which has them still links against HIP 5.
#pragma once
#include <hip/hip_runtime_api.h>

#include <cstdint>

// HIP 6's hipMemAllocationProp. 5.2 has the fields in another order.
struct Hip6AllocationProp {
  hipMemAllocationType type = hipMemAllocationTypePinned;
  hipMemAllocationHandleType handle_type = hipMemHandleTypeNone;
  hipMemLocation location = {hipMemLocationTypeDevice, 0};
  uint64_t rest[2] = {};

  const hipMemAllocationProp* get() const { return reinterpret_cast<const hipMemAllocationProp*>(this); }
};

#if HIP_VERSION < 50300000
typedef struct hipUserObject* hipUserObject_t;

struct hipMemAllocNodeParams {
  hipMemPoolProps poolProps;
  const hipMemAccessDesc* accessDescs;
  size_t accessDescCount;
  size_t bytesize;
  void* dptr;
};

#define SINCE_HIP6 extern "C" __attribute__((weak)) hipError_t
SINCE_HIP6 hipGraphAddMemAllocNode(hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t, hipMemAllocNodeParams*);
SINCE_HIP6 hipGraphAddMemFreeNode(hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t, void*);
SINCE_HIP6 hipStreamBeginCaptureToGraph(hipStream_t, hipGraph_t, const hipGraphNode_t*, const void*, size_t,
                                        hipStreamCaptureMode);
SINCE_HIP6 hipUserObjectCreate(hipUserObject_t*, void*, hipHostFn_t, unsigned, unsigned);
SINCE_HIP6 hipUserObjectRetain(hipUserObject_t, unsigned);
SINCE_HIP6 hipUserObjectRelease(hipUserObject_t, unsigned);
SINCE_HIP6 hipGraphRetainUserObject(hipGraph_t, hipUserObject_t, unsigned, unsigned);
SINCE_HIP6 hipGraphReleaseUserObject(hipGraph_t, hipUserObject_t, unsigned);
#endif

// No header of 5.2 declares these, and later ones give some of them other types.
#define EXPORTED_AS(name) __asm__(name) __attribute__((weak))
hipError_t instantiate_with_parameters(hipGraphExec_t*, hipGraph_t, void*) EXPORTED_AS("hipGraphInstantiateWithParams");
hipError_t add_any_node(hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t, void*) EXPORTED_AS("hipGraphAddNode");
hipError_t begin_capture_per_thread(hipStream_t, hipStreamCaptureMode) EXPORTED_AS("hipStreamBeginCapture_spt");
hipError_t end_capture_per_thread(hipStream_t, hipGraph_t*) EXPORTED_AS("hipStreamEndCapture_spt");

// HIP 5.2 exports the surface calls only under their C++ names, and HIP 6 only under their C names.
hipError_t create_surface_c(hipSurfaceObject_t*, const hipResourceDesc*) EXPORTED_AS("hipCreateSurfaceObject");
hipError_t create_surface_cpp(hipSurfaceObject_t*, const hipResourceDesc*)
    EXPORTED_AS("_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc");
hipError_t destroy_surface_c(hipSurfaceObject_t) EXPORTED_AS("hipDestroySurfaceObject");
hipError_t destroy_surface_cpp(hipSurfaceObject_t) EXPORTED_AS("_Z23hipDestroySurfaceObjectP13__hip_surface");
#define CREATE_SURFACE (create_surface_c ? create_surface_c : create_surface_cpp)
#define DESTROY_SURFACE (destroy_surface_c ? destroy_surface_c : destroy_surface_cpp)
