// A program that never calls hipMalloc where it leaks. With `full`, it also runs out of memory twice.
#include <memory>

#include "common/app.h"

SITE void* raw_alloc(size_t bytes) {
  void* block = nullptr;
  return hipMalloc(&block, bytes) == hipSuccess ? block : nullptr;
}

SITE void* pool_alloc(size_t bytes) { return raw_alloc((bytes + 255) / 256 * 256); }

struct Buffer {
  void* data;
  explicit Buffer(size_t bytes) : data(pool_alloc(bytes)) {}
  ~Buffer() { MUST(hipFree(data)); }
};

// Only the run shows what these two are: their names say nothing.
struct Field {
  std::unique_ptr<Buffer> cells;
  explicit Field(size_t bytes) : cells(std::make_unique<Buffer>(bytes)) {}
};

SITE void* conjure(size_t bytes) { return pool_alloc(bytes); }

void* volatile kept;

SITE void load_mesh() { kept = new Buffer(1 << 20); }
SITE void solve() { kept = new Field(2 << 20); }
SITE void relax() { Field scratch(4 << 20); }
SITE void plot() { kept = conjure(8 << 20); }
SITE void sample() { MUST(hipFree(conjure(16 << 20))); }
SITE void at_once() { kept = pool_alloc(size_t{1} << 42); }
SITE void in_slices() { kept = pool_alloc(size_t{1} << 41); }

int main(int argc, char**) {
  // The first call also starts the runtime, which takes memory of its own there.
  solve();
  load_mesh();
  relax();
  plot();
  sample();
  if (argc == 1) return 0;
  at_once();
  in_slices();
  return 1;
}
