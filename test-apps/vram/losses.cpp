// Programs that give back what they take, and lose VRAM all the same.
#include <unistd.h>

#include <thread>

#include "common/app.h"
#include "common/quiet_exit.h"

hipError_t trim_graph_memory(int) EXPORTED_AS("hipDeviceGraphMemTrim");
hipError_t export_range(int*, void*, size_t, int, unsigned long long) EXPORTED_AS("hipMemGetHandleForAddressRange");

template <class Step> static void repeat(int times, Step step) {
  for (int time = 0; time < times; ++time) step();
}

// A captured step takes a workspace and frees it again. HIP 7.2 keeps one for every replay.
SITE void multiply(void* own_workspace, size_t size, hipStream_t stream) {
  void* workspace = own_workspace;
  if (!own_workspace) MUST(hipMallocAsync(&workspace, size, stream));
  MUST(hipMemsetAsync(workspace, 0, 4 * KiB, stream));
  if (!own_workspace) MUST(hipFreeAsync(workspace, stream));
}

SITE void replay_step(hipGraphExec_t step, hipStream_t stream) {
  MUST(hipGraphLaunch(step, stream));
  MUST(hipStreamSynchronize(stream));
}

static void capture_and_replay(void* own_workspace, size_t size, int replays, hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t step;
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  multiply(own_workspace, size, stream);
  MUST(hipStreamEndCapture(stream, &graph));
  MUST(hipGraphInstantiate(&step, graph, nullptr, nullptr, 0));
  repeat(replays, [&] { replay_step(step, stream); });
  MUST(hipGraphExecDestroy(step));
  MUST(hipGraphDestroy(graph));
}

SITE void workspace_per_replay(bool fixed) {
  hipStream_t stream;
  void* workspace = nullptr;
  MUST(hipStreamCreate(&stream));
  if (fixed) MUST(hipMalloc(&workspace, 32 * MiB));
  capture_and_replay(workspace, 32 * MiB, 150, stream);
  MUST(hipFree(workspace));
  MUST(trim_graph_memory(0));
  MUST(hipStreamDestroy(stream));
}

// Each input has a size of its own, and so a graph of its own.
SITE void graph_per_shape(bool) {
  hipStream_t stream;
  MUST(hipStreamCreate(&stream));
  size_t input = 0;
  repeat(40, [&] { capture_and_replay(nullptr, (1 + input++ * 17 % 40) * 2 * MiB, 1, stream); });
  MUST(hipStreamDestroy(stream));
}

SITE void exchange_halos(size_t size, bool exports = true, bool frees_incoming_first = false) {
  void *outgoing, *incoming;
  hipIpcMemHandle_t name;
  MUST(hipMalloc(&incoming, size));
  MUST(hipMalloc(&outgoing, size));
  if (exports) MUST(hipIpcGetMemHandle(&name, outgoing));
  MUST(hipFree(frees_incoming_first ? incoming : outgoing));
  MUST(hipFree(frees_incoming_first ? outgoing : incoming));
}

// Small buffers share a block of 2 MiB, which is never returned once one of them has been exported.
SITE void exported_fragments(bool fixed) {
  exchange_halos(fixed ? 2 * MiB : 256 * KiB);
  repeat(100, [&] { exchange_halos(fixed ? 2 * MiB : 256 * KiB); });
}

// Until then each block is reused, and either line may be the last to leave it.
SITE void some_fragments_exported(bool fixed) {
  for (int step = 1; step <= 100; ++step) exchange_halos(fixed ? 2 * MiB : 256 * KiB, step % 5 == 0, step % 5 > 1);
}

static hipMemGenericAllocationHandle_t map_new_memory(void* start, size_t size, hipMemAllocationHandleType type) {
  Hip6AllocationProp properties;
  properties.handle_type = type;
  hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t memory;
  MUST(hipMemCreate(&memory, size, properties.get(), 0));
  MUST(hipMemMap(start, size, 0, memory, 0));
  MUST(hipMemSetAccess(start, size, &access, 1));
  return memory;
}

SITE void register_with_network(void* window, size_t size) {
  constexpr int kAsDmaBuf = 1;
  int descriptor = -1;
  MUST(export_range(&descriptor, window, size, kAsDmaBuf, 0));
  close(descriptor);
}

SITE void use_window(bool exports) {
  constexpr size_t size = 24 * MiB;
  void* window;
  MUST(hipMemAddressReserve(&window, size, 0, nullptr, 0));
  auto memory = map_new_memory(window, size, hipMemHandleTypePosixFileDescriptor);
  if (exports) register_with_network(window, size);
  MUST(hipMemUnmap(window, size));
  MUST(hipMemRelease(memory));
  MUST(hipMemAddressFree(window, size));
}

// HIP 7.2 keeps a reference from the export.
SITE void exported_range(bool fixed) {
  repeat(60, [&] { use_window(!fixed); });
}

SITE int share_with_peer(hipMemGenericAllocationHandle_t memory) {
  int descriptor = -1;
  MUST(hipMemExportToShareableHandle(&descriptor, memory, hipMemHandleTypePosixFileDescriptor, 0));
  return descriptor;
}

// The driver keeps the memory for as long as its descriptor is open.
SITE void descriptor_left_open(bool fixed) {
  Hip6AllocationProp properties;
  properties.handle_type = hipMemHandleTypePosixFileDescriptor;
  repeat(30, [&] {
    hipMemGenericAllocationHandle_t memory;
    MUST(hipMemCreate(&memory, 32 * MiB, properties.get(), 0));
    int descriptor = share_with_peer(memory);
    MUST(hipMemRelease(memory));
    if (fixed) close(descriptor);
  });
}

constexpr size_t kChunk = 32 * MiB, kChunks = 5;

SITE void grow_pool(char* end) { MUST(hipMemRelease(map_new_memory(end, kChunk, hipMemHandleTypeNone))); }

SITE void drop_pool(char* base, size_t bytes_at_once) {
  for (size_t at = 0; at < kChunks * kChunk; at += bytes_at_once) MUST(hipMemUnmap(base + at, bytes_at_once));
  (void)hipMemAddressFree(base, kChunks * kChunk);
}

// CUDA allows one unmap over adjacent mappings. Before HIP 7 it ends only the first.
SITE void one_unmap_for_many_chunks(bool fixed) {
  repeat(20, [&] {
    void* base;
    MUST(hipMemAddressReserve(&base, kChunks * kChunk, 0, nullptr, 0));
    for (size_t chunk = 0; chunk < kChunks; ++chunk) grow_pool(static_cast<char*>(base) + chunk * kChunk);
    drop_pool(static_cast<char*>(base), fixed ? kChunk : kChunks * kChunk);
  });
}

SITE void load_batches(void* input, bool fixed) {
  if (fixed) MUST(hipSetDevice(1));
  for (int batch = 0; batch < 10; ++batch) {
    void* staging;
    MUST(hipHostMalloc(&staging, MiB, 0));
    MUST(hipMemcpy(input, staging, MiB, hipMemcpyHostToDevice));
    MUST(hipHostFree(staging));
  }
}

// The process works on GPU 1, but its loader thread never selects it, and so wakes GPU 0 too.
SITE void loader_on_default_device(bool fixed) {
  void* input;
  MUST(hipSetDevice(1));
  MUST(hipMalloc(&input, 256 * MiB));
  MUST(hipMemset(input, 0, 256 * MiB));
  std::thread(load_batches, input, fixed).join();
  MUST(hipFree(input));
}

// This one does leak, from the pool of the last visible GPU.
SITE void pool_leak(bool) {
  int devices;
  hipStream_t stream;
  void* block;
  MUST(hipGetDeviceCount(&devices));
  MUST(hipSetDevice(devices - 1));
  MUST(hipStreamCreate(&stream));
  for (int time = 0; time < 3; ++time) MUST(hipMallocAsync(&block, 256 * MiB, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipStreamDestroy(stream));
}

SITE void free_in_capture(void* block) { REQUIRE(hipFree(block) != hipSuccess); }

// A capture forbids hipFree, and the program does not look at its status.
SITE void free_that_fails(bool) {
  hipStream_t stream;
  hipGraph_t graph;
  void* block;
  MUST(hipStreamCreate(&stream));
  MUST(hipMalloc(&block, 8 * MiB));
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  free_in_capture(block);
  REQUIRE(hipStreamEndCapture(stream, &graph) != hipSuccess);
  MUST(hipStreamDestroy(stream));
}

SITE hipMemGenericAllocationHandle_t make_physical(size_t size) {
  hipMemGenericAllocationHandle_t memory;
  MUST(hipMemCreate(&memory, size, Hip6AllocationProp().get(), 0));
  return memory;
}

// Three at once, of which one is forgotten.
SITE void physical_memory(bool) {
  hipMemGenericAllocationHandle_t memory[3];
  for (auto& one : memory) one = make_physical(256 * MiB);
  MUST(hipMemRelease(memory[0]));
  MUST(hipMemRelease(memory[1]));
}

SITE void reset_frees_physical_memory(bool) {
  auto memory = make_physical(512 * MiB);
  MUST(hipDeviceReset());
  void* block;
  MUST(hipMalloc(&block, 512 * MiB));
  MUST(hipFree(block));
  MUST(hipMemRelease(memory));
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  return run_scenario(argc, argv,
                      {{"workspace_per_replay", workspace_per_replay},
                       {"graph_per_shape", graph_per_shape},
                       {"exported_fragments", exported_fragments},
                       {"some_fragments_exported", some_fragments_exported},
                       {"exported_range", exported_range},
                       {"descriptor_left_open", descriptor_left_open},
                       {"one_unmap_for_many_chunks", one_unmap_for_many_chunks},
                       {"loader_on_default_device", loader_on_default_device},
                       {"pool_leak", pool_leak},
                       {"free_that_fails", free_that_fails},
                       {"physical_memory", physical_memory},
                       {"reset_frees_physical_memory", reset_frees_physical_memory}});
}
