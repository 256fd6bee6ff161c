// Programs that free everything at the end. The first three climb until then, and the others do not.
#include <unistd.h>

#include <deque>
#include <utility>

#include "common/app.h"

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

template <class Step> void each_step(Step step) {
  for (int number = 0; number < kSteps; ++number) {
    step(number);
    usleep(5000);
  }
}

static void slow_leak(bool) {
  for (int step = 0; step < 15 * kSteps; ++step) {
    void* blocks[4];
    for (void*& block : blocks) block = take_block(4 * KiB);
    usleep(300);
    if (step % 100 == 0) kept.push_back(std::exchange(blocks[0], nullptr));
    for (void* block : blocks) MUST(hipFree(block));
  }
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

static void load(bool) {
  each_step([](int step) { step < kSteps / 4 ? keep(8 * step) : (void)hipFree(take_block(MiB)); });
}

static void cache(bool) {
  each_step([](int step) { keep(step < kSteps / 3 ? step : kSteps / 3); });
}

static void sawtooth(bool) {
  each_step([](int step) { keep(step % 40); });
}

static void phases(bool) {
  each_step([](int step) { keep(10 << (step / 50)); });
}

static void burst(bool) {
  keep(500);
  each_step([](int) { MUST(hipDeviceSynchronize()); });
}

int main(int argc, char** argv) {
  int status = run_scenario(argc, argv,
                            {{"slow_leak", slow_leak},
                             {"larger_block", larger_block},
                             {"spread", [](bool) { spread(std::make_integer_sequence<int, kSteps>()); }},
                             {"load", load},
                             {"cache", cache},
                             {"sawtooth", sawtooth},
                             {"phases", phases},
                             {"burst", burst}});
  keep(0);
  return status;
}
