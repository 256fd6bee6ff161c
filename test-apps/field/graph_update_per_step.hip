// Every graph is destroyed, yet each hipGraphExecUpdate takes VRAM for kernel arguments that comes back
// only with the executable. The defect is the runtime's, so `fixed` instantiates anew on every step.
#include <hip/hip_runtime.h>

#include "field.h"

struct Arguments { char bytes[2 * KiB]; };
__global__ void layer(Arguments) {}

static hipGraph_t capture_step(hipStream_t stream) {
  hipGraph_t graph = nullptr;
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < 64; ++i) layer<<<1, 1, 0, stream>>>(Arguments{});
  MUST(hipStreamEndCapture(stream, &graph));
  return graph;
}

SITE void refresh_graph(hipGraphExec_t executable, hipGraph_t graph) {
  hipGraphNode_t refused_node;
  hipGraphExecUpdateResult result;
  MUST(hipGraphExecUpdate(executable, graph, &refused_node, &result));
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  hipStream_t stream = nullptr;
  hipGraphExec_t executable = nullptr;
  MUST(hipStreamCreate(&stream));
  long long before = 0;
  for (int step = 0; step < 400; ++step) {
    hipGraph_t graph = capture_step(stream);
    if (executable && !wants_fix(argc, argv)) {
      refresh_graph(executable, graph);
    } else {
      if (executable) MUST(hipGraphExecDestroy(executable));
      MUST(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    }
    MUST(hipGraphLaunch(executable, stream));
    MUST(hipStreamSynchronize(stream));
    MUST(hipGraphDestroy(graph));
    if (step == 0) before = free_device_bytes();
  }
  print_retained(before);
  MUST(hipGraphExecDestroy(executable));
  MUST(hipStreamDestroy(stream));
}
