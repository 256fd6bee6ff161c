// usage: findings WORD...
// Each word makes one known finding, or one way of ending, for the gate to judge.
#include <signal.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "common/app.h"

SITE void* allocate(size_t bytes) {
  void* block = nullptr;
  MUST(hipMalloc(&block, bytes));
  return block;
}

SITE void leak_weights() { REQUIRE(allocate(MiB)); }

SITE void leak_bias() { REQUIRE(allocate(4 * KiB)); }

SITE void leak_stream() {
  hipStream_t stream;
  MUST(hipStreamCreate(&stream));
}

SITE void free_twice() {
  void* block = allocate(KiB);
  MUST(hipFree(block));
  REQUIRE(hipFree(block) != hipSuccess);
}

SITE void fill_cache() {
  for (int step = 0; step < 400; ++step) {
    REQUIRE(allocate(4 * KiB));
    MUST(hipFree(allocate(KiB)));
    usleep(5000);
  }
}

int main(int argc, char** argv) {
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    if (word == "weights") leak_weights();
    if (word == "bias") leak_bias();
    if (word == "stream") leak_stream();
    if (word == "twice") free_twice();
    if (word == "cache") fill_cache();
    if (word == "peak") MUST(hipFree(allocate(8 * MiB)));
    if (word == "chdir") REQUIRE(chdir("/") == 0);
    if (word == "_exit") _exit(0);
    if (word == "kill") raise(SIGKILL);
  }
}
