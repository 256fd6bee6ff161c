// Uses hipleak.h from C++.
#include <hipleak.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <thread>
#include <vector>

#include "common/app.h"

SITE void* load_weights() {
  void* block;
  MUST(hipMalloc(&block, MiB));
  return block;
}

SITE void* serve_request() {
  void* block;
  MUST(hipMalloc(&block, 4 * KiB));
  return block;
}

SITE hipEvent_t time_request() {
  hipEvent_t event;
  MUST(hipEventCreate(&event));
  return event;
}

static void check(const char* name, hipleak_mark_t since) { print_figure(name, hipleak_check(since)); }

static void checks(bool) {
  void* weights = load_weights();
  hipleak_mark_t start = hipleak_mark(nullptr);
  MUST(hipFree(serve_request()));
  check("balanced", start);

  // The new block may well get the address of the old one.
  MUST(hipFree(weights));
  void* block = serve_request();
  hipleak_mark_t middle = hipleak_mark(nullptr);
  hipEvent_t event;
  std::thread([&] { event = time_request(); }).join();
  check("leaked", start);
  print_figure("first_half", hipleak_check_range(start, middle, nullptr));
  print_figure("future", hipleak_check_range(middle + 100, HIPLEAK_NOW, nullptr));

  MUST(hipFree(block));
  MUST(hipEventDestroy(event));
  check("released", start);
}

static void small_stack(bool) {
  load_weights();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 * KiB);
  pthread_t thread;
  auto body = [](void*) -> void* { return check("leaked", HIPLEAK_START), nullptr; };
  REQUIRE(pthread_create(&thread, &attributes, body, nullptr) == 0);
  pthread_join(thread, nullptr);
}

// Each thread checks a range in which the others have only short-lived events.
static void threads(bool) {
  MUST(hipEventDestroy(time_request()));
  std::vector<std::thread> workers;
  for (int worker = 0; worker < 4; worker++) {
    workers.emplace_back([worker] {
      hipleak::Scope scope(("worker " + std::to_string(worker)).c_str());
      for (int step = 0; step < 500; step++) {
        hipleak_mark_t mark = hipleak_mark("step");
        hipEvent_t event = time_request();
        if (step % 250 == 0) REQUIRE(hipleak_check_range(mark, HIPLEAK_NOW, nullptr) >= 1);
        if (step % 2) REQUIRE(hipleak_ignore(event));
        MUST(hipEventDestroy(event));
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  check("after", HIPLEAK_START);
}

static void forks(bool) {
  MUST(hipEventDestroy(time_request()));
  if (fork() == 0) {
    hipleak_mark("in the child");
    time_request();
    check("child", HIPLEAK_START);
    std::fflush(stdout);
    _exit(0);
  }
  wait(nullptr);
  check("parent", HIPLEAK_START);
}

static void no_hip(bool) {
  hipleak::Scope scope("idle");
  hipleak_mark("step");
  print_figure("ignored", hipleak_ignore(&scope));
  check("result", hipleak_end_warmup());
}

static void scopes(bool) {
  hipleak::Scope outer("model \x1b[31m\xff");
  {
    hipleak::Scope inner("request");
    serve_request();
    std::thread(time_request).join();
  }
  load_weights();
}

static void many_labels(bool) {
  for (int step = 0; step < 200000; step++) {
    std::string label = "step " + std::to_string(step);
    hipleak::Scope scope(label.c_str());
    hipleak_mark(label.c_str());
    if (step == 1000) MUST(hipFree(load_weights()));
    if (step == 123457) hipleak_mark("checkpoint");
  }
}

static void warm_up(bool) {
  load_weights();
  for (volatile int request = 0; request < 5; request = request + 1) {
    serve_request();
    if (request >= 1) hipleak_end_warmup();
  }
}

static void ignore(bool) {
  char* weights = static_cast<char*>(load_weights());
  print_figure("interior", hipleak_ignore(weights + 100));
  print_figure("again", hipleak_ignore(weights));
  print_figure("event", hipleak_ignore(time_request()));
  print_figure("null", hipleak_ignore(nullptr));
  check("ignored", HIPLEAK_START);

  void* block = serve_request();
  hipleak_ignore(block);
  MUST(hipFree(block));
  print_figure("released", hipleak_ignore(block));
  serve_request();
}

// Keeps a block in each step, and frees them all at the end.
template <typename InStep, typename AtEnd>
static void climb(int steps, InStep in_step, AtEnd at_end) {
  std::vector<void*> blocks;
  for (int step = 0; step < steps; step++) {
    blocks.push_back(serve_request());
    in_step(step, blocks.back());
    usleep(4000);
  }
  at_end(blocks);
  for (void* block : blocks) MUST(hipFree(block));
}

static void nothing(int, void*) {}
static void nothing_at_end(std::vector<void*>&) {}

static void climb_plainly(bool) { climb(200, nothing, nothing_at_end); }

static void climb_ignored_at_once(bool) {
  climb(200, [](int, void* block) { REQUIRE(hipleak_ignore(block)); }, nothing_at_end);
}

static void climb_ignored_late(bool) {
  climb(200, nothing, [](std::vector<void*>& blocks) {
    for (void* block : blocks) REQUIRE(hipleak_ignore(block));
  });
}

static void climb_half_ignored(bool) {
  climb(200, [](int step, void* block) { REQUIRE(step % 2 || hipleak_ignore(block)); }, nothing_at_end);
}

static void climb_in_warm_up(bool) {
  climb(200, nothing, [](std::vector<void*>&) { hipleak_end_warmup(); });
}

static void climb_after_warm_up(bool) {
  MUST(hipFree(load_weights()));
  usleep(800000);
  hipleak_end_warmup();
  climb(200, nothing, nothing_at_end);
}

#define SCENARIO(name) {#name, name}

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {SCENARIO(checks), SCENARIO(small_stack), SCENARIO(threads), SCENARIO(forks), SCENARIO(no_hip),
                       SCENARIO(scopes), SCENARIO(many_labels), SCENARIO(warm_up), SCENARIO(ignore),
                       SCENARIO(climb_plainly), SCENARIO(climb_ignored_at_once), SCENARIO(climb_ignored_late),
                       SCENARIO(climb_half_ignored), SCENARIO(climb_in_warm_up), SCENARIO(climb_after_warm_up)});
}
