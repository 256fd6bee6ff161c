// Leaks one block through each shape of C++ function that compilers name in more than one way.
// The size of a block tells which. Each function goes on after its call, so none is a tail call.
#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <functional>
#include <thread>

#define LEAK(bytes)                                          \
  do {                                                       \
    float* block;                                            \
    if (hipMalloc(&block, bytes) != hipSuccess) std::abort(); \
    done();                                                  \
  } while (0)

static volatile int steps;
static void done() { steps = steps + 1; }

namespace store {

struct Shelf {
  Shelf() { LEAK(1); }
  void fill() { LEAK(2); }
};

struct Drawer {
  void fill() { LEAK(3); }
};

template <class Item>
void reserve(size_t count) { LEAK(count * sizeof(Item)); }

// gcc specialises this into a `.constprop` clone.
__attribute__((noinline)) static void with_constant(size_t bytes, int) { LEAK(bytes); }

template <class Action>
void apply(Action action) {
  action();
  done();
}

}  // namespace store

namespace {

struct Hidden {
  __attribute__((noinline)) void grow() { LEAK(6); }
};

}  // namespace

__attribute__((cold, noinline)) void complain() { done(); }

// gcc moves the unlikely branch into a `.cold` clone.
__attribute__((noinline)) void rarely(bool unlikely) {
  if (unlikely) {
    complain();
    LEAK(7);
  }
  done();
}

void worker() { LEAK(10); }

int main(int argc, char**) {
  store::Shelf().fill();
  store::Drawer().fill();
  store::reserve<int>(1);
  store::with_constant(5, 0);
  Hidden().grow();
  rarely(argc > 0);
  store::apply([] { LEAK(8); });
  std::function<void()>([] { LEAK(9); })();
  std::thread(worker).join();
}
