// Programs that free everything at the end. `e2e/tests/growth.rs` says which of them grow.
#include <signal.h>
#include <unistd.h>

#include <deque>
#include <thread>
#include <utility>
#include <vector>

#include "common/app.h"
#include "hipleak.h"

constexpr int kSteps = 200;

static std::deque<void*> kept;

SITE void* take_block(size_t bytes) {
  void* block;
  MUST(hipMalloc(&block, bytes));
  return block;
}

// Frees the oldest blocks, or takes more, until so many are kept.
SITE void keep(size_t count) {
  while (kept.size() < count) kept.push_back(take_block(4 * KiB));
  for (; kept.size() > count; kept.pop_front()) MUST(hipFree(kept.front()));
}

SITE void train() { MUST(hipFree(take_block(MiB))); }

SITE void evaluate() { MUST(hipFree(take_block(MiB))); }

template <class Step> void each_step(Step step, int steps = kSteps) {
  for (volatile int number = 0; number < steps; number = number + 1) {
    train();
    step(number);
  }
}

static void quick(bool) {
  each_step([](int step) { keep(step + 1); }, 100);
}

static void slow_leak(bool) {
  for (int step = 0; step < 5 * kSteps; ++step) {
    std::vector<void*> blocks(4);
    for (void*& block : blocks) block = take_block(4 * KiB);
    if (step % 40 == 0) kept.push_back(std::exchange(blocks[0], nullptr));
    for (void* block : blocks) MUST(hipFree(block));
  }
}

// Nothing but waits lies between its creations, and it waits long before and after.
static void between_waits(bool) {
  train();
  usleep(600000);
  for (int step = 0; step < 60; ++step) {
    keep(step + 1);
    usleep(5000);
  }
  usleep(600000);
}

static void last_tenth(bool) {
  each_step([](int step) { keep(step < 900 ? 0 : step - 899); }, 1000);
}

static void then_evaluate(bool) {
  each_step([](int step) { keep(step + 1); });
  for (int batch = 0; batch < kSteps / 4; ++batch) evaluate();
}

static void marked_steps(bool) {
  each_step([](int round) {
    if (round % 3 == 0) hipleak_mark("step");
    keep(round + 1);
  }, 3 * kSteps);
}

static void threads(bool) {
  std::vector<std::vector<void*>> lists(8);
  std::vector<std::thread> workers;
  for (auto& list : lists)
    workers.emplace_back([&list] { each_step([&](int) { list.push_back(take_block(4 * KiB)); }); });
  for (auto& worker : workers) worker.join();
  for (auto& list : lists) kept.insert(kept.end(), list.begin(), list.end());
}

static void stopped(bool) {
  quick(false);
  raise(SIGTERM);
}

static void until_full(bool) {
  for (void* block; hipMalloc(&block, 32 * MiB) == hipSuccess;) kept.push_back(block);
}

static void five_epochs(bool) {
  each_step([](int step) { keep((step + 1) / 40); });
}

static void larger_block(bool) {
  each_step([](int step) {
    keep(0);
    kept.push_back(take_block((step + 1) * 64 * KiB));
  });
}

template <int N> __attribute__((noipa)) void handler() { kept.push_back(take_block(4 * KiB)); }

template <int... N> void spread(std::integer_sequence<int, N...>) {
  void (*handlers[])() = {handler<N>...};
  each_step([&](int step) { handlers[step](); });
}

SITE void load_model() {
  static char file[4 * KiB];
  for (int layer = 0; layer < 100; ++layer) {
    kept.push_back(take_block(sizeof file));
    MUST(hipMemcpy(kept.back(), file, sizeof file, hipMemcpyHostToDevice));
    usleep(5000);
  }
}

static void load(bool) {
  load_model();
  each_step([](int) {}, 20);
}

static void second_model(bool) {
  each_step([](int step) { step % 150 == 0 ? load_model() : void(); });
}

static void cache(bool) {
  each_step([](int step) { keep(std::min(step, kSteps * 3 / 4)); });
}

static void late_cache(bool) {
  each_step([](int step) { keep(std::min(step, 1800)); }, 2000);
}

// The loop's results are read once it has ended.
static void read_back(bool) {
  quick(false);
  char result[8];
  for (void* block : kept) MUST(hipMemcpy(result, block, sizeof result, hipMemcpyDeviceToHost));
}

// Its loop shows only in its kernels.
static void launching(bool) {
  for (int step = 0; step < 100; ++step) {
    keep(step + 1);
    MUST(launch_kernel(nullptr));
  }
}

static void sawtooth(bool) {
  each_step([](int step) { keep(step % 100); });
}

static void phases(bool) {
  each_step([](int step) { keep(10 << (step / 40)); });
}

static void burst(bool) {
  keep(500);
  for (int step = 0; step < kSteps; ++step) MUST(hipDeviceSynchronize());
}

static void array(bool) { keep(500); }

#define SHAPE(name) {#name, name}

int main(int argc, char** argv) {
  int status = run_scenario(argc, argv,
                            {SHAPE(quick), SHAPE(slow_leak), SHAPE(between_waits), SHAPE(last_tenth),
                             SHAPE(then_evaluate), SHAPE(marked_steps), SHAPE(threads), SHAPE(stopped),
                             SHAPE(until_full), SHAPE(five_epochs), SHAPE(larger_block),
                             {"spread", [](bool) { spread(std::make_integer_sequence<int, kSteps>()); }},
                             SHAPE(load), SHAPE(second_model), SHAPE(cache), SHAPE(sawtooth), SHAPE(phases),
                             SHAPE(burst), SHAPE(array), SHAPE(late_cache), SHAPE(read_back), SHAPE(launching)});
  keep(0);
  return status;
}
