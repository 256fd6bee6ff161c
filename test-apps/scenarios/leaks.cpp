// Plain leaks of device and pinned memory.
#include <thread>
#include <vector>

#include "common/app.h"

SITE void load_weights(size_t bytes, bool fixed) {
  void* block;
  MUST(hipMalloc(&block, bytes));
  if (fixed) MUST(hipFree(block));
}

SITE void stage_batch(size_t bytes, bool fixed) {
  void* block;
  MUST(hipHostMalloc(&block, bytes, 0));
  if (fixed) MUST(hipHostFree(block));
}

// Four threads, each of which loses ten blocks of either kind.
static void on_threads(int devices, bool fixed) {
  std::vector<std::thread> workers;
  for (int worker = 0; worker < 4; ++worker) {
    workers.emplace_back([=] {
      MUST(hipSetDevice(worker % devices));
      for (int step = 0; step < 10; ++step) {
        load_weights(3 * MiB, fixed);
        stage_batch(64 * KiB, fixed);
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
}

// Twelve sites, which lose 1 to 12 KiB.
template <int N> __attribute__((noipa)) void numbered_site(bool fixed) {
  void* block;
  MUST(hipMalloc(&block, N * KiB));
  if (fixed) MUST(hipFree(block));
}

template <int... N> void many_sites(bool fixed) { (numbered_site<N>(fixed), ...); }

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"threads", [](bool fixed) { on_threads(1, fixed); }},
                       {"two_devices", [](bool fixed) { on_threads(2, fixed); }},
                       {"many_sites", many_sites<1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12>}});
}
