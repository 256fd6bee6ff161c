// Kernels with private arrays, for which the runtime allocates scratch memory by itself.
// `launch_rises` is how much the driver's ledger rose during launches.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "agents.h"

// An index that the compiler cannot know keeps the array out of registers.
template <int BYTES>
__global__ void with_private_array(int* out, int index) {
  volatile int values[BYTES / sizeof(int)];
  for (unsigned i = 0; i < BYTES / sizeof(int); ++i) values[i] = i + threadIdx.x;
  *out = values[index];
}

constexpr int SMALL = 128, MEDIUM = 512, LARGE = 4096;
static int* result;
static long long launch_rises;

static long long vram() { return nullgpu_vram_bytes ? nullgpu_vram_bytes() : 0; }

template <int BYTES>
static void launch(unsigned groups) {
  long long before = vram();
  with_private_array<BYTES><<<groups, 64>>>(result, 1);
  MUST(hipGetLastError());
  MUST(hipDeviceSynchronize());
  launch_rises += vram() - before;
}

// Scratch for every wave of the GPU stays with the queue. Above a limit, it is for one launch only.
static void primary_then_use_once(bool) {
  launch<SMALL>(4096);
  launch<LARGE>(4096);
}

static void grid_sweep(bool) {
  for (unsigned groups = 1; groups <= 4096; groups *= 2) launch<LARGE>(groups);
}

static void array_sizes(bool) {
  launch<SMALL>(64);
  launch<MEDIUM>(64);
  launch<LARGE>(64);
}

static void many_launches(bool) {
  for (int i = 0; i < 600; ++i) launch<LARGE>(1);
}

// The queue is still there, with its scratch, when the process ends.
static void sudden_end(bool) {
  launch<MEDIUM>(64);
  // HSA's thread restarts the queue before it tells tools of the scratch, so wait for that thread.
  static std::atomic<bool> is_idle;
  MUST(hsa_amd_async_function([](void*) { is_idle = true; }, nullptr));
  while (!is_idle) usleep(1000);
  print_figure("launch_rises", launch_rises);
  MUST(hipFree(result));
  std::fflush(stdout);
  _exit(0);
}

SITE void prepare_scene(hipStream_t stream) {
  std::vector<void*> tiles;
  while (free_device_bytes() >= 64 << 20) MUST(hipMallocAsync(&tiles.emplace_back(), 32 * MiB, stream));
  for (; tiles.size() > 16; tiles.pop_back()) MUST(hipFreeAsync(tiles.back(), stream));
  MUST(hipStreamSynchronize(stream));
}

SITE void render() { with_private_array<4 * LARGE><<<65536, 64>>>(result, 1); }

// A pool that never shrinks keeps what a finished phase has freed, and the runtime aborts for want of scratch.
static void starved(bool) {
  hipMemPool_t pool;
  uint64_t keep_all = UINT64_MAX;
  MUST(hipDeviceGetDefaultMemPool(&pool, 0));
  MUST(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &keep_all));
  prepare_scene(nullptr);
  render();
  MUST(launch_kernel(nullptr));
  MUST(hipDeviceSynchronize());
}

// The launch that needs scratch is neither the first nor the last.
static void among_others(bool) {
  MUST(launch_kernel(nullptr));
  render();
  MUST(launch_kernel(nullptr));
  MUST(hipDeviceSynchronize());
}

int main(int argc, char** argv) {
  MUST(hipMalloc(&result, sizeof *result));
  print_figure("agents", agents().size());
  // The first launch also makes the queue and loads the code.
  MUST(launch_kernel(nullptr));
  hipFuncAttributes attributes;
  MUST(hipFuncGetAttributes(&attributes, reinterpret_cast<const void*>(with_private_array<SMALL>)));
  MUST(hipDeviceSynchronize());
  int status = run_scenario(argc, argv,
                            {{"primary_then_use_once", primary_then_use_once},
                             {"grid_sweep", grid_sweep},
                             {"array_sizes", array_sizes},
                             {"many_launches", many_launches},
                             {"sudden_end", sudden_end},
                             {"starved", starved},
                             {"among_others", among_others},
                             {"none", [](bool) {}}});
  print_figure("launch_rises", launch_rises);
  MUST(hipFree(result));
  return status;
}
