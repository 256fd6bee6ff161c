// Peaks that lie between two samples of the history, one of them on a device that is used last of all.
#include <unistd.h>

#include "common/app.h"

SITE void burst(size_t bytes) {
  void* block;
  MUST(hipMalloc(&block, bytes));
  MUST(hipFree(block));
}

SITE void keep(void** block) { MUST(hipMalloc(block, 8 * MiB)); }

int main() {
  void* steady;
  keep(&steady);
  usleep(300'000);
  burst(900 * MiB);
  usleep(900'000);
  MUST(hipFree(steady));
  MUST(hipSetDevice(1));
  burst(500 * MiB);
}
