// Programs under which HIP 6 piles up VRAM, in circumstances that could hide the pile.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <vector>

#include "common/app.h"

struct Arguments { char bytes[2 * KiB]; };
__global__ void layer(Arguments) {}

// Each update takes VRAM that comes back only with the executable.
static hipGraphExec_t update_often() {
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t executable;
  MUST(hipStreamCreate(&stream));
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < 64; ++i) layer<<<1, 1, 0, stream>>>(Arguments{});
  MUST(hipStreamEndCapture(stream, &graph));
  MUST(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int step = 0; step < 400; ++step) {
    hipGraphNode_t refused_node;
    hipGraphExecUpdateResult result;
    MUST(hipGraphExecUpdate(executable, graph, &refused_node, &result));
  }
  MUST(hipGraphDestroy(graph));
  MUST(hipStreamDestroy(stream));
  return executable;
}

static void updates_cut_short(bool) {
  update_often();
  _exit(0);
}

static std::vector<hipStream_t> idle_streams() {
  std::vector<hipStream_t> streams(40);
  for (hipStream_t& stream : streams) MUST(hipStreamCreate(&stream));
  return streams;
}

static void bystanders(bool) {
  std::vector<hipStream_t> streams = idle_streams();
  MUST(hipGraphExecDestroy(update_often()));
  for (hipStream_t stream : streams) MUST(hipStreamDestroy(stream));
}

static void bystanders_cut_short(bool) {
  idle_streams();
  updates_cut_short(false);
}

// A level's view keeps the whole array.
static void mipmaps_cut_short(bool) {
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  for (int i = 0; i < 20; ++i) {
    hipMipmappedArray_t mipmap;
    hipArray_t level;
    MUST(hipMallocMipmappedArray(&mipmap, &format, make_hipExtent(512, 512, 0), 2, 0));
    MUST(hipGetMipmappedArrayLevel(&level, mipmap, 0));
    MUST(hipFreeMipmappedArray(mipmap));
  }
  _exit(0);
}

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"updates_cut_short", updates_cut_short},
                       {"bystanders", bystanders},
                       {"bystanders_cut_short", bystanders_cut_short},
                       {"mipmaps_cut_short", mipmaps_cut_short}});
}
