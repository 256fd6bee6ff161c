// usage: PROGRAM SCENARIO [fixed]. One source, built as a CUDA program and as a HIP one.
#if defined(__HIP_PLATFORM_NVIDIA__) || defined(ON_AMD)
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define PIN(block, bytes) hipHostMalloc(block, bytes, 0)
#define UNPIN hipHostFree
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define PIN cudaMallocHost
#define UNPIN cudaFreeHost
#endif

#include <vector>

#include "../include/hipleak.h"
#include "common/checks.h"

SITE float* make_block() {
  float* block;
#if defined(__HIP_PLATFORM_NVIDIA__) || defined(ON_AMD)
  MUST(hipMalloc(reinterpret_cast<void**>(&block), 64 * MiB));
#else
  MUST(cudaMalloc(&block, 64 * MiB));  // Through the header's overload.
#endif
  return block;
}

SITE void leaks(bool fixed) {
  float* block = make_block();
  void *pinned, *ordered;
  GPU(Stream_t) stream;
  GPU(Event_t) event;
  MUST(PIN(&pinned, MiB));
  MUST(GPU(StreamCreate)(&stream));
  MUST(GPU(EventCreate)(&event));
  MUST(GPU(MallocAsync)(&ordered, 2 * MiB, stream));
  if (!fixed) return;
  MUST(GPU(FreeAsync)(ordered, stream));
  MUST(GPU(EventDestroy)(event));
  MUST(GPU(StreamDestroy)(stream));
  MUST(UNPIN(pinned));
  MUST(GPU(Free)(block));
}

SITE void second_free(bool fixed) {
  float* block = make_block();
  MUST(GPU(Free)(block));
  if (!fixed) REQUIRE(GPU(Free)(block) != 0);
}

SITE void reset(bool fixed) {
  float* block = make_block();
  if (fixed) MUST(GPU(Free)(block));
  MUST(GPU(DeviceReset)());
  MUST(GPU(Free)(make_block()));
}

// Each step keeps its result, and all are freed in the end.
SITE void climb(bool fixed) {
  std::vector<void*> results(100);
  for (void*& result : results) {
    MUST(GPU(Malloc)(&result, MiB));
    float* input = make_block();
    MUST(GPU(DeviceSynchronize)());
    MUST(GPU(Free)(input));
    if (fixed) MUST(GPU(Free)(result));
  }
  if (fixed) return;
  for (void* result : results) MUST(GPU(Free)(result));
}

// While it holds a block, it checks itself and runs the shell command in $LOOK.
SITE void looked_at(bool) {
  float* block = make_block();
  print_figure("check", hipleak_check(HIPLEAK_START));
  std::fflush(stdout);
  REQUIRE(std::system(std::getenv("LOOK")) == 0);
  MUST(GPU(Free)(block));
}

// Constructed before the first call, so destroyed after the runtime.
static struct Holder {
  float* block;
  ~Holder() {
    if (block) print_figure("status", GPU(Free)(block));
  }
} holder;

SITE void late_free(bool fixed) {
  holder.block = make_block();
  if (!fixed) return;
  MUST(GPU(Free)(holder.block));
  holder.block = nullptr;
}

int main(int argc, char** argv) {
  MUST(GPU(Free)(nullptr));
  return run_scenario(argc, argv,
                      {{"leaks", leaks},
                       {"second_free", second_free},
                       {"reset", reset},
                       {"climb", climb},
                       {"looked_at", looked_at},
                       {"late_free", late_free}});
}
