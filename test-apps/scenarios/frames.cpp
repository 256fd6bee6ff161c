// Leaks from C++ that is inlined, in optimised code without frame pointers. Each frame prints its line.
#include "common/app.h"

#define INLINED __attribute__((always_inline)) inline
#define AT(name, statement) statement; print_figure(name, __LINE__)

namespace engine {

template <class Element> struct Buffer {
  void* block;
  INLINED void reserve(size_t count) { AT("reserve", MUST(hipMalloc(&block, count * sizeof(Element)))); }
};

INLINED void add_layer(size_t width) {
  Buffer<float> weights;
  AT("add_layer", weights.reserve(width * width));
}

__attribute__((noinline)) void build_model(size_t width) { AT("build_model", add_layer(width)); }

}  // namespace engine

int main() { AT("main", engine::build_model(512)); }
