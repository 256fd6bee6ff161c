// usage: kernels [fixed]. A program as nvcc builds it, with a kernel, a device variable and a graph.
#include "../common/checks.h"

__device__ int launches;

extern "C" __global__ void count() { ++launches; }

int main(int argc, char** argv) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  int *block, counted = 0;
  MUST(cudaMalloc(&block, MiB));
  MUST(cudaStreamCreate(&stream));
  count<<<1, 1>>>();
  MUST(cudaDeviceSynchronize());
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  count<<<1, 1, 0, stream>>>();
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaGraphInstantiate(&executable, graph));
  MUST(cudaGraphLaunch(executable, stream));
  MUST(cudaStreamSynchronize(stream));
  MUST(cudaMemcpyFromSymbol(&counted, launches, sizeof counted));
  REQUIRE(counted == 2);
  MUST(cudaGraphExecDestroy(executable));
  MUST(cudaGraphDestroy(graph));
  MUST(cudaStreamDestroy(stream));
  if (wants_fix(argc, argv)) MUST(cudaFree(block));
}
