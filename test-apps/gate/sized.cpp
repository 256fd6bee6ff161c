// usage: sized BYTES
// Leaks one block, in main itself.
#include "common/app.h"

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  void* block = nullptr;
  MUST(hipMalloc(&block, std::strtoull(argv[1], nullptr, 10)));
}
