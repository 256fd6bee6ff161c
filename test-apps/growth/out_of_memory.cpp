// Fills a GPU of 256 MiB, and then asks for more a thousand times, as a framework would.
// usage: out_of_memory [EXIT_STATUS]
#include <vector>

#include "common/app.h"

static std::vector<void*> blocks;

SITE void load_weights() { MUST(hipMalloc(&blocks.emplace_back(), 32 * MiB)); }

SITE void cache_batch() { MUST(hipMalloc(&blocks.emplace_back(), 8 * MiB)); }

SITE void forward_pass() {
  void* activations = nullptr;
  REQUIRE(hipMalloc(&activations, 128 * MiB) == hipErrorOutOfMemory);
  REQUIRE(hipGetLastError() == hipErrorOutOfMemory);
}

int main(int argc, char** argv) {
  for (int layer = 0; layer < 4; ++layer) load_weights();
  for (int batch = 0; batch < 6; ++batch) cache_batch();
  for (int attempt = 0; attempt < 1000; ++attempt) forward_pass();
  for (void* block : blocks) MUST(hipFree(block));
  return argc > 1 ? std::atoi(argv[1]) : 0;
}
