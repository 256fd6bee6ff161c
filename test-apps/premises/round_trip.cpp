// The runtime takes another route for each of these sizes.
#include <vector>

#include "common/app.h"

int main() {
  for (size_t size : {size_t{33}, 4 * KiB, MiB, 8 * MiB}) {
    std::vector<char> sent(size, 7), received(size, 1);
    void* block = nullptr;
    MUST(hipMalloc(&block, size));
    MUST(hipMemcpy(block, sent.data(), size, hipMemcpyHostToDevice));
    MUST(hipMemcpy(received.data(), block, size, hipMemcpyDeviceToHost));
    REQUIRE(received == sent);
    MUST(hipFree(block));
  }
}
