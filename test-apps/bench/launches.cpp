// usage: launches STEPS
// A loop that is bound by the runtime's own cost of a launch. Prints the nanoseconds of CPU time
// that a step takes, in all threads.
#include <ctime>

#include "common/app.h"

constexpr int LAUNCHES = 16, STEPS_PER_ALLOCATION = 4, WARM_UP_STEPS = 200;
constexpr size_t COPY_BYTES = 4 * KiB;

static double cpu_nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

SITE void step(int number, hipStream_t stream, void* device, void* host) {
  void* workspace = nullptr;
  if (number % STEPS_PER_ALLOCATION == 0) MUST(hipMalloc(&workspace, 64 * KiB));
  hipEvent_t done;
  MUST(hipEventCreateWithFlags(&done, hipEventDisableTiming));
  MUST(hipMemcpyAsync(device, host, COPY_BYTES, hipMemcpyHostToDevice, stream));
  for (int i = 0; i < LAUNCHES; ++i) MUST(launch_kernel(stream));
  MUST(hipMemcpyAsync(host, device, COPY_BYTES, hipMemcpyDeviceToHost, stream));
  MUST(hipEventRecord(done, stream));
  MUST(hipEventSynchronize(done));
  MUST(hipEventDestroy(done));
  if (workspace) MUST(hipFree(workspace));
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  int steps = std::atoi(argv[1]);
  hipStream_t stream;
  void *device, *host;
  MUST(hipStreamCreate(&stream));
  MUST(hipMalloc(&device, COPY_BYTES));
  MUST(hipHostMalloc(&host, COPY_BYTES, 0));
  for (int i = 0; i < WARM_UP_STEPS; ++i) step(i, stream, device, host);
  double start = cpu_nanoseconds();
  for (int i = 0; i < steps; ++i) step(i, stream, device, host);
  std::printf("%.0f\n", (cpu_nanoseconds() - start) / steps);
  MUST(hipHostFree(host));
  MUST(hipFree(device));
  MUST(hipStreamDestroy(stream));
}
