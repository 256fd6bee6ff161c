// usage: library TEST...
// A library with known leaks and its tests, written with what an optimiser rearranges: templates,
// tail calls, local functions and loops that it can unroll.
#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace solver {
namespace {

void check(hipError_t status) {
  if (status != hipSuccess) std::exit(77);
}

template <typename T>
struct Buffer {
  T* data = nullptr;
  explicit Buffer(size_t length) { check(hipHostMalloc(&data, length * sizeof(T))); }
};

}  // namespace

static void* workspace(size_t bytes) {
  void* block = nullptr;
  check(hipMalloc(&block, bytes));
  return block;
}

struct Plan {
  std::vector<void*> blocks;

  void prepare(int count) {
    for (int i = 0; i < count; ++i) blocks.push_back(workspace(4096));
  }
};

__attribute__((noinline)) bool prepared(int count) {
  Plan plan;
  plan.prepare(count);
  return !plan.blocks.empty();
}

bool factorize() { return prepared(2); }

__attribute__((noinline)) static bool filled(size_t length) {
  return std::make_unique<Buffer<float>>(length)->data != nullptr;
}

__attribute__((noinline)) bool stage(size_t length) { return filled(length); }

}  // namespace solver

static void test_factorize() {
  if (!solver::factorize()) std::exit(99);
}

static void test_stage() {
  if (!solver::stage(64)) std::exit(99);
}

static void test_new_caller() {
  if (!solver::factorize()) std::exit(98);
}

static void test_new_leak() {
  if (!solver::workspace(16)) std::exit(99);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const std::string test = argv[i];
    if (test == "factorize") test_factorize();
    if (test == "stage") test_stage();
    if (test == "new_caller") test_new_caller();
    if (test == "new_leak") test_new_leak();
  }
}
