// A mock of NVIDIA's driver 580, with one GPU of 16 GiB, or two with $MOCK_TWO_GPUS. It follows the rules that
// scripts/test-gpu measures on a real one. A handle is a number, and the lowest free one is used again.
#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <utility>

using u64 = uint64_t;
enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201, NOT_FOUND = 500, ALREADY_REGISTERED = 712 };

namespace {

constexpr u64 VRAM = u64{16} << 30, FIRST_HANDLE = 1 << 30, PRIMARY = 0x1000;
enum Type { BLOCK, PINNED, VIEW, OTHER };

struct Object {
  Type type;
  u64 vram, context, parent = 0;
  unsigned references = 1;
};

// Never destroyed, since programs call the driver from their destructors.
auto& objects = *new std::map<u64, Object>;
auto& mappings = *new std::map<u64, u64>;
auto& registered = *new std::map<u64, u64>;
std::recursive_mutex mutex;
unsigned primary_references[2];
u64 vram_used, capture_target;
thread_local u64 contexts[8], depth;

#define LOCKED std::lock_guard<std::recursive_mutex> locked(mutex)

int make(u64* handle, Type type = OTHER, u64 vram = 0, u64 context = contexts[depth], u64 parent = 0) {
  LOCKED;
  if (vram > VRAM - vram_used) return OUT_OF_MEMORY;
  for (*handle = FIRST_HANDLE; objects.count(*handle);) *handle += FIRST_HANDLE;
  objects[*handle] = {type, vram, context, parent};
  vram_used += vram;
  return SUCCESS;
}

template <class Ends> int end_each(Ends ends) {
  LOCKED;
  int status = INVALID_VALUE;
  for (auto entry = objects.begin(); entry != objects.end();) {
    if (!ends(entry->first, entry->second)) {
      ++entry;
      continue;
    }
    vram_used -= entry->second.vram;
    entry = objects.erase(entry);
    status = SUCCESS;
  }
  return status;
}

int end(u64 handle, Type type = OTHER) {
  return end_each([=](u64 each, Object& object) {
    return object.parent == handle || (each == handle && object.type == type && !--object.references);
  });
}

int end_context(u64 context) {
  end_each([=](u64 each, Object& object) { return each == context || object.context == context; });
  return SUCCESS;
}

// From a CUDA_ARRAY3D_DESCRIPTOR of floats.
u64 image_bytes(const u64* shape) { return 4 * shape[0] * shape[1]; }

}  // namespace

// Arguments that a call does not read are left undeclared, which the calling convention allows.
#define CREATES(name) \
  int name(u64* handle) { return make(handle); }
#define CREATES_FOR_ANY_CONTEXT(name) \
  int name(u64* handle) { return make(handle, OTHER, 0, 0); }
#define DESTROYS(name) \
  int name(u64 handle) { return end(handle); }
#define PER_THREAD_TOO(name, parameters) int name##_ptsz parameters __attribute__((alias(#name)));

extern "C" {

int cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = std::getenv("MOCK_TWO_GPUS") ? 2 : 1, SUCCESS; }
int cuDeviceTotalMem_v2(u64* bytes) { return *bytes = VRAM, SUCCESS; }
int cuMemGetInfo_v2(u64* available, u64* total) { return *available = VRAM - vram_used, *total = VRAM, SUCCESS; }

extern const struct Export {
  const char* name;
  void* function;
} mock_exports[];

// It gives the newest version of a call. The library is symbolic, so no preload sees that lookup.
int cuGetProcAddress(const char* name, void** function) {
  if (std::getenv("MOCK_PRIVATE_CALL") && name == std::string("cuEventCreate")) {
    return *function = reinterpret_cast<void*>(+[](u64* event) { return make(event); }), SUCCESS;
  }
  for (const char* suffix : {"_v4", "_v3", "_v2", ""}) {
    for (const Export* each = mock_exports; each->name; ++each) {
      if (name + std::string(suffix) == each->name) return *function = each->function, SUCCESS;
    }
  }
  return NOT_FOUND;
}
int cuGetProcAddress_v2(const char* name, void** function) { return cuGetProcAddress(name, function); }

int cuCtxGetCurrent(u64* context) { return *context = contexts[depth], SUCCESS; }
int cuCtxGetDevice(int* device) { return contexts[depth] ? *device = contexts[depth] == PRIMARY + 1, SUCCESS : INVALID_CONTEXT; }
int cuCtxSetCurrent(u64 context) { return contexts[depth] = context, SUCCESS; }
int cuCtxPopCurrent_v2(u64* context) { return *context = contexts[depth--], SUCCESS; }
int cuCtxCreate_v4(u64* context) { return make(context, OTHER, 0, 0), contexts[++depth] = *context, SUCCESS; }
int cuCtxDestroy_v2(u64 context) { return depth -= contexts[depth] == context, end_context(context); }
int cuDevicePrimaryCtxRetain(u64* context, int gpu) { return ++primary_references[gpu], *context = PRIMARY + gpu, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int gpu) { return --primary_references[gpu] ? SUCCESS : end_context(PRIMARY + gpu); }
int cuDevicePrimaryCtxGetState(int gpu, unsigned*, int* active) { return *active = primary_references[gpu] > 0, SUCCESS; }
int cuDevicePrimaryCtxReset_v2(int gpu) { return end_context(PRIMARY + gpu); }

int cuMemAlloc_v2(u64* block, u64 bytes) { return make(block, BLOCK, bytes); }
int cuMemAllocManaged(u64* block) { return make(block, BLOCK); }
int cuMemAllocPitch_v2(u64* block, u64* pitch, u64 width, u64 height) {
  return *pitch = (width + 511) / 512 * 512, make(block, BLOCK, *pitch * height);
}
int cuMemFree_v2(u64 block) { return block ? end(block, BLOCK) : SUCCESS; }
int cuMemAllocHost_v2(u64* block) { return make(block, PINNED); }
int cuMemHostAlloc(u64* block) { return make(block, PINNED); }
int cuMemFreeHost(u64 block) { return end(block, PINNED); }
int cuMemHostRegister_v2(u64 start, u64 bytes) { return registered.insert({start, bytes}).second ? SUCCESS : ALREADY_REGISTERED; }
int cuMemHostUnregister(u64 start) { return registered.erase(start) ? SUCCESS : INVALID_VALUE; }

// A captured block is taken at once, which a graph that is launched once cannot tell.
int cuMemAllocAsync(u64* block, u64 bytes) { return make(block, BLOCK, bytes, 0); }
int cuMemAllocFromPoolAsync(u64* block, u64 bytes) { return make(block, BLOCK, bytes, 0); }
int cuMemFreeAsync(u64 block) { return end(block, BLOCK); }
int cuStreamBeginCaptureToGraph(u64, u64 graph) { return capture_target = graph, SUCCESS; }
int cuStreamEndCapture(u64, u64* graph) {
  return (*graph = std::exchange(capture_target, 0)) ? SUCCESS : make(graph, OTHER, 0, 0);
}
// A conditional node, with one body.
int cuGraphAddNode_v2(u64, u64 graph, u64, u64, u64, u64** parameters) {
  return make(parameters[4] = new u64, OTHER, 0, 0, graph);
}
PER_THREAD_TOO(cuStreamBeginCaptureToGraph, (u64, u64))
PER_THREAD_TOO(cuMemAllocAsync, (u64*, u64))
PER_THREAD_TOO(cuMemAllocFromPoolAsync, (u64*, u64))
PER_THREAD_TOO(cuMemFreeAsync, (u64))
PER_THREAD_TOO(cuStreamEndCapture, (u64, u64*))

int cuArray3DCreate_v2(u64* array, const u64* shape) { return make(array, OTHER, image_bytes(shape)); }
int cuMipmappedArrayCreate(u64* mipmap, const u64* shape) { return make(mipmap, OTHER, image_bytes(shape) / 4 * 5); }
int cuMipmappedArrayGetLevel(u64* view, u64 mipmap) {
  LOCKED;
  for (auto& [handle, object] : objects) {
    if (object.parent == mipmap) return *view = handle, SUCCESS;
  }
  return make(view, VIEW, 0, contexts[depth], mipmap);
}
int cuArrayDestroy(u64 array) {
  LOCKED;
  return objects.count(array) && objects[array].type == VIEW ? SUCCESS : end(array);
}

int cuMemCreate(u64* handle, u64 bytes) { return make(handle, OTHER, bytes, 0); }
int cuMemRelease(u64 handle) { return end(handle), SUCCESS; }
int cuMemMap(u64 start, u64, u64, u64 handle) { return ++objects.at(mappings[start] = handle).references, SUCCESS; }
int cuMemRetainAllocationHandle(u64* handle, u64 start) {
  return ++objects.at(*handle = mappings.at(start)).references, SUCCESS;
}
int cuMemUnmap(u64 start, u64 bytes) {
  for (auto each = mappings.find(start); each != mappings.end() && each->first < start + bytes;) {
    end(each->second);
    each = mappings.erase(each);
  }
  return SUCCESS;
}

int cuLinkCreate_v2(u64, u64, u64, u64* state) { return make(state); }
CREATES(cuArrayCreate_v2)
CREATES(cuEventCreate)
CREATES(cuModuleLoadData)
CREATES(cuStreamCreate)
CREATES(cuStreamCreateWithPriority)
CREATES(cuSurfObjectCreate)
CREATES(cuTexObjectCreate)
CREATES_FOR_ANY_CONTEXT(cuGraphClone)
CREATES_FOR_ANY_CONTEXT(cuGraphCreate)
CREATES_FOR_ANY_CONTEXT(cuGraphInstantiateWithFlags)
CREATES_FOR_ANY_CONTEXT(cuLibraryLoadData)
CREATES_FOR_ANY_CONTEXT(cuMemAddressReserve)
CREATES_FOR_ANY_CONTEXT(cuMemPoolCreate)
CREATES_FOR_ANY_CONTEXT(cuUserObjectCreate)
DESTROYS(cuEventDestroy_v2)
DESTROYS(cuGraphDestroy)
DESTROYS(cuGraphExecDestroy)
DESTROYS(cuLibraryUnload)
DESTROYS(cuLinkDestroy)
DESTROYS(cuMemAddressFree)
DESTROYS(cuMemPoolDestroy)
DESTROYS(cuMipmappedArrayDestroy)
DESTROYS(cuModuleUnload)
DESTROYS(cuStreamDestroy_v2)
DESTROYS(cuSurfObjectDestroy)
DESTROYS(cuTexObjectDestroy)
DESTROYS(cuUserObjectRelease)
}
