// Correct programs in which the runtime holds VRAM for a while, or up to a bound.
#include <unistd.h>

#include <thread>
#include <vector>

#include "common/app.h"
#include "common/code_object.h"
#include "common/quiet_exit.h"

constexpr int REPEATS = 64;

static hipMemPool_t pool_that_keeps_all() {
  hipMemPool_t pool;
  MUST(hipDeviceGetDefaultMemPool(&pool, 0));
  uint64_t keep_all = UINT64_MAX;
  MUST(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &keep_all));
  return pool;
}

// Every part of an accounting at once.
static void every_part(bool) {
  hipStream_t stream;
  MUST(hipStreamCreate(&stream));
  MUST(launch_kernel(stream));
  hipMemPool_t pool = pool_that_keeps_all();
  void *spare, *pooled, *block;
  MUST(hipMallocAsync(&spare, 64 * MiB, stream));
  MUST(hipMallocAsync(&pooled, 16 * MiB, stream));
  MUST(hipFreeAsync(spare, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipMalloc(&block, 101 * MiB));
  MUST(hipFree(block));
  MUST(hipFreeAsync(pooled, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipMemPoolTrimTo(pool, 0));
  MUST(hipStreamDestroy(stream));
}

static void borrow(size_t bytes, hipStream_t stream) {
  void* block;
  MUST(hipMallocAsync(&block, bytes, stream));
  MUST(hipFreeAsync(block, stream));
}

// A pool that is never trimmed fills up with what no later request fits, until it has met the largest.
// Once more of a pool is idle than in use, HIP 6 frees whatever the GPU happens to be done with, hence the model.
static void varied_reserve(bool) {
  constexpr size_t SIZES = 24, STEP = 3 * MiB;
  pool_that_keeps_all();
  hipStream_t stream;
  void* model;
  MUST(hipStreamCreate(&stream));
  MUST(hipMallocAsync(&model, 1024 * MiB, stream));
  for (size_t i = 0; i < SIZES + 2 * REPEATS; ++i) borrow((1 + (i < SIZES ? i : i * 7 % SIZES)) * STEP, stream);
  MUST(hipFreeAsync(model, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipStreamDestroy(stream));
}

// What one stream has freed is not yet another's to use.
static void reserve_for_each_stream(bool) {
  pool_that_keeps_all();
  std::vector<hipStream_t> streams(24);
  for (hipStream_t& stream : streams) {
    MUST(hipStreamCreate(&stream));
    MUST(launch_kernel(stream));
  }
  nullgpu_hold_kernels(hip_major() < 7);  // HIP 7 waits for them when it fills its heap.
  for (hipStream_t stream : streams) {
    MUST(launch_kernel(stream));
    borrow(32 * MiB, stream);
  }
  nullgpu_hold_kernels(0);
  MUST(hipDeviceSynchronize());
  for (hipStream_t stream : streams) MUST(hipStreamDestroy(stream));
}

// Each layer's output gets the block that its workspace had, so each workspace is new memory. Meanwhile a block
// that is too large for either lies idle.
static void workspace_becomes_output(bool) {
  pool_that_keeps_all();
  hipStream_t stream;
  void *input, *model;
  MUST(hipStreamCreate(&stream));
  MUST(hipMallocAsync(&input, 1024 * MiB, stream));
  MUST(hipMallocAsync(&model, 2048 * MiB, stream));
  MUST(hipFreeAsync(input, stream));
  std::vector<void*> outputs(12);
  for (void*& output : outputs) {
    borrow(32 * MiB, stream);
    MUST(hipMallocAsync(&output, 32 * MiB, stream));
  }
  for (void* output : outputs) MUST(hipFreeAsync(output, stream));
  MUST(hipFreeAsync(model, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipStreamDestroy(stream));
}

// HSA caches twice as many empty blocks as are in use.
static void cached_blocks(bool) {
  std::vector<void*> kept(REPEATS), brief(REPEATS);
  for (void*& block : kept) {
    MUST(hipMalloc(&block, 2 * MiB - 4 * KiB));
    for (void*& other : brief) MUST(hipMalloc(&other, MiB));
    for (void* other : brief) MUST(hipFree(other));
  }
  for (void* block : kept) MUST(hipFree(block));
}

// A few small blocks keep many of the runtime's 2 MiB blocks.
static void fragments(bool) {
  std::vector<void*> kept(REPEATS);
  for (void*& small : kept) {
    void* large;
    MUST(hipMalloc(&large, 2 * MiB - 4 * KiB));
    MUST(hipMalloc(&small, 100));
    MUST(hipFree(large));
  }
  for (void* small : kept) MUST(hipFree(small));
}

// Streams share hardware queues, which outlive them.
static void stream_churn(bool) {
  for (int i = 0; i < REPEATS; ++i) {
    hipStream_t stream;
    MUST(hipStreamCreateWithPriority(&stream, 0, i % 3 - 1));
    MUST(launch_kernel(stream));
    MUST(hipStreamSynchronize(stream));
    MUST(hipStreamDestroy(stream));
  }
}

static hipGraphExec_t one_kernel_graph(hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  MUST(launch_kernel(stream));
  MUST(hipStreamEndCapture(stream, &graph));
  MUST(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  MUST(hipGraphDestroy(graph));
  return executable;
}

// Each graph is destroyed before it has run, so its memory comes back late, on another thread. HIP 6 only.
static hipStream_t queue_destroyed_graphs(int count) {
  hipStream_t stream;
  MUST(hipStreamCreate(&stream));
  MUST(launch_kernel(stream));
  MUST(hipStreamSynchronize(stream));
  REQUIRE(nullgpu_hold_kernels);
  nullgpu_hold_kernels(1);
  for (int i = 0; i < count; ++i) {
    hipGraphExec_t executable = one_kernel_graph(stream);
    MUST(hipGraphLaunch(executable, stream));
    MUST(hipGraphExecDestroy(executable));
  }
  return stream;
}

static void finish(hipStream_t stream) {
  nullgpu_hold_kernels(0);
  MUST(hipStreamSynchronize(stream));
  MUST(hipStreamDestroy(stream));
}

static void late_frees(bool) { finish(queue_destroyed_graphs(REPEATS)); }

// It is built before HIP's first use, so it is destroyed well into the exit.
static struct GlobalStream {
  hipStream_t stream = nullptr;
  ~GlobalStream() {
    if (stream) finish(stream);
  }
} global;

static void late_frees_in_destructor(bool) {
  // HIP waits for kernels when it unregisters their code, which comes before our destructor.
  std::atexit([] { nullgpu_hold_kernels(0); });
  global.stream = queue_destroyed_graphs(REPEATS);
}

static void cut_short(bool) {
  queue_destroyed_graphs(4 * REPEATS);
  _exit(0);
}

static void many_graphs(bool) {
  hipStream_t stream;
  MUST(hipStreamCreate(&stream));
  std::vector<hipGraphExec_t> executables(REPEATS);
  for (hipGraphExec_t& executable : executables) {
    executable = one_kernel_graph(stream);
    MUST(hipGraphLaunch(executable, stream));
  }
  MUST(hipStreamSynchronize(stream));
  for (hipGraphExec_t executable : executables) MUST(hipGraphExecDestroy(executable));
  MUST(hipStreamDestroy(stream));
}

// One launch makes and frees 160 MiB. HIP 6 only.
static void graph_allocations(bool) {
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t executable;
  MUST(hipStreamCreate(&stream));
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  std::vector<void*> blocks(40);
  for (void*& block : blocks) MUST(hipMallocAsync(&block, 4 * MiB, stream));
  MUST(launch_kernel(stream));
  for (void* block : blocks) MUST(hipFreeAsync(block, stream));
  MUST(hipStreamEndCapture(stream, &graph));
  MUST(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  MUST(hipGraphLaunch(executable, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipGraphExecDestroy(executable));
  MUST(hipGraphDestroy(graph));
  MUST(hipStreamDestroy(stream));
}

static void module_churn(bool) {
  hipDeviceProp_t device;
  MUST(hipGetDeviceProperties(&device, 0));
  CodeObject image = empty_code_object(device.gcnArchName);
  for (int i = 0; i < REPEATS; ++i) {
    hipModule_t module;
    MUST(hipModuleLoadData(&module, &image));
    MUST(hipModuleUnload(module));
  }
}

static void threads(bool) {
  std::vector<std::thread> workers;
  for (int worker = 0; worker < 4; ++worker) {
    workers.emplace_back([worker] {
      MUST(hipSetDevice(worker % 2));
      for (size_t i = 0; i < 8 * REPEATS; ++i) {
        void* block;
        MUST(hipMalloc(&block, (1 + i * 37 % 96) * 32 * KiB));
        MUST(hipFree(block));
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  return run_scenario(argc, argv,
                      {{"every_part", every_part},
                       {"fragments", fragments},
                       {"varied_reserve", varied_reserve},
                       {"reserve_for_each_stream", reserve_for_each_stream},
                       {"workspace_becomes_output", workspace_becomes_output},
                       {"cached_blocks", cached_blocks},
                       {"stream_churn", stream_churn},
                       {"late_frees", late_frees},
                       {"late_frees_in_destructor", late_frees_in_destructor},
                       {"cut_short", cut_short},
                       {"many_graphs", many_graphs},
                       {"graph_allocations", graph_allocations},
                       {"module_churn", module_churn},
                       {"threads", threads}});
}
