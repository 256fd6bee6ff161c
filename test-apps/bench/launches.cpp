// A loop that is bound by the runtime's own cost of a launch. For each line of its input it runs a few
// batches, so that two processes can take turns. It prints the median batch's nanoseconds: in all, and
// without its wait for the GPU.
#include <algorithm>
#include <chrono>
#include <vector>

#include "common/app.h"

constexpr int BATCHES = 9, STEPS = 8, LAUNCHES = 16, STEPS_PER_ALLOCATION = 4;
constexpr size_t COPY_BYTES = 4 * KiB;

using Clock = std::chrono::steady_clock;

SITE void enqueue_step(hipStream_t stream, char* device, hipEvent_t* done) {
  MUST(hipEventCreateWithFlags(done, hipEventDisableTiming));
  MUST(hipMemcpyAsync(device, device + COPY_BYTES, COPY_BYTES, hipMemcpyDeviceToDevice, stream));
  for (int i = 0; i < LAUNCHES; ++i) MUST(launch_kernel(stream));
  MUST(hipMemcpyAsync(device + COPY_BYTES, device, COPY_BYTES, hipMemcpyDeviceToDevice, stream));
  MUST(hipEventRecord(*done, stream));
}

// Returns how long it waited.
SITE Clock::duration run_batch(hipStream_t stream, char* device) {
  void* workspaces[STEPS / STEPS_PER_ALLOCATION];
  hipEvent_t events[STEPS];
  for (void*& workspace : workspaces) MUST(hipMalloc(&workspace, 64 * KiB));
  for (hipEvent_t& done : events) enqueue_step(stream, device, &done);
  auto enqueued = Clock::now();
  MUST(hipDeviceSynchronize());
  auto finished = Clock::now();
  for (hipEvent_t done : events) MUST(hipEventDestroy(done));
  for (void* workspace : workspaces) MUST(hipFree(workspace));
  return finished - enqueued;
}

static long median_nanoseconds(std::vector<Clock::duration>& times) {
  std::sort(times.begin(), times.end());
  return std::chrono::nanoseconds(times[times.size() / 2]).count();
}

int main() {
  hipStream_t stream;
  char* device;
  MUST(hipStreamCreate(&stream));
  MUST(hipMalloc(&device, 2 * COPY_BYTES));
  while (std::getchar() == '\n') {
    std::vector<Clock::duration> whole, busy;
    for (int batch = 0; batch < BATCHES; ++batch) {
      auto start = Clock::now();
      auto waited = run_batch(stream, device);
      whole.push_back(Clock::now() - start);
      busy.push_back(whole.back() - waited);
    }
    std::printf("%ld %ld\n", median_nanoseconds(whole), median_nanoseconds(busy));
    std::fflush(stdout);
  }
  MUST(hipFree(device));
  MUST(hipStreamDestroy(stream));
}
